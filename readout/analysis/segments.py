"""Subgroup analysis: the effect within each level of a column, and the interaction test that those effects differ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from readout.analysis.adjustments import at_leverage
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import Estimation, estimator_for
from readout.analysis.methods import method_named
from readout.analysis.metrics import Metric
from readout.analysis.planned import Planned
from readout.analysis.questions import Question, finite
from readout.analysis.second_scans import SecondScans
from readout.analysis.study_sample import StudySample, refuse_too_many_sums
from readout.analysis.timing import ONE_LOOK, Timing
from readout.data.summing import Group
from readout.data.units import Cells, Units, in_level_order
from readout.errors import DataError
from readout.plan.inference import Segments as Cuts
from readout.plan.schema import Plan
from readout.results.effects import Interaction, Segment, Segments
from readout.results.estimates import MaybeEstimate, Role
from readout.results.gates import Calibration, widening
from readout.stats.fits import Studentized, p_after_widening
from readout.stats.floors import under, withheld
from readout.stats.interaction import equal_effects, score_correlations
from readout.stats.moments import Array, Moments, sum_by
from readout.stats.multiplicity import holm

MOST_SEGMENT_EFFECTS = 50_000


def refuse_too_many_effects(units: Units, cuts: Cuts) -> None:
    levels = sum(len(units.levels(name)) for name in cuts.columns)
    if (count := levels * len(cuts.metrics) * len(units.plan.design.treatments)) > MOST_SEGMENT_EFFECTS:
        expected = f"at most {MOST_SEGMENT_EFFECTS:,} effects, as levels × metrics × treatments"
        remedy = "Group levels with `cases` under [derived], or name fewer dimensions or metrics."
        raise DataError.at("[segments]", expected=expected, found=f"{count:,}", remedy=remedy)


def segments(units: Units, cuts: Cuts, timing: Timing = ONE_LOOK, calibration: Calibration | None = None) -> Segments:
    plan, design, planned = units.plan, units.plan.design, Planned(units)
    metrics = {(name, by): planned.metric(name, by=by) for name in cuts.metrics for by in cuts.columns}
    units, adjustment = planned.units, planned.adjustment(cuts, cuped=True)
    groups = [it.variables + covariates for it in metrics.values() for covariates in ((), adjustment.covariates)]
    groups, leverages = list(dict.fromkeys(groups)), (calibration.segment_leverages if calibration else None) or {}
    refuse_too_many_sums(units, groups)
    scan, method = units.by_segment(groups), method_named(cuts.method, plan)
    alpha = timing.nominal_alpha(plan, plan.alpha)

    def estimated(sample: StudySample, name: str, metric: Metric, treatment: str) -> Estimation:
        contrast = Contrast.of(design, treatment, design.control)
        smaller = max(contrast.cells(sample.moments(metric.variables)).n.sum(0).min(), 1)
        within = at_leverage(adjustment, leverages.get(name, 0) / smaller, cuts.max_leverage)
        return estimator_for(cuts)(sample, metric, contrast, within, method)

    found = {}
    for at, dimension in enumerate(cuts.columns):
        role: Role = "exploratory" if dimension in cuts.exploratory else "secondary"
        levels = dict(level_samples(units, scan, groups, dimension, scan.keys[at], scan.keys[len(cuts.columns) :]))
        estimations = {
            (name, treatment): {
                level: estimated(sample, name, metrics[name, dimension].at_level(level), treatment)
                for level, (sample, _) in levels.items()
            }
            for name in cuts.metrics
            for treatment in design.treatments
        }
        labels = [it for _, it in levels.values()]
        for (name, treatment), by_level in estimations.items():
            stem = ".".join(["segment", *([name] if len(cuts.metrics) > 1 else []), treatment, dimension])
            question = Question(plan, stem, name, treatment, design.control, role, alpha, plan.level)
            factor = widening(calibration.of_segments(name, dimension) if calibration else [])
            question = replace(question, scope=timing.scope, widened_by=factor)
            found[name, treatment, dimension] = _interaction(question, dimension, by_level, labels)
    ordered = [
        found[name, arm, column] for name in cuts.metrics for arm in design.treatments for column in cuts.columns
    ]
    family = [at for at, it in enumerate(ordered) if not it.exploratory]
    for at, p in zip(family, holm(np.array([ordered[at].p_value for at in family], dtype=float)), strict=True):
        ordered[at] = ordered[at].model_copy(update={"p_adjusted": finite(p), "rejected": bool(p <= alpha)})
    return Segments(interactions=ordered)


def level_samples(
    units: Units, scan: Cells, groups: list[Group], dimension: str, labels: Array, design_keys: list[Array]
) -> Iterator[tuple[str, tuple[StudySample, Array]]]:
    """Each level as a sample of its own, with only the blocks and clusters that it has units in.

    Beside it are the numbers by which other levels know its clusters and then its blocks, as its scores come.
    """
    names, level = np.unique(labels, return_inverse=True)
    codes = [np.unique(key, return_inverse=True)[1] for key in design_keys]
    cells, first, cell = np.unique(np.column_stack([level, *codes]), axis=0, return_index=True, return_inverse=True)
    sums = {group: sum_by(cell.ravel(), scan.moments[group].sums, 0) for group in groups}
    edges = np.searchsorted(cells[:, 0], np.arange(len(names) + 1))
    spans = {name: slice(start, end) for name, start, end in zip(names.tolist(), edges, edges[1:], strict=False)}
    scans = SecondScans(units, units.level(dimension))
    for name in in_level_order(dimension, spans):
        span = spans[name]
        moments = {group: Moments(sums[group][span], scan.moments[group].origin) for group in groups}
        sample = StudySample(scans, Cells([key[first[span]] for key in design_keys], moments), name)
        blocks = np.unique(cells[span, 1]) if units.plan.design.block else np.zeros(1, int)
        yield name, (sample, np.concatenate([cells[span, -1], -1 - blocks]))


def under_floor(plan: Plan, sizes: Array) -> Array:
    """From their sizes by (level, arm), the levels that the privacy floor withholds."""
    # The arms' totals are recorded, so a level that was withheld alone would be what the others leave of them.
    return withheld(sizes, plan.privacy_floor)


def _effects_withheld(plan: Plan, sizes: Array) -> Array:
    """Of the levels whose counts are withheld, those whose effects are too."""
    small = np.asarray(under(sizes, plan.privacy_floor).any(axis=1))
    # Only where the other levels split alike between the arms do their effects, taken from the whole, leave the rest's.
    rest = sizes[~small]
    by_subtraction = len(rest) and (rest * rest.sum() == np.outer(rest.sum(1), rest.sum(0))).all()
    return under_floor(plan, sizes) if plan.targeting or by_subtraction else small


def within_level(question: Question, estimation: Estimation, *, hidden: bool) -> MaybeEstimate:
    if hidden:
        floor = question.plan.privacy_floor
        return question.impossible(f"it is under the privacy floor of {floor:,}, or would give away a segment that is")
    if estimation.model.cells.n.sum(0).min() < 2:
        return question.impossible("an arm has fewer than two units in this segment")
    return question.answer(estimation)


def _interaction(question: Question, dimension: str, levels: dict[str, Estimation], labels: list[Array]) -> Interaction:
    plan = question.plan
    sizes = np.array([it.model.sample.moments(it.model.variables).n.sum(0) for it in levels.values()])
    found = []
    no_counts, no_effects = under_floor(plan, sizes), _effects_withheld(plan, sizes)
    for (level, estimation), uncounted, hidden in zip(levels.items(), no_counts, no_effects, strict=True):
        treated, controls = (int(n) for n in estimation.model.cells.n.sum(0))
        population = plan.population(question.metric, f"{plan.display.units} whose {dimension} is {level}")
        within = replace(question, id=f"{question.id}.{level}", population=population)
        effect = within_level(within, estimation, hidden=hidden)
        if uncounted:
            found.append(Segment(level=level, effect=effect))
        elif treated or controls:
            found.append(Segment(level=level, treated=treated, controls=controls, effect=effect))
    fits = [it.fit for it in levels.values() if isinstance(it.fit, Studentized)]
    scores = [it.scores for it in fits if it.scores is not None]
    chi2, df, p = equal_effects(Studentized.stacked(fits), score_correlations(scores, labels) if scores else None)
    return Interaction(
        metric=question.metric,
        treatment=question.treatment,
        dimension=dimension,
        exploratory=question.role == "exploratory",
        segments=found,
        df=max(int(df), 0),
        chi2=finite(chi2) if df > 0 else None,
        p_value=finite(2 * p_after_widening(p / 2, question.widened_by)),
        widened_by=question.widened_by if question.widened_by > 1 else None,
        rejected=False,
    )
