"""Who a frozen policy treats, among a study's units or new ones, cut into named segments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import narwhals as nw
import pyarrow as pa

from readout.data.audience import AudienceTable
from readout.data.new_units import NewTable, refuse_gaps
from readout.data.streamed_rows import id_of
from readout.data.units import Units
from readout.errors import ReadoutError, listed, nearest
from readout.plan import roles
from readout.plan.audience import Audience as Stated
from readout.plan.columns import Column
from readout.plan.schema import Plan
from readout.plan.source import ColumnType
from readout.release import opt_outs
from readout.release.request import Request
from readout.release.store import Kept
from readout.results.targeting import Rule
from readout.stats.hashing import PRIME, seeded_hash
from readout.study import Study
from readout.targeting.scoring import Scoring
from readout.targeting.setting import Setting
from readout.workflow.runner import Runner
from readout.workflow.scoring import NewScores, evaluated

WHOLE, CUT_BY = "audience", ", cut by "
MOST_SEGMENTS = 100_000


@dataclass(frozen=True, repr=False)
class Audience:
    rule: Rule
    aggregate: str
    roster: AudienceTable
    sizes: dict[tuple[str, str], int]
    """Of those released, by segment and treatment, counted from the rows."""
    held_back: int
    suppressed: int
    slice: int
    """The size of the slice that was asked for, before any of it was suppressed."""
    suppress_by: list[str]
    notes: list[str]
    """For the terminal, and not for the record."""


def audience_of(study: Study, request: Request | None = None) -> Audience:
    """What a first release would hold. It reads no earlier one, so it works in any clone, and writes nothing."""
    return drawn(study._runner, request or Request(), [])


def drawn(runner: Runner, request: Request, earlier: Sequence[Kept], stated: Stated | None = None) -> Audience:
    """Whoever the `earlier` releases suppressed or held back stays so. `stated` stands in for [targeting.audience]."""
    plan, targeting = runner.plan, Setting(runner.plan).targeting
    stated = stated or targeting.audience or Stated()
    by, share = request.by or stated.by, (stated.hold_back if request.hold_back is None else request.hold_back) or 0
    _refuse_options(plan, request, by, share)
    asked = {name for name in (stated.suppress, *request.suppress) if name}
    marks = sorted(asked.union(*(release.suppress_by for release in earlier)))
    files = {file: opt_outs.listed_in(plan, file) for file in request.opt_outs}
    suppressed = chain(*map(opt_outs.ids_of, files.values()), *(release.opt_outs() for release in earlier))
    if request.data:
        roster, rule, aggregate, notes = _of_new_units(runner, request, by, share, marks, suppressed)
    else:
        # The study's data need not have a column that only a file of new units had.
        asked = asked.union(*(release.suppress_by for release in earlier if not release.of_new_units))
        needed = dict.fromkeys(sorted(asked), Column(type="number")) | ({by: Column()} if by else {})
        units = opt_outs.units_with(runner, needed, marks)
        marks = [name for name in marks if name in units.columns.aliases]
        frozen, policy = evaluated(runner, request.policy)
        applied = frozen.cut(policy, runner.computation.split.everyone())
        described = _described(Scoring(frozen, applied, applied.rule.ranking), units, by, share)
        roster, rule = AudienceTable(described, chain(suppressed, opt_outs.marked(units, marks))), applied.rule
        aggregate, notes = _in_words(rule, f"the study's {units.size:,} {plan.display.units}"), []
    for file in (file for file, ids in files.items() if not roster.all_among("units", opt_outs.ids_of(ids))):
        notes.append(f"Some ids in {file.name} are of none of these units. Check that they are spelled alike.")
    if roster.suppress_respelled():
        notes.append("Some ids differ from an opt-out's only in case or in zeros. They are suppressed too.")
    segments = _segments(roster.levels(MOST_SEGMENTS + 1), request.merge)
    roster.draw(plan.design.control, segments, (batch for release in earlier for batch in release.audience()))
    if thinned := roster.suppress_thinned(targeting.floor):
        notes.append(f"Left out, since opt-outs brought them under the privacy floor: {listed(thinned)}. See --merge.")
    held_back, held_but_suppressed = (roster.count(held_back=True, suppressed=it) for it in (False, True))
    return Audience(
        rule=rule,
        aggregate=aggregate + (CUT_BY + by if by else ""),
        roster=roster,
        sizes=roster.sizes(),
        held_back=held_back,
        suppressed=roster.count(held_back=False, suppressed=True) + held_but_suppressed,
        slice=held_back + held_but_suppressed if share else 0,
        suppress_by=marks,
        notes=notes,
    )


def _refuse_options(plan: Plan, request: Request, by: str | None, share: float) -> None:
    truth = Setting(plan).targeting.truth
    if not 0 <= share < 1:
        remedy = "For a tenth, give 0.1."
        raise ReadoutError.at("--hold-back", expected="a share below 1", found=f"{share:g}", remedy=remedy)
    if by in {*roles.outcomes(plan), plan.design.arm, *((truth.effect, truth.type) if truth else ())} - {None}:
        expected, remedy = "a column fixed before assignment", "Its segments would hand over results. Name another."
        raise ReadoutError.at("The segments", expected=expected, found=f'"{by}"', remedy=remedy)
    if (request.data or request.opt_outs) and not plan.data.unit:
        remedy = "Only an id can tell who is the same person in two files. `readout score` needs none."
        raise ReadoutError.at("plan.toml", expected="`unit` under [data]", found="none", remedy=remedy)


def _of_new_units(
    runner: Runner,
    request: Request,
    by: str | None,
    share: float,
    marks: list[str],
    suppressed: Iterator[pa.RecordBatch],
) -> tuple[AudienceTable, Rule, str, list[str]]:
    """The roster, its rule, the audience in words, and the notes."""
    plan, new = runner.plan, NewTable(request.data, request.reading)
    clusters = [plan.design.cluster] if plan.design.cluster else []
    others: dict[str, ColumnType] = {by: "auto"} if by else {}
    others |= dict.fromkeys(marks, "number")
    others |= dict.fromkeys(clusters, "text")
    scores = NewScores(runner, new, request.policy, others)
    units, rule = scores.units, scores.scoring.applied.rule
    complete = [plan.data.unit or "", *scores.complete, *clusters]
    own = opt_outs.marked(opt_outs.units_with(runner, {}, marks), marks)
    # The cells of someone who opted out may have been erased.
    gap = nw.any_horizontal(*(units.columns[it].is_null() for it in complete), ignore_nulls=False)
    described = _described(scores.scoring, units.where(~gap), by, share)
    roster = AudienceTable(described, chain(suppressed, own, opt_outs.marked(units, marks)))
    if not roster.all_among("opt_outs", units.engine.batches(units.frame.filter(gap).select(id=id_of(units)))):
        refuse_gaps(units, complete, new.name)
    among = f"{units.size:,} new {plan.display.units}"
    words = f"those of {among} whom the policy {rule.policy} treats, as it was evaluated"
    notes = [*scores.notes(), *scores.cautions(Setting(plan).targeting.floor)] if scores.scoring.given else []
    return roster, rule, words, notes


def _in_words(rule: Rule, among: str) -> str:
    if rule.rule == "top":
        return f"the top {rule.k}% of {among} by the ranking {rule.ranking}"
    return f"those of {among} whom the policy {rule.policy} treats"


def _described(scoring: Scoring, units: Units, by: str | None, share: float) -> Iterator[pa.RecordBatch]:
    """Every unit, as an `AudienceTable` takes it."""
    plan = units.plan
    more = {
        "level": units.level(by) if by else nw.lit(WHOLE),
        "cluster": units.columns[plan.design.cluster] if plan.design.cluster else nw.lit(None, nw.String()),
        "assigned": nw.col("_cluster_key" if plan.design.cluster else "_key"),
    }
    for batch in scoring.batches(units, more):
        # A stream of its own, so fresh against the experiment's arms; and the same slice in every release.
        lots = seeded_hash(batch["assigned"].to_numpy(), plan.seed, "fresh control")
        yield batch.append_column("drawn", pa.array(lots < share * PRIME))


def _segments(levels: list[str], merge: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """By level, the name of its segment."""
    if len(levels) > MOST_SEGMENTS:
        remedy = "Cut by a column with fewer levels."
        raise ReadoutError.at("The segments", expected=f"at most {MOST_SEGMENTS:,}", found="more", remedy=remedy)
    names = {level: level for level in sorted(levels)}
    joined = [level for parts in merge.values() for level in parts]
    for level in joined:
        if level not in names:
            raise ReadoutError(f'There is no segment "{level}" to merge. {nearest(level, names)}')
        if joined.count(level) > 1:
            raise ReadoutError(f'The segment "{level}" is merged twice. Name it once.')
    return names | {level: name for name, parts in merge.items() for level in parts}
