"""Every estimator that a study can record, and every procedure that reads them. Each needs a simulation.

What a plan can choose is taken from the plan's own types, and an estimate cannot be made by a method that is not here.
"""

from itertools import product
from typing import get_args

from readout.plan.base import Table
from readout.plan.inference import Family, Hypothesis, Looks, Segments
from readout.plan.targeting import Targeting


def _choices(table: type[Table], key: str) -> tuple[str, ...]:
    return get_args(table.model_fields[key].annotation)


_HULLS = ("score-hull", "cr2 score-hull")
_T_BASED, _REGRESSIONS = (*_HULLS, "skew-corrected", "welch", "cr2"), _choices(Hypothesis, "adjustment")
_ADJUSTMENTS = ("", "cuped ", "common-slopes ", *(f"{it} " for it in _REGRESSIONS))
_ESTIMANDS = ("", *(f"{it} " for it in _choices(Hypothesis, "complier_interval")))
_VALUES, _SCALINGS = _choices(Targeting, "value"), _choices(Targeting, "qini")
_ON_THE_HOLDOUT = [
    *(f"{kind}{method}" for kind in ("", "paired ") for method in (*_VALUES, "difference in means")),
    *(f"{kind}, {scaling}" for kind in ("qini", "auuc", "paired qini") for scaling in _SCALINGS),
]

# As the `method` column of estimates.csv spells them. A lift that is tested has its difference's, after "relative".
ESTIMATORS = frozenset(
    [
        *_choices(Hypothesis, "method"),
        *_choices(Segments, "method"),
        *map("".join, product(_ADJUSTMENTS, _ESTIMANDS, _T_BASED)),
        *(f"{adjustment}delta" for adjustment in _ADJUSTMENTS),
        *(f"lee {method}" for method in _HULLS),
        *(f"moderated {method}" for method in _T_BASED if method != "cr2 score-hull"),
        *("cox", "cluster-robust cox"),
        *("fieller", "fieller score-hull", "mover", "bootstrap", "bucketed bootstrap"),
        *map("".join, product(("", "bucketed "), _ON_THE_HOLDOUT, ("", " score-hull"))),
    ]
)
PROCEDURES = frozenset(
    [
        *_choices(Family, "correction"),
        *(f"{method} looks" for method in _choices(Looks, "method")),
        *(f"{method} interaction" for method in _choices(Segments, "method")),
        *(f"{rule} winner" for rule in _choices(Targeting, "winner")),
        *("sample ratio", "sample ratio by block", "anytime sample ratio", "smd", "joint balance"),
        *("attrition", "attrition by block", "smd beyond chance", "simultaneous score-hull winner"),
        "decision",
    ]
)


def registered(method: str) -> str:
    if method not in ESTIMATORS:
        raise LookupError(f'"{method}" is not in readout.plan.estimators. Add it there, with a simulation.')
    return method
