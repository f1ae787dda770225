"""Effects within the levels of a column, and the test that they differ."""

from dataclasses import replace

import numpy as np

from readout.analysis.contrasts import Contrast, finite, level_of
from readout.data import variables
from readout.data.units import Units, in_level_order
from readout.plan.inference import Metric
from readout.plan.inference import Segments as Cuts
from readout.results.effects import Interaction, Segment, Segments
from readout.results.estimates import Attempt, Role
from readout.stats import sequential, statistics
from readout.stats.designs import Layout
from readout.stats.fits import Studentized
from readout.stats.floors import withheld
from readout.stats.interaction import equal_effects
from readout.stats.moments import Moments, divide
from readout.stats.multiplicity import holm


def fits(metric: Metric, method: str, cells: Moments, layout: Layout | None = None) -> Studentized:
    """By (..., level), from moments by (..., level, block, arm)."""
    fit = (layout or Layout()).fit(cells, statistics.difference(level_of(metric)))
    if method != "hc3":
        return fit
    # In a saturated model, HC3 gives a cell's mean the variance s² / (n - 1).
    arms = cells.pooled(-2)
    return replace(fit.normal(), se=np.sqrt(divide(arms.along(np.ones(1)).square, (arms.n - 1) ** 2).sum(-1)))


def segments(units: Units, cuts: Cuts, shares: tuple[float, ...] = ()) -> Segments:
    plan, design, metric = units.plan, units.plan.design, units.plan.metrics[cuts.metric]
    group = variables.outcome(units, metric, variables.cap_of(units, metric))
    dimensions = cuts.dimensions + cuts.exploratory
    scan = units.by_segment([group])
    levels = {name: in_level_order(name, labels) for name, labels in zip(dimensions, scan.keys, strict=False)}
    finest = scan.moments[group]
    block = np.unique(scan.keys[-1], return_inverse=True)[1] if design.block else np.zeros(len(finest.n), int)
    alpha = sequential.nominal_alpha(plan.looks.method, shares, plan.alpha) if plan.looks else plan.alpha
    by_level = {}
    for name, labels in zip(dimensions, scan.keys, strict=False):
        position = {level: at for at, level in enumerate(levels[name])}
        sums = np.zeros((len(position), block.max() + 1, *finest.sums.shape[1:]))
        np.add.at(sums, (np.array([position[label] for label in labels]), block), finest.sums)
        by_level[name] = Moments(sums, finest.origin)
    found = []
    for treatment in design.treatments:
        for name, cells in by_level.items():
            role: Role = "exploratory" if name in cuts.exploratory else "secondary"
            contrast = Contrast(plan, "", cuts.metric, treatment, design.control, role, alpha, plan.level)
            found.append(_interaction(contrast, cuts.method, name, levels[name], cells))
    family = [at for at, it in enumerate(found) if not it.exploratory]
    for at, p in zip(family, holm(np.array([found[at].p_value for at in family], dtype=float)), strict=True):
        found[at] = found[at].model_copy(update={"p_adjusted": finite(p), "rejected": bool(p <= alpha)})
    return Segments(interactions=found)


def _interaction(contrast: Contrast, method: str, dimension: str, levels: list[str], cells: Moments) -> Interaction:
    """From moments by (level, block, arm)."""
    plan = contrast.plan
    floor = plan.targeting.floor if plan.targeting else 0
    hidden = withheld(cells.n.sum(1), floor)
    layout = Layout().over(cells) if plan.design.block_allocation else None
    cells = cells[:, :, [plan.design.arms.index(arm) for arm in (contrast.treatment, contrast.versus)]]
    fit = fits(plan.metrics[contrast.metric], method, cells, layout)
    found = []
    for at, level in enumerate(levels):
        treated, controls = (int(n) for n in cells.n[at].sum(0))
        population = f"{plan.display.units} whose {dimension} is {level}"
        within = replace(contrast, id=f"segment.{contrast.treatment}.{dimension}.{level}", population=population)
        if hidden[at]:
            reason = f"it is under the privacy floor of {floor:,}, or would give away a segment that is"
            found.append(Segment(level=level, effect=within.impossible(reason)))
            continue
        if min(treated, controls) < 2:
            effect: Attempt = within.impossible("an arm has fewer than two units in this segment")
        else:
            effect = within.estimate(fit[at], method)
        if treated or controls:
            found.append(Segment(level=level, treated=treated, controls=controls, effect=effect))
    chi2, df, p = equal_effects(fit)
    return Interaction(
        treatment=contrast.treatment,
        dimension=dimension,
        exploratory=contrast.role == "exploratory",
        segments=found,
        df=max(int(df), 0),
        chi2=finite(chi2) if df > 0 else None,
        p_value=finite(p),
        rejected=False,
    )
