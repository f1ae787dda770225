"""Every simulation, and where its table is kept. A simulation takes a depth, and yields figures."""

from pathlib import Path

import pandas as pd

from simulations import combinations, decisions, designs, families, gates, registered_trials, targeting, two_arms

TABLES = Path(__file__).parent / "tables"
SIMULATIONS = {
    simulation.__name__: simulation
    for simulation in (
        two_arms.means,
        two_arms.skew_by_allocation,
        two_arms.proportions,
        two_arms.lifts,
        two_arms.quantiles,
        two_arms.resampling,
        designs.blocks_and_clusters,
        designs.covariates,
        designs.high_leverage,
        designs.ratios,
        designs.compliers,
        designs.lee_bounds,
        combinations.combinations,
        combinations.adjusted_segments,
        combinations.stratified_resampling,
        registered_trials.factorials,
        registered_trials.moderators,
        registered_trials.indices,
        registered_trials.survival,
        registered_trials.cluster_randomization,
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
    return pd.DataFrame(map(vars, figures)).round(5)


def path(name, deep):
    return TABLES / ("deep" if deep else "quick") / f"{name}.csv"


def recorded(name, deep=False):
    return pd.read_csv(path(name, deep), index_col=0)


def every_figure(deep):
    return pd.concat(recorded(name, deep).assign(simulation=name) for name in SIMULATIONS)


def of_defaults(figures):
    """Those of the methods and rules that a plan gets by naming none."""
    defaults = "score-hull|tie-corrected|moderated cr2|cox$|looks$|^holm$|^decision$"
    return figures[figures.method.str.contains(defaults) & ~figures.method.str.contains("wald")]


def unexpected(figures):
    return [figure for figure in figures if not figure.as_expected]
