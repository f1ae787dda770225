"""Checking a recomputed stage against the record, and which differences may pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from readout.errors import ChangedError
from readout.record import corrections
from readout.record.canonical import result_bytes, sha256
from readout.record.comparison import Difference, compare, listing
from readout.record.corrections import Correction
from readout.record.layout import file_of
from readout.record.manifest import this_environment
from readout.results.estimates import Result
from readout.results.gates import DataIdentity
from readout.results.sections import SECTION_TYPES, Sections
from readout.workflow import diagnosis, integrity, looks
from readout.workflow.workspace import Workspace, record_of


@dataclass(frozen=True)
class Agreement:
    """How a result that passed differs from the recorded one, wording aside."""

    moved: list[str] = field(default_factory=list)
    """What differs between the recorded environment and this one."""
    negligible: list[Difference] = field(default_factory=list)
    corrections: list[Correction] = field(default_factory=list)
    corrected: list[Difference] = field(default_factory=list)
    recorded: Result | None = None
    """None where the two have the same bytes."""

    @property
    def note(self) -> str | None:
        if self.corrected:
            lines = [*map(str, self.corrections), "Recorded → corrected:"]
            return "\n".join([*lines, *listing(self.corrected)])
        if self.negligible:
            return "\n".join([f"In another environment ({', '.join(self.moved)}):", *listing(self.negligible, 3)])
        return None


def check(workspace: Workspace, stage: str, content: bytes, upstream: Sequence[Correction] = ()) -> Agreement:
    """Raise unless these canonical bytes are the recorded result. `upstream` has corrected the stages before it."""
    record, name = record_of(workspace), file_of(stage)
    if sha256(content) == record.hashes[name]:
        return Agreement()
    recorded, result = record.typed(name, SECTION_TYPES[stage]), SECTION_TYPES[stage].model_validate_json(content)
    environment = record.environment_of(name)
    if not (found := compare(recorded, result, environment.release, stage)):
        return Agreement(recorded=recorded)
    moved, later = environment.changes_to(this_environment()), corrections.since(environment.release)

    def explaining(difference: Difference) -> list[Correction]:
        if difference.negligible and moved:
            return []
        covering = [it for it in later if it.covers(workspace.plan, stage, difference.path)]
        # The decision reads nothing but the stages before it.
        return covering or (list(upstream) if stage == "decision" else [])

    corrected = [it for it in found if explaining(it)]
    rest = [it for it in found if not explaining(it)]
    applied = list(dict.fromkeys(correction for it in corrected for correction in explaining(it)))
    overturned = _sections(stage, recorded).changed_verdicts(_sections(stage, result))
    explained = all(it.negligible and moved for it in rest)
    if overturned or not explained:
        if isinstance(recorded, DataIdentity) and isinstance(result, DataIdentity):
            raise ChangedError(diagnosis.of_data(workspace, recorded.changes_to(result)))
        causes = list(map(str, applied)) + ([] if applied and explained else [diagnosis.of_environment(moved)])
        raise ChangedError(diagnosis.of_stage(workspace, stage, found, overturned, causes))
    return Agreement(moved, rest, applied, corrected, recorded)


def _sections(stage: str, result: Result) -> Sections:
    return Sections.model_validate({stage: result})


def check_data(workspace: Workspace) -> Agreement:
    """The data must be the recorded data, the next look's, or before any recording the pinned files."""
    record, computation = record_of(workspace), workspace.computation
    identity = computation.tables.identity
    workspace.grown = bool(looks.outgrown(workspace.plan, record, identity))
    computation.earlier_looks = looks.sizes_before(record, record.look + workspace.grown)
    if file_of("data") not in record.hashes:
        integrity.check_pins(workspace)
    if not workspace.recorded("data"):
        return Agreement()
    if record.environment_of(file_of("data")).release == "0.1.0":
        # That release did not read the declared outcomes, unless something else in the plan did.
        read = record.typed(file_of("data"), DataIdentity).tables["data"].columns
        identity = identity.without(set(workspace.plan.data.outcomes) - read.keys())
    return check(workspace, "data", result_bytes(identity))
