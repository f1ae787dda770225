"""The audience study's claims, on its own plan and world but none of its seed."""

from pathlib import Path

import numpy as np
from scipy import stats

from readout.plan import load
from readout.plan.code import resolve
from readout.results.sections import Sections
from readout.stats.ranking import Reading, Trial, measure
from readout.stats.resampling import Resampling
from readout.workflow.computation import Computation
from readout.worlds.four_types import TYPES

STUDY = Path(__file__).parents[2] / "spec_tests" / "audience"
HOLDOUTS, UNITS, POOL = 200, 60_000, 240_000


def test_over_200_fresh_holdouts_intervals_cover_at_90_percent_and_uplift_beats_propensity():
    """The models are fitted once. Each holdout is a new sample of unseen users, with new arms and new outcomes."""
    users, plan = (
        resolve("world:users", STUDY),
        load.from_tables(load.load(STUDY / "plan.toml").as_written | {"seed": 1}),
    )
    study = Computation(plan, STUDY, [], {"data": users(seed=1)})
    study.stage("selection", Sections())
    pool = users(POOL, seed=2)
    scores = {name: study.frozen.score(name, pool, pool.user.to_numpy())["ads"] for name in ("uplift", "propensity")}
    base = np.array([it.base for it in TYPES.values()])[pool.true_type.cat.codes]
    effect, rng = pool.true_effect.to_numpy(), np.random.default_rng(3)
    covered, ahead = {(name, figure): 0 for name in scores for figure in ("top", "qini")}, 0
    for seed in range(HOLDOUTS):
        drawn, treated = rng.permutation(POOL)[:UNITS], rng.random(UNITS) < 0.5
        outcome = (rng.random(UNITS) < base[drawn] + treated * effect[drawn]).astype(float)
        trial = Trial(treated, outcome, rng.permutation(UNITS))
        found = measure({name: it[drawn] for name, it in scores.items()}, trial, Reading(), Resampling(400, seed))
        for name, score in scores.items():
            running = np.cumsum(effect[drawn][np.argsort(-score[drawn])]) / UNITS
            truths = {"top": running[UNITS // 5 - 1] * 5, "qini": running.mean() - running[-1] / 2}
            for figure, truth in truths.items():
                lower, upper = found[name].figures[figure].limits(0.9)
                covered[name, figure] += bool(lower <= truth <= upper)
        ahead += bool((found["uplift"].figures["top"] - found["propensity"].figures["top"]).limits(0.9)[0] > 0)
    assert all(stats.binomtest(count, HOLDOUTS, 0.9).pvalue > 0.0025 for count in covered.values())
    # Ahead by the paired interval, which a ranking that is no better would be on one holdout in twenty.
    assert ahead > 0.75 * HOLDOUTS
