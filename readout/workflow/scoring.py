"""Scoring new units by the model and the threshold that a study evaluated.

No model is stored. It is fitted again from the locked plan and the training rows, and checked against the record.
"""

import json
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path

import narwhals as nw
import pandas as pd
import pyarrow as pa

from readout import progress
from readout.analysis.decision import decide
from readout.data import files, id_lists
from readout.data.new_units import NewTable, new_units, refuse_gaps
from readout.data.reading import column_names
from readout.data.streamed_rows import id_of
from readout.errors import ReadoutError, listed
from readout.paths import relative
from readout.plan import roles
from readout.plan.source import ColumnType, Source
from readout.record.writing import plain_write_errors
from readout.results.targeting import Evaluation
from readout.targeting import drift
from readout.targeting.frozen import Frozen
from readout.targeting.scoring import Scoring
from readout.targeting.setting import Setting
from readout.workflow.runner import Runner

COLUMNS = {"score": pa.float64(), "arm": pa.string()}
# Ids that a spreadsheet takes for numbers and then spells otherwise.
RESPELLED = r"^([+0][0-9]+|[0-9]{12,}|[0-9]+[eE][0-9]+)$"


def evaluated(runner: Runner, named: str | None) -> tuple[Frozen, str]:
    """The models, once they have given the recorded selection and holdout again; and the policy to apply.

    That is the one named, or the plan's for an audience, or the one recommended.
    """
    stated = Setting(runner.plan).targeting.audience
    holdout = runner.result("holdout")
    if runner.absent_data or not (frozen := runner.computation.frozen):
        raise runner.absent_data or ReadoutError("The study has no frozen models.")
    return frozen, named or (stated and stated.policy) or _winner(runner, holdout)


def _winner(runner: Runner, holdout: Evaluation) -> str:
    """One that harms its own audience must be asked for by name."""
    found = decide(runner.plan, runner.result("effects"), runner.sections.calibration, holdout)
    policy = found.recommendation.policy or holdout.winner.policy
    harmful = [it.hypothesis for it in found.guardrails if it.on_audience == "harmful"]
    if harmful and policy == holdout.winner.policy:
        found_there, remedy = f"guardrail {harmful[0]} harmful", "To apply it all the same, name it with --policy."
        raise ReadoutError.at(
            f'Policy "{policy}"', expected="no harm to its audience", found=found_there, remedy=remedy
        )
    return policy


class NewScores:
    """New units under a policy that is cut where it was on the holdout.

    `others` are further columns to read. With `always_scored`, a policy with no ranking borrows the scores of one.
    """

    def __init__(
        self,
        runner: Runner,
        new: NewTable,
        policy: str | None,
        others: Mapping[str, ColumnType],
        *,
        always_scored: bool = False,
    ) -> None:
        frozen, policy = evaluated(runner, policy)
        self.runner, self.new, self.setting = runner, new, frozen.scorer.setting
        applied = frozen.cut(policy, runner.computation.split.holdout())
        rankings = self.setting.targeting.rankings
        usable = [name for name, it in rankings.items() if it.method not in ("random", "oracle") and always_scored]
        borrowed = min(usable, key=lambda name: not rankings[name].predicts_uplift, default=None)
        self.scoring = Scoring(frozen, applied, applied.rule.ranking or borrowed)
        self.units = new_units(runner.computation.units, new, self.scoring.features, others)

    @cached_property
    def complete(self) -> list[str]:
        """The numbers that every unit of the study had, so that the evaluation says nothing of a unit without one."""
        study = self.runner.computation.units
        numbers = [name for name in self.scoring.features if study.columns.types[name] == "number"]
        return [name for name in numbers if not study.profile(name).missing]

    def notes(self) -> Iterator[str]:
        """What was applied, and the evidence that it is what was evaluated."""
        plan, applied, ranking = self.runner.plan, self.scoring.applied, self.scoring.ranking
        rule, given = applied.rule, self.scoring.given
        sends = next(it.sends for it in self.runner.result("holdout").policies if it.policy == rule.policy)
        shares = [
            f"{arm} to {given[arm] / given.total():.0%} (on the holdout, {sends.get(arm, 0):.0%})"
            for arm in plan.design.treatments
            if given[arm] or arm in sends
        ]
        yield f"Policy {rule.policy} gives {' and '.join(shares) or 'no one a treatment'}."
        if rule.rule == "top" and applied.cut and rule.k != 100:
            threshold = -applied.cut.points[0].real
            yield f"Its threshold is a score of {threshold:.6g}, where the holdout's top {rule.k}% ended."
        if ranking and not rule.ranking:
            yield f"It follows no ranking, so the scores, by the ranking {ranking}, decide no arm. See --policy."
        yield self._sameness()
        if of_events := [it for it in roles.inputs(plan, self.scoring.features) if it in roles.event_columns(plan)]:
            yield f"The study made {listed(of_events)} from events. Here no events were read: the cells are as given."
        if rules := [it.name for it in plan.exclusions if it.when]:
            yield f"The plan's exclusions were not applied: {listed(rules)}."

    def _sameness(self) -> str:
        if not self.runner.record:
            return "This is a scratch study, so there is no record to check its model against."
        agreements = [self.runner.agreements[stage] for stage in ("selection", "holdout")]
        fitted, digest = (
            "The model was fitted again from the locked plan",
            self.runner.result("selection").scores_sha256,
        )
        if any(it.corrected for it in agreements):
            return f"{fitted}. A correction has changed its recorded figures: see `readout verify`."
        if any(it.negligible for it in agreements):
            return f"{fitted}. Here it gives the recorded figures nearly, not exactly: see `readout verify`."
        return f"{fitted}, and gives the recorded digest of scores ({digest[:12]}) and figures on the holdout."

    def cautions(self, floor: int = 1) -> Iterator[str]:
        """Unseen levels, drift and a budget that is overrun. No count under `floor` is given."""
        trained, setting, given = self.runner.computation.split.training().covariates, self.setting, self.scoring.given
        for name in self.scoring.features:
            by_level = self.units.columns.types[name] != "number" or name == self.scoring.applied.rule.dimension
            yield from drift.findings(trained[name], self.units, by_level=by_level, floor=floor)
        cost = float(setting.costs() @ [given[arm] for arm in setting.arms]) / given.total()
        if (budget := setting.targeting.budget) and not budget.allows(cost):
            yield f"Over budget: these arms cost {cost:.4g} a unit, and the plan allows {budget.per_unit:.4g}."


def _listing(
    runner: Runner, new: NewTable, policy: str | None
) -> tuple[NewScores, pa.Schema, Iterator[list[pa.Array]]]:
    scores = NewScores(runner, new, policy, {}, always_scored=True)
    refuse_gaps(scores.units, scores.complete, new.name)
    schema = pa.schema({id_lists.id_column(runner.plan.data.unit, list(COLUMNS)): pa.string()} | COLUMNS)
    return scores, schema, (it.select(["id", *COLUMNS]).columns for it in scores.scoring.batches(scores.units, {}))


def score_table(runner: Runner, table: object, policy: str | None, reading: Mapping[str, object]) -> pd.DataFrame:
    """`Study.score`. Each caution is a warning, and `attrs` has the "notes" and the "cautions"."""
    new = NewTable(Path(table) if isinstance(table, str | PathLike) else table, reading)
    scores, schema, batches = _listing(runner, new, policy)
    frame: pd.DataFrame = pa.Table.from_batches([pa.record_batch(it, schema=schema) for it in batches]).to_pandas()
    if isinstance(table, pd.DataFrame) and schema.names[0] not in table.index.names:
        frame.index = table.index
    frame.attrs = {"notes": list(scores.notes()), "cautions": list(scores.cautions())}
    for caution in frame.attrs["cautions"]:
        warnings.warn(caution, stacklevel=3)
    return frame


def score_file(runner: Runner, new: NewTable, policy: str | None, out: Path) -> tuple[list[str], list[str]]:
    """`readout score`. Returns what to tell the user: the notes, and the cautions."""
    _refuse_as_output(runner, new, out)
    scores, schema, batches = _listing(runner, new, policy)
    units, notes = scores.units, []
    if out.suffix.lower() == ".csv":
        ids = units.frame.select(id=id_of(units))
        if any(id_lists.would_run(it["id"]) for it in units.engine.batches(ids)):
            expected, remedy = "ids that stay text in a spreadsheet", "Name a .parquet or a .jsonl file with --out."
            raise ReadoutError.at(new.name, expected=expected, found="one that it would run", remedy=remedy)
        if units.engine.any(ids.filter(nw.col("id").str.contains(RESPELLED))):
            notes.append("The ids are exact, but a spreadsheet would alter some. Import that column as text.")
    with plain_write_errors(out.absolute().parent), progress.task("Scoring the new units"):
        id_lists.write(out, schema, batches)
    written = f"Scored {units.size:,} {runner.plan.display.units}: {relative(out)}"
    unchecked = "No opt-out or privacy floor was applied. `readout release --data` applies them."
    return [written, *scores.notes(), *notes, unchecked], list(scores.cautions())


def _refuse_as_output(runner: Runner, new: NewTable, out: Path) -> None:
    if out.suffix.lower() not in id_lists.SUFFIXES:
        expected, found = f"a name that ends in one of {listed(id_lists.SUFFIXES)}", f'"{out.name}"'
        raise ReadoutError.at("--out", expected=expected, found=found, remedy="Change it.")
    sources = [source for _, source in files.sources(runner.plan)]
    places = [files.locate(source, runner.folder, runner.data_folders) for source in sources]
    places += [new.table if isinstance(new.table, Path) else None, runner.record.folder if runner.record else None]
    taken = any(_within(out, place.absolute()) for place in places if place)
    # Any other file may be an input too: a list of opt-outs, or one that a function or a query reads.
    if not taken and out.is_file() and out.stat().st_size:
        taken = _columns_in(runner, out)[1:] != list(COLUMNS)
    if taken:
        expected, found = "a file of its own", f'"{relative(out)}", which is or may be an input'
        raise ReadoutError.at("--out", expected=expected, found=found, remedy="Name another.")


def _columns_in(runner: Runner, file: Path) -> list[str]:
    with suppress(ReadoutError, ValueError, TypeError):
        if file.suffix.lower() != ".jsonl":
            return column_names(Source(path=file.name), file, runner.folder)
        with file.open("rb") as stream:
            return list(json.loads(stream.readline()))
    return []


def _within(out: Path, place: Path) -> bool:
    """Whether writing there would change a file, or add to a folder or a glob."""
    if place.is_file():
        return out.exists() and out.samefile(place)
    return out.resolve().is_relative_to(place.resolve()) or any(
        it.match(str(place.resolve())) for it in (out.resolve(), *out.resolve().parents)
    )
