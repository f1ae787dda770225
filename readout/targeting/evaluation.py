"""Read the holdout, once, with every model and rule already fixed."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from readout.data.views import Holdout
from readout.errors import DataError
from readout.plan.schema import Plan
from readout.progress import task
from readout.results.targeting import Evaluation
from readout.stats.resampling import Floats
from readout.targeting.frozen import Frozen
from readout.targeting.policies import Policies
from readout.targeting.rankings import read_rankings
from readout.targeting.setting import Setting

# With fewer, a resample too often lacks an arm altogether.
FEWEST_PER_ARM = 5


def require_holdout(plan: Plan, holdout: Holdout) -> None:
    Setting(plan).require(holdout, FEWEST_PER_ARM, "The holdout", "Hold out a larger share, or collect more data.")


def evaluate(plan: Plan, frozen: Frozen, holdout: Holdout, accepted: Sequence[str]) -> Evaluation:
    """`accepted` is the treatments that the decision rule accepts on all rows, best first."""
    setting = Setting(plan)
    require_holdout(plan, holdout)
    with task("Evaluating the holdout"):
        predict = frozen.predictor(holdout.covariates)
        scores = {
            name: _oracle(setting, holdout)
            if ranking.method == "oracle"
            else frozen.scorer.scores([name], predict, holdout.covariates, holdout.key)[name]
            for name, ranking in setting.targeting.rankings.items()
        }
        expected = frozen.scorer.outcomes(predict, len(holdout))
        # Each has random streams of its own, so running them side by side changes no figure.
        with ThreadPoolExecutor(1) as thread:
            reading = thread.submit(read_rankings, setting, holdout, scores)
            policies = Policies(setting, frozen.rules, holdout, scores, expected)
            rankings, comparisons = reading.result()
        return Evaluation(
            units=len(holdout),
            policies=[policies.policy_value(name) for name in frozen.rules],
            by_k=[policies.net_by_k(name, arm) for name, arm in policies.swept],
            rankings=rankings,
            comparisons=comparisons,
            winner=policies.winner(accepted),
        )


def _oracle(setting: Setting, holdout: Holdout) -> dict[int, Floats]:
    if holdout.true_effect is None:
        raise DataError("The oracle ranking needs each unit's true effect. Name its column under [targeting.truth].")
    return dict.fromkeys(setting.treatments, holdout.true_effect * setting.direction)
