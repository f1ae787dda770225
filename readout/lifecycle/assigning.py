"""Drawing the arms for a list of units: once for each unit, from the locked plan, and into the ledger."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from readout import progress
from readout.data import enrolment_lists, rosters
from readout.errors import PlanError, RecordError, listed
from readout.paths import relative
from readout.plan.schema import Plan
from readout.record import ledger
from readout.record.draws import Draw, Recipe, draws_of, standing
from readout.record.layout import sections_of
from readout.record.maintenance import RESULTS_SEEN
from readout.record.store import Record
from readout.record.writing import plain_write_errors
from readout.stats.assignment import complete_randomization
from readout.workflow import integrity
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of

REDRAW = "To set every earlier draw aside, which flags the study, give --redraw --why TEXT."


@dataclass(frozen=True)
class Assigned:
    new: Draw | None
    files: list[Path]
    """The list of each draw that has any of the listed units."""
    known: int
    """How many of the listed units had been drawn before."""
    unlisted: int
    """How many drawn units the list lacks."""
    short_blocks: list[str]
    """The list's blocks that lack an arm so far, as a mistyped one or half of a pair does."""


def assign(
    runner: Runner, file: Path, *, sheet: str | None = None, add: bool = False, redraw: str | None = None
) -> Assigned:
    """`add` allows a further batch. `redraw` is the reason to set all earlier draws aside."""
    plan, record, store = runner.plan, record_of(runner), rosters.Store(runner.folder)
    if not (record.entries or record.faults()):
        raise RecordError("Arms are drawn from a locked plan. Run `readout lock`, and commit the lock.")
    with record.writing(), progress.task("Drawing the arms"):
        integrity.check(runner)
        draws = draws_of(record)
        earlier = [] if redraw else standing(draws)
        recipe = _recipe(plan, draws, earlier)
        first = earlier[0] if earlier else recipe
        found = enrolment_lists.read(plan, first, file, sheet)
        kept = _recovered(store, earlier, found)
        drawn = rosters.union(kept.values())
        new, made = rosters.without(found, drawn), None
        if len(new) and (lost := [it.draw for it in earlier if it.digest not in kept]):
            raise RecordError(
                f"{file.name} is not the list of draw {lost[0]}, and {relative(store.folder)}/ has no copy of it "
                "to say who is in it.\nCopy that folder from where it was made, or give each list again, in order."
            )
        enrolment_lists.check_against(found, drawn, first, file.name)
        if len(new):
            if earlier and not add:
                raise RecordError(
                    f"The arms have been drawn, and {file.name} has {len(new):,} ids that were not in the draw "
                    f"({listed(new['id'].sort().to_pylist(), 5)}).\nTo draw just those, give --add. {REDRAW}"
                )
            _require_blind(plan, record, further=bool(earlier))
            _require_same_chances(recipe, earlier, kept)
            roster = _drawn(recipe, new, drawn)
            made = _described(recipe, roster, store, draws, redraw=bool(redraw))
            # The ledger comes first, so that no list exists which it does not know of.
            record.append("assignment", {}, why=redraw, details=made.model_dump(mode="json", exclude_defaults=True))
            kept[made.digest] = roster
        with plain_write_errors(store.folder):
            if made:
                store.keep(made, kept[made.digest])
            files = list(_handed_over(store, draws_of(record), kept, found))
    short = _short_blocks(rosters.union(kept.values()), found, len(first.design.arms)) if first.design.block else []
    return Assigned(made, files, len(found) - len(new), len(rosters.without(drawn, found)), short)


def _handed_over(store: rosters.Store, draws: list[Draw], kept: dict[str, pa.Table], found: pa.Table) -> Iterator[Path]:
    """The list of each standing draw that has any of the listed units."""
    # One look-up for all draws, since each builds a hash table of the list.
    is_listed, start, wanted = rosters.among(rosters.union(kept.values()), found), 0, set()
    for digest, roster in kept.items():
        if pc.any(is_listed.slice(start, len(roster))).as_py():
            wanted.add(digest)
        start += len(roster)
    for draw in standing(draws):
        if draw.digest in wanted:
            yield store.hand_over(draws.index(draw) + 1, draw, kept[draw.digest])


def _short_blocks(drawn: pa.Table, found: pa.Table, arms: int) -> list[str]:
    blocks = drawn.filter(rosters.among(drawn, found, "block")).group_by("block").aggregate([("arm", "count_distinct")])
    return sorted(blocks.filter(pc.field("arm_count_distinct") < arms)["block"].to_pylist())


def _recipe(plan: Plan, draws: list[Draw], earlier: list[Draw]) -> Recipe:
    """A further batch keeps the first one's seed, or amendments could try seeds until one pleased."""
    unit = plan.data.unit or (earlier[0].unit if earlier else None)
    if not unit:
        remedy = 'Name the column of ids, as in unit = "customer_id", and log that with `readout amend --why TEXT`.'
        raise PlanError.at("[data]", expected="a `unit` to draw arms for", found="none", remedy=remedy)
    if plan.design.shares() is None and not earlier:
        remedy = "Give each arm's weight, and log that with `readout amend --why TEXT`."
        raise PlanError.at("[design]", expected="an `allocation` to draw by", found='"unknown"', remedy=remedy)
    attempt = earlier[0].attempt if earlier else max((it.attempt for it in draws), default=0) + 1
    seeded = earlier[0] if earlier else plan
    return Recipe(
        draw=len(draws) + 1, attempt=attempt, seed=seeded.seed, title=seeded.title, unit=unit, design=plan.design
    )


def _recovered(store: rosters.Store, draws: list[Draw], found: pa.Table) -> dict[str, pa.Table]:
    """The draws' rosters, by digest. One that is lost is made again, if this is its list."""
    kept: dict[str, pa.Table] = {}
    for draw in draws:
        if (roster := store.read(draw)) is None:
            before = rosters.union(kept.values())
            roster = _drawn(draw, rosters.without(found, before), before)
            if rosters.digest(roster) != int(draw.digest, 16):
                continue
            with plain_write_errors(store.folder):
                store.keep(draw, roster)
        kept[draw.digest] = roster
    return kept


def _drawn(recipe: Recipe, new: pa.Table, before: pa.Table) -> pa.Table:
    """The roster of these units. One that joins a cluster which was drawn before has that cluster's arm."""
    design = recipe.design
    role = "cluster" if design.cluster else "id"
    inherited = rosters.beside(new, before, role)["arm"]
    fresh = new.filter(inherited.is_null())

    def weights(block: str) -> tuple[float, ...]:
        stated = design.block_allocation.get(block, design.allocation)
        return tuple(stated[arm] for arm in design.arms) if isinstance(stated, dict) else ()

    blocks = dict(zip(fresh[role].to_pylist(), fresh["block"].to_pylist(), strict=True))
    places = complete_randomization(blocks, weights, f"{recipe.seed}\0{recipe.title}", recipe.draw)
    arms = pa.array(design.arms).take(pa.array(map(places.get, new[role].to_pylist()), pa.int64()))
    return new.append_column("arm", pc.coalesce(inherited, arms))


def _described(recipe: Recipe, roster: pa.Table, store: rosters.Store, draws: list[Draw], *, redraw: bool) -> Draw:
    """A draw in the store that no ledger has was rolled back, and only that same one may be logged in its place."""
    digest, counts = f"{rosters.digest(roster):064x}", Counter(roster["arm"].to_pylist())
    unlogged = store.digests - {name for it in draws for name in (it.digest, *(it.replaces or []))}
    if unlogged and digest not in unlogged and not redraw:
        raise RecordError(
            f"{relative(store.folder)}/ holds another draw, which the ledger has lost.\n"
            f"Restore the ledger that has it, or give its list again under the plan as it was. {REDRAW}"
        )
    replaces = sorted(unlogged | {it.digest for it in standing(draws)}) if redraw else None
    if replaces == []:
        raise RecordError("Nothing has been drawn yet, so there is nothing to draw again. Leave out --redraw.")
    arms = {arm: counts[arm] for arm in recipe.design.arms}
    return Draw(**dict(recipe), units=len(roster), arms=arms, digest=digest, replaces=replaces)


def _require_blind(plan: Plan, record: Record, *, further: bool) -> None:
    """Once results are seen, enrolment goes on only between looks, or after an amendment."""
    recorded = sections_of(record)
    if not further and (recorded.gates or plan.retrospective or ledger.seen(record.entries) in RESULTS_SEEN):
        raise RecordError(
            "This study's arms are in its recorded data, or its results have been seen. A draw now would randomize "
            "nothing.\nDraw for a new experiment under a plan of its own."
        )
    if recorded.gates and not (recorded.decision and recorded.decision.recommendation.verdict == "continue"):
        raise RecordError(
            "This study's data is recorded, and no look has said to continue.\n"
            "To enrol more units all the same, log that first with `readout amend --why TEXT`."
        )


def _require_same_chances(recipe: Recipe, earlier: list[Draw], kept: dict[str, pa.Table]) -> None:
    """Arms are compared within blocks, so a block whose chances changed over time would confound them with time."""
    now = recipe.design
    for draw in earlier:
        then = draw.design
        blocks = kept[draw.digest]["block"].unique().to_pylist() if then != now else []
        same = (draw.unit, then.block, then.cluster) == (recipe.unit, now.block, now.cluster)
        if not (same and all(then.shares(it) == now.shares(it) for it in blocks)):
            raise RecordError(
                f"The plan's unit, block, cluster or allocation is not that of draw {draw.draw}.\nPut it back. "
                f"For a ramp, give each stage a block of its own, with its weights in `block_allocation`. {REDRAW}"
            )
