"""Read the holdout, once, with every model and rule already fixed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from readout.data.split import Holdout
from readout.data.views import Rows
from readout.errors import DataError
from readout.plan.schema import Plan
from readout.progress import task
from readout.results.targeting import Evaluation
from readout.stats.resampling import Floats
from readout.stats.samples import Columns, InMemory
from readout.targeting.frozen import SCORE_BITS, Frozen, rounded
from readout.targeting.observing import Levels, expected_column, observed
from readout.targeting.policies import Policies
from readout.targeting.rankings import read_rankings
from readout.targeting.setting import Setting

# With fewer, a resample too often lacks an arm altogether.
FEWEST_PER_ARM = 5


def require_holdout(plan: Plan, holdout: Holdout) -> Levels:
    """Find, from arms and covariates alone, what would otherwise be found only with the holdout open."""
    setting = Setting(plan)
    setting.require(holdout, FEWEST_PER_ARM, "The holdout", "Hold out a larger share, or collect more data.")
    return Levels.of(setting, holdout)


def evaluate(
    plan: Plan, frozen: Frozen, holdout: Holdout, accepted: Sequence[str], widened_by: float = 1
) -> Evaluation:
    """`accepted` is the treatments that the decision rule accepts on all rows, best first.

    `widened_by` is the factor that calibration has put on the winner rule's critical value.
    """
    setting, levels = Setting(plan), require_holdout(plan, holdout)
    # Set around the threads too, or the first to finish would lift the limit for the others.
    with task("Scoring the holdout"), threadpool_limits(1):
        sample = holdout.mapped(partial(_scored, frozen, levels))
    with task("Evaluating the holdout"), ThreadPoolExecutor(1) as thread:
        # Each has random streams of its own, so running them side by side changes no figure. An engine takes one.
        read = partial(read_rankings, setting, sample, levels)
        reading = thread.submit(read).result if isinstance(sample, InMemory) else read
        policies = Policies(setting, frozen.rules, sample)
        rankings, comparisons = reading()
        return Evaluation(
            units=len(sample),
            policies=[policies.policy_value(name) for name in frozen.rules],
            by_k=[policies.net_by_k(name, arm) for name, arm in policies.swept],
            rankings=rankings,
            comparisons=comparisons,
            winner=policies.winner(accepted, widened_by),
        )


def _scored(frozen: Frozen, levels: Levels, rows: Rows) -> Columns:
    scorer, predict = frozen.scorer, frozen.predictor(rows.covariates)
    scores = {
        name: _oracle(frozen, rows)
        if ranking.method == "oracle"
        else scorer.scores([name], predict, rows.covariates, rows.key)[name]
        for name, ranking in scorer.setting.targeting.rankings.items()
    }
    by_arm = np.ascontiguousarray(scorer.outcomes(predict, len(rows)).T)
    expected = {expected_column(arm): outcome for arm, outcome in enumerate(by_arm)}
    return observed(scorer.setting, rows, frozen.rules.values(), scores) | levels.columns(rows) | expected


def _oracle(frozen: Frozen, rows: Rows) -> dict[int, Floats]:
    if rows.true_effect is None:
        raise DataError("The oracle ranking needs each unit's true effect. Name its column under [targeting.truth].")
    setting = frozen.scorer.setting
    return dict.fromkeys(
        setting.treatments, rounded(rows.true_effect * setting.direction, frozen.scorer.spread, SCORE_BITS)
    )
