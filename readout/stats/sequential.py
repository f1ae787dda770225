"""How much of the error rate each look may use."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from readout.stats.moments import Array

GRID = 2001


def spent(method: str, share: float, alpha: float) -> float:
    """Lan and DeMets' (1983) two-sided error spent by this share of the planned sample."""
    if method == "pocock":
        return float(alpha * np.log1p((np.e - 1) * share))
    return float(4 * special.ndtr(special.ndtri(alpha / 4) / np.sqrt(share)))


def boundaries(method: str, shares: Sequence[float], alpha: float) -> list[float]:
    """The z that each look must pass, by integrating over the paths that no earlier look stopped."""
    points, mass = np.zeros(1), np.ones(1)
    found, before, used = [], 0.0, 0.0
    for share in shares:
        step = np.sqrt(share - before)
        allowed = spent(method, min(share, 1), alpha) - used
        z = _boundary(points, mass, step, np.sqrt(share), allowed)
        grid = np.linspace(-1, 1, GRID) * min(z, 10) * np.sqrt(share)
        simpson = np.r_[1, np.tile([4, 2], GRID // 2)[:-1], 1] * (grid[1] - grid[0]) / 3
        kernel = np.exp(-(((grid[:, None] - points) / step) ** 2) / 2) / (step * np.sqrt(2 * np.pi))
        points, mass = grid, (kernel * mass).sum(-1) * simpson
        before, used = share, used + allowed
        # Six places are beyond the integral's own accuracy, and the same on every processor.
        found.append(round(z, 6))
    return found


def _boundary(points: Array, mass: Array, step: float, scale: float, allowed: float) -> float:
    def excess(z: float) -> float:
        return float(2 * (mass * special.ndtr((points - z * scale) / step)).sum()) - allowed

    return float(optimize.brentq(excess, 0, 30, xtol=1e-10)) if excess(30) < 0 else 30.0


def anytime_boundary(share: Array | float, alpha: float) -> Array:
    """The z of Robbins' normal-mixture confidence sequence, tuned to be near its tightest at the planned sample."""
    tuned = share * (-2 * np.log(alpha) + np.log(1 - 2 * np.log(alpha)))
    return np.asarray(np.sqrt((1 + 1 / tuned) * np.log((1 + tuned) / alpha**2)))


def nominal_alpha(method: str, shares: Sequence[float], alpha: float) -> float:
    """The two-sided level at which to read the last of these looks."""
    z = anytime_boundary(shares[-1], alpha) if method == "anytime" else boundaries(method, shares, alpha)[-1]
    return float(2 * special.ndtr(-min(float(z), 30.0)))
