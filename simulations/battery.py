"""Every simulation, and where its table is kept. A simulation takes a depth, and yields figures."""

from pathlib import Path

import pandas as pd

from simulations import combinations, decisions, designs, families, gates, targeting, two_arms

TABLES = Path(__file__).parent / "tables"
DEEP = 10
SIMULATIONS = {
    simulation.__name__: simulation
    for simulation in (
        two_arms.means,
        two_arms.proportions,
        two_arms.lifts,
        two_arms.quantiles,
        two_arms.resampling,
        designs.blocks_and_clusters,
        designs.covariates,
        designs.ratios,
        designs.compliers,
        combinations.combinations,
        combinations.adjusted_segments,
        combinations.stratified_resampling,
        families.corrections,
        families.interactions,
        families.segment_effects,
        families.looks,
        gates.sample_ratios,
        gates.attrition,
        gates.balance,
        targeting.policy_values,
        targeting.rankings,
        targeting.in_buckets,
        targeting.learned_policies,
        targeting.winners,
        decisions.decisions,
    )
}


def table_of(figures):
    return pd.DataFrame(map(vars, figures)).round(4)


def recorded(name):
    return pd.read_csv(TABLES / f"{name}.csv", index_col=0)


def unexpected(figures):
    return [figure for figure in figures if not figure.as_expected]
