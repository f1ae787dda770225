"""Group sequential tests: how much of the type I error each interim look may spend."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from readout.stats.moments import Array

# Simpson's rule gets this many pairs of panels to a standard deviation of the shorter step, within a limit.
PAIRS_A_STEP, MOST_PAIRS = 10, 1_000


def spent(method: str, fraction: float, alpha: float) -> float:
    """Lan and DeMets' (1983) two-sided error spent by this information fraction: Pocock's, or O'Brien-Fleming's."""
    if method == "pocock":
        return float(alpha * np.log1p((np.e - 1) * fraction))
    return float(4 * special.ndtr(special.ndtri(alpha / 4) / np.sqrt(fraction)))


def boundaries(method: str, fractions: Sequence[float], alpha: float, *, final: bool = False) -> list[float]:
    """The z that each look must pass, by integrating over the paths that no earlier look stopped.

    A `final` look spends all the error that is left, whatever its information fraction.
    """
    points, mass = np.zeros(1), np.ones(1)
    steps = np.sqrt(np.diff(fractions, prepend=0.0))
    times = [*fractions[:-1], 1 if final else fractions[-1]]
    allowed = np.diff([spent(method, min(time, 1), alpha) for time in times], prepend=0.0)
    found: list[float] = []
    for look, fraction in enumerate(fractions):
        if look:
            reach = min(found[-1], 10) * np.sqrt(fractions[look - 1])
            points, mass = _carried(points, mass, steps[look - 1], reach, steps[look - 1 : look + 1].min())
        found.append(_boundary(points, mass, steps[look], np.sqrt(fraction), allowed[look]))
    # Six places are about the integral's own accuracy, and the same on every processor.
    return [round(z, 6) for z in found]


def _carried(points: Array, mass: Array, step: float, reach: float, detail: float) -> tuple[Array, Array]:
    """Where the paths are one step later, among those that stay within `reach`."""
    pairs = int(np.clip(2 * reach / detail * PAIRS_A_STEP, 20, MOST_PAIRS))
    grid = np.linspace(-reach, reach, 2 * pairs + 1)
    simpson = np.r_[1, np.tile([4, 2], pairs)[:-1], 1] * (grid[1] - grid[0]) / 3
    kernel = np.exp(-(((grid[:, None] - points) / step) ** 2) / 2) / (step * np.sqrt(2 * np.pi))
    return grid, (kernel * mass).sum(-1) * simpson


def _boundary(points: Array, mass: Array, step: float, scale: float, allowed: float) -> float:
    from scipy import optimize  # late, since it is slow to load and few plans have looks

    def excess(z: float) -> float:
        return float(2 * (mass * special.ndtr((points - z * scale) / step)).sum()) - allowed

    return float(optimize.brentq(excess, 0, 30, xtol=1e-10)) if excess(30) < 0 else 30.0


def anytime_boundary(fraction: Array | float, alpha: float) -> Array:
    """The z of Robbins' normal-mixture confidence sequence, tuned to be near its tightest at the planned sample."""
    tuned = fraction * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha)))
    return np.asarray(np.sqrt((1 + 1 / tuned) * np.log((1 + tuned) / alpha**2)))


def nominal_alpha(method: str, fractions: Sequence[float], alpha: float, *, final: bool = False) -> float:
    """The two-sided level at which to read the last of these looks."""
    if method == "anytime":
        z = float(anytime_boundary(fractions[-1], alpha))
    elif len(fractions) > 1 and fractions[-1] <= fractions[-2]:
        # A look by date may bring no new information. Bonferroni's bound holds however the looks are correlated.
        return alpha - spent(method, min(fractions[-2], 1), alpha)
    else:
        z = boundaries(method, fractions, alpha, final=final)[-1]
    return float(2 * special.ndtr(-min(z, 30.0)))
