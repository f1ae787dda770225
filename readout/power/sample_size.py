"""The minimum detectable effect (MDE) and the required sample size, by root-finding on simulated power."""

from collections.abc import Callable

import numpy as np
from scipy import special

from readout.plan.rehearsal import MOST_UNITS
from readout.power.simulation import Simulation
from readout.results.rehearsal import Simulated
from readout.stats.moments import Array

MOST_STEPS = 14
# A guess this near the wanted power, in normal scores, needs only a last correction.
NEAR = 0.15
# Each size that is tried simulates a whole family. Above this many draws an arm, its members share sizes of this ratio.
GRID_FROM, GRID = 50, 1.4
# Effects are tried on a grid of this ratio, so that a metric's arms share the work of planting them.
EFFECT_GRID = 1.04


def chance(happened: Array) -> Simulated:
    """The share of replications, with its binomial Monte Carlo standard error."""
    share = float(happened.mean())
    # Laplace's rule keeps the error above zero where it never happened, or always did.
    hedged = (happened.sum() + 1) / (len(happened) + 2)
    return Simulated(value=share, error=float(np.sqrt(hedged * (1 - hedged) / len(happened))))


def _score(power: float) -> float:
    return float(special.ndtri(np.clip(power, 0.001, 0.999)))


class Search:
    """For one hypothesis. It takes secant steps on the probit of power, and bisects where those leave the bracket."""

    def __init__(self, simulation: Simulation, name: str, units: int) -> None:
        self.simulation, self.name, self.units = simulation, name, units
        plan, self.it = simulation.plan, simulation.plan.hypotheses[name]
        self.direction = plan.metrics[self.it.metric].direction
        self.wanted = float(special.ndtri(simulation.stated.power))
        self.critical = float(-special.ndtri(min(plan.alpha / (2 - abs(simulation.side(name))), 0.25)))
        estimates = simulation.assumed(name, units).estimate[-1]
        self.error = float(np.nanstd(estimates)) if np.isfinite(estimates).any() else 0.0

    def _better(self, x: float, score: float, tried: dict[float, float]) -> float:
        """Along the line to the nearest attempt that differs clearly, since a correction makes power rise faster."""
        if apart := [it for it in tried if (score - tried[it]) * np.sign(x - it) > 2 * NEAR]:
            other = min(apart, key=lambda it: abs(it - x))
            return float(np.clip(x + (self.wanted - score) * (x - other) / (score - tried[other]), x / 3, 3 * x))
        reach = self.critical + self.wanted
        return x * reach / max(self.critical + score, reach / 3)

    def _solve(self, attempt: Callable[[float], tuple[float, float]], guess: float) -> Simulated | None:
        """`attempt` gives the nearest x that can be had, and the power there, whose normal score rises about as x."""
        power, reach = self.simulation.stated.power, self.critical + self.wanted
        noise = np.sqrt(2 * np.pi * power * (1 - power) / self.simulation.stated.replications) * np.exp(
            self.wanted**2 / 2
        )
        low, high, tried = 0.0, np.inf, dict[float, float]()
        for _ in range(MOST_STEPS if guess > 0 else 0):
            x, found = attempt(guess)
            if x in tried and (high < np.inf or guess > 2 * x > 0):
                break
            score = _score(found)
            better = self._better(x, score, tried)
            if x and abs(score - self.wanted) <= NEAR:
                return Simulated(value=better, error=better * noise / reach)
            low, high = (max(low, x), high) if found < power else (low, min(high, x))
            if high < np.inf:
                guess = better if low < better < high else (low + high) / 2
            else:
                guess = max(better, 1.3 * guess if x in tried or not x else 0)
            tried[x] = score
        # Power jumps past the wanted one, as it does from one cluster to the next; or it never gets there.
        return Simulated(value=high, error=high * noise / reach) if high < np.inf else None

    def minimum_detectable_effect(self) -> Simulated | None:
        """On the hypothesis's scale, with the others at their assumed effects. For a guardrail, the least margin."""
        simulation, name = self.simulation, self.name
        if self.it.harm_margin is not None:
            return self._tightest_margin()
        alike, weights = simulation.outcomes(name, all_as=self.it.arms[-1]), self.it.weights
        favoured = [arm for arm in self.it.favoured if arm != simulation.plan.design.control] or self.it.favoured
        sign = simulation.side(name) or int(np.sign(simulation.effect(name))) or self.direction

        def attempt(size: float) -> tuple[float, float]:
            size = size and EFFECT_GRID ** round(np.log(size) / np.log(EFFECT_GRID))
            other = alike[0][-1]
            moved = simulation.with_effect(other, sign * size / sum(weights[arm] for arm in favoured))
            compared = [[moved if arm in favoured else other for arm in weights], *alike[1:]]
            power = simulation.succeeded(name, self.units, simulation.read(name, compared, self.units)).mean()
            return abs(simulation.contrast(name, compared)), float(power)

        found = self._solve(attempt, (self.critical + self.wanted) * self.error)
        unit = abs(simulation.baseline(name)) if self.it.relative else 1
        return found and Simulated(value=sign * found.value / unit, error=found.error / unit)

    def _tightest_margin(self) -> Simulated | None:
        harm = self.simulation.worst_harm(self.name, self.simulation.assumed(self.name, self.units))
        power = self.simulation.stated.power
        step = np.sqrt(power * (1 - power) / len(harm))
        low, margin, high = np.quantile(harm, [power - step, power, power + step], method="higher")
        return Simulated(value=max(margin, 0), error=(high - low) / 2) if np.isfinite(high) else None

    def _power_at(self, units: int) -> float:
        return float(self.simulation.succeeded(self.name, units).mean())

    def _between_sizes(self, units: int) -> float:
        """From the grid's sizes on either side: the power's normal score is nearly straight in the size's root."""
        step = np.floor(np.log(units / self.units) / np.log(GRID))
        sizes = [self.simulation.allocation.at(self.units * GRID**it).units for it in (step, step + 1)]
        scores = [_score(self._power_at(size)) for size in sizes]
        return float(special.ndtr(np.interp(np.sqrt(units), np.sqrt(sizes), scores)))

    def units_needed(self) -> Simulated | None:
        """The sample size, over all arms, that gives the assumed effect the wanted power."""
        simulation, name, effect = self.simulation, self.name, self.simulation.effect(self.name)
        if self.it.harm_margin is not None:
            effect /= abs(simulation.baseline(name)) if self.it.relative else 1
            distance = effect * self.direction + self.it.harm_margin
        else:
            distance = effect * simulation.side(name) if simulation.side(name) else abs(effect)
        if distance <= 0:
            return None
        allocation = simulation.allocation
        fewest = max(2 / allocation.probabilities().min(), len(allocation.blocks) / allocation.probabilities().min(), 4)
        fewest *= allocation.units / allocation.assigned

        def attempt(root: float) -> tuple[float, float]:
            size = allocation.at(np.ceil(np.clip(root * root, fewest, MOST_UNITS) - 1e-6))
            shared = self.it.harm_margin is None and len(simulation.family_of[name]) > 1
            smooth = size.units > GRID * fewest and size.assigned * allocation.probabilities().min() > GRID_FROM
            power = self._between_sizes if shared and smooth else self._power_at
            return float(np.sqrt(size.units)), power(size.units)

        root = self._solve(attempt, np.sqrt(self.units) * ((self.critical + self.wanted) * self.error / distance or 1))
        if not root:
            return None
        return Simulated(value=allocation.at(np.ceil(root.value**2 - 1e-6)).units, error=2 * root.value * root.error)
