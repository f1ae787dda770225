"""Covariate balance between each treatment and the control."""

from collections.abc import Iterator

import numpy as np

from readout.analysis.adjustments import UNADJUSTED, Adjustment, CommonSlopes, Cuped, Lin
from readout.analysis.baseline import Summed
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import ScoreHull
from readout.analysis.metrics import Metric
from readout.analysis.questions import finite
from readout.analysis.study_sample import StudySample
from readout.data import variables
from readout.data.summing import Variable
from readout.data.units import Units
from readout.errors import DataError
from readout.plan.inference import Hypothesis
from readout.plan.metrics import KINDS
from readout.plan.schema import Plan
from readout.results.gates import Difference, JointBalance
from readout.stats.balance import FEW_CLUSTERS, joint_balance, joint_balance_by_permutation, standardized_differences
from readout.stats.designs import Design
from readout.stats.fits import p_value
from readout.stats.moments import Moments, divide

# The joint test sums every product of two terms in every cell.
MOST_JOINT_TERMS = 60
MOST_BALANCE_TERMS = 2_000


def balance(units: Units) -> tuple[list[Difference], list[JointBalance] | None, Summed]:
    """The differences, the joint tests, and each term's own moments for the baseline table."""
    plan, design = units.plan, units.plan.design
    terms = variables.terms(units, plan.gates.balance)
    if len(terms) > MOST_BALANCE_TERMS:
        expected = f"at most {MOST_BALANCE_TERMS:,} numeric columns and levels in all"
        remedy = "Group levels with `cases` under [derived], or list fewer columns."
        raise DataError.at("`balance` under [gates]", expected=expected, found=f"{len(terms):,}", remedy=remedy)
    together = tuple(term.variable for term in terms)
    jointly = len(terms) <= MOST_JOINT_TERMS
    groups = [together] if jointly else [(variable,) for variable in together]
    keys = [units.columns[name] for name in (design.block, design.cluster) if name]
    cells = units.moments(groups, *keys)
    strata = Design.of_clusters(cells.keys[0] if design.block else None) if design.cluster else Design()
    differences, joint = [], []
    for treatment in design.treatments:
        pair = [design.arms.index(treatment), design.arms.index(design.control)]
        smds = []
        for group in groups:
            moments = cells.moments[group][:, pair]
            offsets = strata.arm_offsets(moments)
            smds += standardized_differences(moments.pooled(0), offsets[0] - offsets[1]).tolist()
        for term, smd in zip(terms, smds, strict=True):
            flagged, value = not abs(smd) <= plan.gates.max_smd, None if np.isnan(smd) else smd
            differences.append(
                Difference(treatment=treatment, column=term.column, level=term.level, smd=value, flagged=flagged)
            )
        if jointly:
            chi2, df, p = _joint(cells.moments[together][:, pair], strata, plan.seed)
            joint.append(
                JointBalance(treatment=treatment, chi2=chi2, df=df, p_value=p, flagged=p < plan.gates.balance_p)
            )
    if plan.gates.smd_p:
        variable_of = {(term.column, term.level): term.variable for term in terms}
        differences = _beyond_chance(units, differences, variable_of, plan.gates.smd_p)
    alone = [it for group in groups for it in _marginals(cells.moments[group].pooled(0))]
    return differences, joint or None, {(it.column, it.level): own for it, own in zip(terms, alone, strict=True)}


def _marginals(arms: Moments) -> Iterator[Moments]:
    """Each variable's count, sum and sum of squares. Its cubes are left at zero."""
    for offset, squares, origin in zip(arms.offset.T, arms.squares.T, arms.origin, strict=True):
        sums = [arms.n, arms.n * offset, squares + arms.n * offset**2, 0 * offset]
        yield Moments(np.stack(sums, -1), np.array([origin]))


def _beyond_chance(
    units: Units, differences: list[Difference], variable_of: dict[tuple[str, str | None], Variable], level: float
) -> list[Difference]:
    """Keep a flag only where the design's own test rejects, with Bonferroni's correction for all the differences."""
    design = units.plan.design
    large = [(variable_of[it.column, it.level],) for it in differences if it.flagged and it.smd is not None]
    sample = StudySample.of(units, large) if large else None

    def tested(it: Difference) -> Difference:
        if not (sample and it.flagged and it.smd is not None):
            return it
        variable, contrast = variable_of[it.column, it.level], Contrast.of(design, it.treatment, design.control)
        metric = Metric(KINDS["proportion" if variable.binary else "mean"], (variable,))
        p = finite(np.minimum(p_value(estimate(sample, metric, contrast, UNADJUSTED, ScoreHull()).fit) * count, 1))
        return it.model_copy(update={"p_value": p, "flagged": p is not None and p < level})

    count = len(differences)
    return [tested(it) for it in differences]


def rebalanced(plan: Plan, it: Hypothesis) -> bool:
    """Whether a flagged covariate would add an adjusted estimate beside this hypothesis's own."""
    averaged = plan.metrics[it.metric].definition.unit_average
    return bool(plan.gates.balance) and it.role == "primary" and averaged and not (it.regressed or it.interaction)


def rebalancing_kind(plan: Plan) -> type[Adjustment]:
    """The adjustment for flagged covariates, which stands beside a primary estimate. CUPED takes the worst alone."""
    if not plan.first_defaults:
        return CommonSlopes
    return Cuped if plan.design.block or plan.design.error_groups else Lin


def _joint(moments: Moments, strata: Design, seed: int) -> tuple[float, int, float]:
    cells, (cluster, arm) = moments, np.nonzero(moments.n)
    if strata.clustered:
        # What was assigned is the cluster, so each counts once, at its own means.
        single = Moments.of_units(*np.moveaxis(moments.offset, -1, 0), origin=[0.0] * len(moments.origin))
        moments = Moments(strata.by_block(single.sums * (moments.n > 0)[..., None], -3), single.origin)
    weights, offsets, pooled = np.nan_to_num(Design().block_weights(moments)), moments.offset, moments.pooled(1)
    scale = np.nan_to_num(weights * weights * divide(1, moments.n).sum(-1) * divide(1, pooled.n - 1))
    gap = (weights[:, None] * (offsets[:, 0] - offsets[:, 1])).sum(0)
    chi2, df, p = joint_balance(gap, (scale[:, None, None] * pooled.scatter).sum(0))
    if strata.block_starts is not None and len(cluster) <= FEW_CLUSTERS:
        block = np.searchsorted(strata.block_starts, cluster, side="right")
        p = np.array(joint_balance_by_permutation(cells.offset[cluster, arm], arm == 0, block, seed))
    return float(chi2), int(df), float(p)
