"""A world of hidden types that differ in how often they convert and in what treatment adds.

The classic four are loyalists, persuadables, lost causes and sleeping dogs. Features only hint at a unit's type.
Every draw is built from `random`, `normal` and `poisson`, whose streams hold across NumPy's releases.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, isclose, log, sqrt

import numpy as np
import pandas as pd

from readout.errors import ReadoutError
from readout.stats.resampling import Floats, Ints

# One value for all types, or one for each in the types' order.
ByType = float | Sequence[float]
OWN_COLUMNS = ("treated", "converted", "holdout", "true_effect", "true_type")


@dataclass(frozen=True)
class UnitType:
    share: float
    base: float
    """The chance of converting without treatment."""
    effect: float
    """What treatment adds to that chance."""


@dataclass(frozen=True)
class Flag:
    chance: ByType


@dataclass(frozen=True)
class Count:
    """Poisson."""

    mean: ByType


@dataclass(frozen=True)
class Measure:
    """Normal, then clipped and rounded."""

    mean: ByType
    sd: float
    low: float = -inf
    high: float = inf
    decimals: int = 2


@dataclass(frozen=True)
class Wait:
    """Gamma with a shape above 1, then clipped and rounded to a whole number."""

    scale: ByType
    shape: float = 2
    high: float = inf


Feature = Flag | Count | Measure | Wait

TYPES: Mapping[str, UnitType] = {
    "loyalists": UnitType(share=0.25, base=0.15, effect=0),
    "persuadables": UnitType(share=0.20, base=0.03, effect=0.03),
    "lost causes": UnitType(share=0.45, base=0.005, effect=0),
    "sleeping dogs": UnitType(share=0.10, base=0.05, effect=-0.01),
}
HINTS: Mapping[str, Feature] = {
    "orders": Count([4, 0.5, 0.5, 2]),
    "interest": Measure([0.5, 1.5, -0.5, 0.5], sd=0.5),
    "opted_out": Flag([0.05, 0.05, 0.1, 0.7]),
}


def four_types(
    units: int,
    seed: int,
    *,
    types: Mapping[str, UnitType] = TYPES,
    features: Mapping[str, Feature] = HINTS,
    treated_share: float = 0.5,
    holdout_share: float = 0.3,
) -> pd.DataFrame:
    """The features, then 0/1 columns `treated`, `converted` and `holdout`, then `true_effect` and `true_type`.

    The type is drawn first, and then the columns in that order, from one `default_rng(seed)`.
    """
    _check(types, features)
    rng = np.random.default_rng(seed)
    cumulative = np.cumsum([it.share for it in types.values()])
    type_of = np.searchsorted(cumulative / cumulative[-1], rng.random(units), side="right")

    def each(values: ByType) -> Floats:
        return np.broadcast_to(np.asarray(values, dtype=np.float64), len(types))[type_of]

    columns: dict[str, Floats | Ints] = {}
    for name, feature in features.items():
        match feature:
            case Flag(chance):
                columns[name] = _flags(rng, each(chance))
            case Count(mean):
                columns[name] = rng.poisson(each(mean))
            case Measure(mean, sd, low, high, decimals):
                columns[name] = np.clip(each(mean) + rng.normal(0, sd, units), low, high).round(decimals) + 0.0
            case Wait(scale, shape, high):
                columns[name] = np.minimum(each(scale) * _gammas(rng, shape, units), high).round()
    effect = each([it.effect for it in types.values()])
    columns["treated"] = _flags(rng, each(treated_share))
    columns["converted"] = _flags(rng, each([it.base for it in types.values()]) + columns["treated"] * effect)
    columns["holdout"] = (rng.random(units) < holdout_share).astype(np.int64)
    true_type = pd.Categorical.from_codes(type_of, categories=pd.Index(list(types)))
    return pd.DataFrame({**columns, "true_effect": effect, "true_type": true_type})


def _check(types: Mapping[str, UnitType], features: Mapping[str, Feature]) -> None:
    if not isclose(shares := sum(it.share for it in types.values()), 1):
        raise ReadoutError(f"The types' shares add up to {shares:g}. Make them add up to 1.")
    for name, it in types.items():
        if not all(0 <= chance <= 1 for chance in (it.share, it.base, it.base + it.effect)):
            raise ReadoutError(f'The type "{name}" needs `share`, `base` and `base + effect` between 0 and 1.')
    for name, feature in features.items():
        if name in OWN_COLUMNS:
            raise ReadoutError(f'The world has a column "{name}" of its own. Rename the feature.')
        if any(np.size(values) not in (1, len(types)) for values in vars(feature).values()):
            raise ReadoutError(f'The feature "{name}" needs one value, or one for each of the {len(types)} types.')
        if isinstance(feature, Wait) and feature.shape <= 1:
            raise ReadoutError(f'The feature "{name}" needs a shape above 1.')


def _flags(rng: np.random.Generator, chance: Floats) -> Ints:
    """By inversion, counting the rarer value, as NumPy 2.4's `binomial(1, chance)` does."""
    uniform = rng.random(len(chance))
    return np.where(chance <= 0.5, uniform > 1 - chance, uniform < chance).astype(np.int64)


def _gammas(rng: np.random.Generator, shape: float, count: int) -> Floats:
    """Marsaglia and Tsang's (2000) method. It alternates two streams, so it cannot be drawn as arrays."""
    centre = shape - 1 / 3
    step, normal, uniform = 1 / sqrt(9 * centre), rng.standard_normal, rng.random
    drawn: list[float] = []
    while len(drawn) < count:
        x = normal()
        if (root := 1 + step * x) > 0:
            cube, square, u = root * root * root, x * x, uniform()
            if u < 1 - 0.0331 * square * square or log(u) < square / 2 + centre * (1 - cube + log(cube)):
                drawn.append(centre * cube)
    return np.array(drawn)
