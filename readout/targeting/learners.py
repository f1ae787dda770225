"""From a name in the plan to a learner that is safe to call."""

from pathlib import Path

from readout.errors import PlanError, nearest
from readout.plan.code import resolve
from readout.plan.targeting import Model
from readout.targeting.features import Features
from readout.targeting.fitting import Learner, blamed_on

METHODS = ("fit", "predict", "get_params", "set_params")


def learner_for(model: Model, folder: Path, seed: int, features: Features) -> Learner:
    from sklearn.base import ClassifierMixin  # late, since scikit-learn is slow to import

    reference = model.learner or ""
    kind = resolve(reference, folder)
    # A plan is data: nothing that it names is called until it is known to be an estimator.
    if not isinstance(kind, type) or not all(hasattr(kind, method) for method in METHODS):
        raise PlanError.at(
            f'The learner "{reference}"',
            expected=f"a scikit-learn style estimator class, with {', '.join(METHODS)}",
            found="a class without them" if isinstance(kind, type) else f"a {type(kind).__name__}",
            remedy='Name a class such as "sklearn.ensemble:HistGradientBoostingRegressor".',
        )
    settings = model.untuned_settings
    try:
        known = kind().get_params()
    except Exception:
        known = None  # It has required settings, so only building it with the plan's can tell.
    try:
        with blamed_on(reference):
            estimator = kind(**settings)
            parameters = estimator.get_params()
    except PlanError:
        for name in sorted(settings.keys() - (known or settings).keys()):
            raise PlanError(f'The learner "{reference}" has no setting "{name}". {nearest(name, known)}') from None
        raise
    classifier = hasattr(estimator, "predict_proba")
    if isinstance(estimator, ClassifierMixin) and not classifier:
        raise PlanError.at(
            f'The learner "{reference}"',
            expected="a regressor, or a classifier that predicts probabilities",
            found="a classifier without predict_proba",
            remedy="Name another learner, or give it the setting that turns probabilities on.",
        )
    native = "categorical_features" in parameters and "categorical_features" not in settings
    return Learner(reference, kind, seed, classifier, native, features.categorical)
