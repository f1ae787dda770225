"""Pass marks. They follow from what a method claims and from Monte Carlo error, never from what it scored."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

# A sound battery fails with at most this chance, shared among this many marks by Bonferroni's bound.
FALSE_FAILURE, MOST_MARKS = 0.01, 2_000
CHANCE = FALSE_FAILURE / MOST_MARKS
ALPHA = 0.05
Z = stats.norm.isf(ALPHA / 2)
# A large-sample method may err this many times its nominal rate: 3.5% in a tail, for 2.5%.
APPROXIMATE = 1.4
# Widths, over that of the normal interval on the true standard error. Few degrees of freedom cost width.
TIGHT, LOOSE = 1.15, 1.6
# A ratio of estimates is biased by a term that vanishes with the sample. This much of a standard error is allowed.
CURVED = 0.25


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
    known_to_fail: bool = False

    @property
    def as_expected(self):
        return np.isfinite(self.value) and (self.least <= self.value <= self.most) != self.known_to_fail

    def __str__(self):
        where = "outside" if self.known_to_fail else "within"
        marks = f"{where} {self.least:.4g} to {self.most:.4g}"
        return f"{self.world}, {self.method}: expected {self.name} {marks}, found {self.value:.4g}"


@dataclass(frozen=True)
class Case:
    """One method in one world."""

    world: str
    method: str

    def rate(self, name, events, *, least=None, most=None, fails=False):
        """How often something happened, where its true chance is claimed to lie between `least` and `most`.

        Where the method is known to fail, the rate must be beyond its mark.
        """
        n = len(events)
        low = -np.inf if least is None else stats.binom.ppf(CHANCE, n, least) / n
        high = np.inf if most is None else stats.binom.isf(CHANCE, n, most) / n if most else 0.0
        return Figure(self.world, self.method, name, n, float(np.mean(events)), low, high, fails)

    def bias(self, errors, allowed=0.0):
        """In standard errors of one estimate."""
        n = len(errors)
        reach = allowed + stats.t.isf(CHANCE, n - 1) / np.sqrt(n)
        return Figure(self.world, self.method, "bias", n, np.mean(errors) / np.std(errors, ddof=1), -reach, reach)

    def fit(self, fit, truth, error=None, **claims):
        return self.intervals(fit.estimate, *fit.limits(ALPHA), truth, error, **claims)

    def intervals(self, estimate, lower, upper, truth, error=None, *, exact=False, widest=TIGHT, bias=0.0, fails=None):
        """Bias, each tail's misses, width and power.

        `error` is the efficient standard error; without one, width is against the estimates' own spread. An `exact`
        method may not err too seldom either. `fails` names a figure that is known to be worse than is due.
        """
        n, exists = len(estimate), np.isfinite(lower + upper)
        error = error or np.std(estimate)
        width = np.median(np.where(exists, upper - lower, np.inf)) / (2 * Z * error)
        claim = {"least": ALPHA / 2, "most": ALPHA / 2} if exact else {"most": APPROXIMATE * ALPHA / 2}
        claim = {"most": ALPHA / 2} if fails else claim
        figures = [
            self.rate("above", exists & (lower > truth), **claim),
            self.rate("below", exists & (upper < truth), **claim),
        ]
        if bias is not None:
            figures.insert(0, self.bias(estimate - truth, bias))
        if widest:
            figures.append(Figure(self.world, self.method, "width", n, width, most=widest))
        if truth and widest:
            # At least what the widest interval allowed would find.
            least = stats.norm.cdf(abs(truth) / error - Z * widest)
            figures.append(self.rate("power", exists & (lower > 0 if truth > 0 else upper < 0), least=min(least, 0.95)))
        if fails:
            return [
                replace(it, known_to_fail=True) if it.name == fails else replace(it, least=-np.inf, most=np.inf)
                for it in figures
            ]
        return figures
