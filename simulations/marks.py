"""Pass marks. They follow from what a method claims and from Monte Carlo error, never from what it scored.

A known failure is the exception: it has a ceiling, set a little above what was measured, so that it cannot get worse.
"""

import zlib
from dataclasses import dataclass

import numpy as np
from scipy import stats

# A sound battery fails with at most this chance, shared among this many marks by Bonferroni's bound.
FALSE_FAILURE, MOST_MARKS = 0.01, 10_000
CHANCE = FALSE_FAILURE / MOST_MARKS
ALPHA = 0.05
Z = stats.norm.isf(ALPHA / 2)
# A large-sample method may err this many times its nominal rate: 3.5% in a tail, for 2.5%.
APPROXIMATE = 1.4
# Widths, over that of the normal interval on the true standard error. Few degrees of freedom cost width.
TIGHT, LOOSE = 1.15, 1.6
# A ratio of estimates is biased by a term that vanishes with the sample. This much of a standard error is allowed.
CURVED = 0.25
# A default may have this much less power than the method before it, on data that both suit.
POWER_LOST = 0.02
DEEP = 10


def runs(depth, quick, deep=None):
    """How many replications to make. `deep` is for where ten times the quick number could not show a doubled error."""
    return quick if depth == 1 else deep or quick * depth


def stream(*names):
    """A world's seed is its name, so that none is chosen."""
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


@dataclass(frozen=True)
class Figure:
    world: str
    method: str
    name: str
    replications: int
    value: float
    least: float = -np.inf
    most: float = np.inf
    nominal: float = np.nan
    """Where it is an error rate, the one that is promised."""
    known_to_fail: bool = False

    @property
    def as_expected(self):
        return np.isfinite(self.value) and self.least <= self.value <= self.most

    def __str__(self):
        marks = f"within {self.least:.4g} to {self.most:.4g}"
        return f"{self.world}, {self.method}: expected {self.name} {marks}, found {self.value:.4g}"


@dataclass(frozen=True)
class Case:
    """One method in one world."""

    world: str
    method: str

    def rate(self, name, events, *, least=None, most=None):
        """How often something happened, where its true chance is claimed to lie between `least` and `most`."""
        n = len(events)
        low = -np.inf if least is None else stats.binom.ppf(CHANCE, n, least) / n
        high = np.inf if most is None else stats.binom.isf(CHANCE, n, most) / n if most else 0.0
        return Figure(self.world, self.method, name, n, float(np.mean(events)), low, high)

    def error(self, name, events, nominal, *, exact=False, ceiling=None):
        """An error rate. An `exact` method may not err too seldom either.

        With a `ceiling` the method is known to fail here. The rate must then be under that, and over what is allowed.
        """
        allowed = nominal if exact else APPROXIMATE * nominal
        if ceiling:
            found = self.rate(name, events, least=APPROXIMATE * nominal, most=ceiling)
        else:
            found = self.rate(name, events, least=nominal if exact else None, most=allowed)
        return Figure(**vars(found) | {"nominal": nominal, "known_to_fail": bool(ceiling)})

    def bias(self, errors, allowed=0.0):
        """In standard errors of one estimate."""
        n = len(errors)
        reach = allowed + stats.t.isf(CHANCE, n - 1) / np.sqrt(n)
        return Figure(self.world, self.method, "bias", n, np.mean(errors) / np.std(errors, ddof=1), -reach, reach)

    def power_lost(self, found, found_before):
        """Against another method on the same replications."""
        lost = found_before.astype(float) - found
        most = POWER_LOST + stats.norm.isf(CHANCE) * lost.std() / np.sqrt(len(lost))
        return Figure(self.world, self.method, "power lost", len(lost), lost.mean(), most=most)

    def fit(self, fit, truth, error=None, **claims):
        return self.intervals(fit.estimate, *fit.limits(ALPHA), truth, error, **claims)

    def intervals(
        self, estimate, lower, upper, truth, error=None, *, exact=False, widest=TIGHT, bias=0.0, absent=0.01, fails=None
    ):
        """Bias, each tail's misses, width, power, and how often there is no interval, which may be `absent` at most.

        `error` is the efficient standard error; without one, width is against the estimates' own spread. `fails` has
        the ceiling of each tail that is known to miss too often. Every other mark still applies.
        """
        n, exists, fails = len(estimate), np.isfinite(lower + upper), fails or {}
        estimate = estimate[np.isfinite(estimate)]
        error = error or np.std(estimate)
        figures = [] if bias is None else [self.bias(estimate - truth, bias)]
        figures += [
            self.error(name, exists & missed, ALPHA / 2, exact=exact, ceiling=fails.get(name))
            for name, missed in (("above", lower > truth), ("below", upper < truth))
        ]
        if not exists.all():
            figures.append(self.rate("no interval", ~exists, most=absent))
        if widest:
            width = np.median(np.where(exists, upper - lower, np.inf)) / (2 * Z * error)
            figures.append(Figure(self.world, self.method, "width", n, width, most=widest))
        if truth and widest:
            # At least what the widest interval allowed would find.
            least = stats.norm.cdf(abs(truth) / error - Z * widest)
            figures.append(self.rate("power", exists & (lower > 0 if truth > 0 else upper < 0), least=min(least, 0.95)))
        return figures


def found(fit):
    """Whether each interval leaves out zero."""
    lower, upper = fit.limits(ALPHA)
    return np.isfinite(lower + upper) & ((lower > 0) | (upper < 0))
