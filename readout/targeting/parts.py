"""Each ranking as a weighted sum of fitted models. Rankings that need the same model share it."""

from dataclasses import dataclass
from typing import Literal

from readout.plan.targeting import Model, Ranking
from readout.targeting.setting import Setting

Target = Literal["outcome", "transformed", "doubly-robust", "imputed-for-treated", "imputed-for-control"]


@dataclass(frozen=True)
class Part:
    """One model to fit: which learner, on what, and for which arm."""

    spec: str
    target: Target
    arm: int | None
    """None for all arms together."""
    first_stage: str = ""
    """The spec of the outcome models from which the target is imputed."""

    @property
    def model(self) -> Model:
        return Model.model_validate_json(self.spec)

    def outcome_part(self, arm: int) -> "Part":
        return Part(self.first_stage, "outcome", arm)

    def inputs(self, control: int) -> list["Part"]:
        if not self.first_stage or self.arm is None:
            return []
        arms = {"imputed-for-treated": [control], "imputed-for-control": [self.arm]}
        return [self.outcome_part(arm) for arm in arms.get(self.target, [control, self.arm])]


Terms = list[tuple[float, Part]]


def spec_of(model: Model | None) -> str:
    return "" if model is None else model.model_dump_json(include=set(Model.model_fields))


def outcome_parts(setting: Setting) -> list[Part]:
    """By arm, the outcome model of the doubly robust value. Empty where there are no features."""
    spec = spec_of(setting.targeting.outcome_model)
    return [Part(spec, "outcome", arm) for arm in range(len(setting.arms))] if spec else []


def terms(ranking: Ranking, arm: int, control: int, treated_share: float) -> Terms:
    """The predicted effect of `arm`; or for a propensity ranking, the predicted outcome."""
    spec, effect = spec_of(ranking), spec_of(ranking.effect)
    match ranking.method:
        case "propensity":
            return [(1, Part(spec, "outcome", None))]
        case "two-model":
            return [(1, Part(spec, "outcome", arm)), (-1, Part(spec, "outcome", control))]
        case "transformed-outcome":
            return [(1, Part(spec, "transformed", arm))]
        case "doubly-robust":
            return [(1, Part(effect, "doubly-robust", arm, spec))]
        case "x-learner":
            # The larger arm has the better outcome model, so the effects imputed from it count for more.
            return [
                (1 - treated_share, Part(effect, "imputed-for-treated", arm, spec)),
                (treated_share, Part(effect, "imputed-for-control", arm, spec)),
            ]
    return []
