"""Covariate balance between each treatment and the control."""

import numpy as np

from readout.data import variables
from readout.data.units import Units
from readout.results.gates import Difference, JointBalance
from readout.stats.balance import FEW_CLUSTERS, joint_balance, joint_balance_by_permutation, standardized_differences
from readout.stats.designs import Design
from readout.stats.moments import Moments, divide

# The joint test sums every product of two terms in every cell.
MOST_JOINT_TERMS = 60


def balance(units: Units) -> tuple[list[Difference], list[JointBalance] | None]:
    plan, design = units.plan, units.plan.design
    terms = variables.terms(units, plan.gates.balance)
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
    return differences, joint or None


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
