"""The columns that a plan's [rehearsal] describes: drawn for the control, and then moved by each treatment."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from readout.errors import PlanError, listed
from readout.plan import roles
from readout.plan.columns import Column
from readout.plan.rehearsal import Assumed
from readout.plan.schema import Plan
from readout.stats.moments import Array
from readout.worlds import constraints, distributions
from readout.worlds.distributions import Support
from readout.worlds.placeholders import number

# How far a simulated figure may lie from the stated one: a share of it, or for a correlation a distance.
TOLERANCE = 0.05
# An effect with more sizes than this is planted in steps of this share of their standard deviation.
MOST_LEVELS, STEP = 50, 0.1


def shape_of(plan: Plan, name: str, it: Assumed) -> str:
    takes = {column: rule.take for column, rule in roles.event_rules(plan).items()}
    limits = plan.columns.get(name, Column())
    uptake = any(hypothesis.received == name for hypothesis in plan.hypotheses.values())
    if name in roles.binary(plan) or takes.get(name) == "any" or (it.mean is None and (it.rate is not None or uptake)):
        return "binary"
    if it.shape or takes.get(name) in ("count", "distinct"):
        return it.shape or "count"
    floored = limits.min is not None and limits.min >= 0 and limits.max is None
    return "skewed" if (it.mean or 0) > 0 and (it.rate is not None or floored) else "normal"


def support_of(plan: Plan, name: str, it: Assumed) -> Support:
    shape, limits = shape_of(plan, name, it), plan.columns.get(name, Column())
    if shape == "binary":
        return Support(0, 1, whole=True)
    if limits.levels:
        levels = tuple(sorted(map(number, limits.levels)))
        return Support(levels[0], levels[-1], levels=levels)
    low = max(-np.inf if shape == "normal" else 0, -np.inf if limits.min is None else limits.min)
    return Support(low, np.inf if limits.max is None else limits.max, whole=shape == "count")


@dataclass(frozen=True)
class AssumedColumn:
    """One column's potential outcomes. Its marginal is fixed, and correlation comes from the order of its values."""

    plan: Plan
    name: str
    it: Assumed

    def _refusal(self, expected: str, found: str, remedy: str) -> Exception:
        return PlanError.at(f"[rehearsal.columns] {self.name}", expected=expected, found=found, remedy=remedy)

    def _implications(self, known: set[str]) -> list[constraints.Constraint]:
        needs = [(rule, set(roles.inputs(self.plan, rule.columns))) for rule in constraints.implications(self.plan)]
        return [rule for rule, needed in needs if self.name in needed and needed <= known | {self.name}]

    def _forced(self, rows: pd.DataFrame, known: set[str], typical: float) -> Array:
        """1 where the implications on the known columns forbid a zero, and -1 where they allow nothing else."""
        if not (bearing := self._implications(known)):
            return np.zeros(len(rows), np.int8)
        zero, other = (
            constraints.breaking(self.plan, rows.assign(**{self.name: it}), bearing) for it in (0.0, typical)
        )
        return np.asarray(zero.astype(int) - other)

    def _limits(self, known: set[str]) -> str:
        gates = "; ".join(rule.words for rule in self._implications(known))
        return f"the column's limits and the rule that {gates}" if gates else "the column's limits"

    def placeholder(self, rows: pd.DataFrame, rng: Generator) -> Array:
        """For a column of events of which nothing is assumed: 0 or 1, as far as the others leave a choice."""
        forced = self._forced(rows, set(rows.columns), 1.0)
        return np.where(forced == 0, rng.integers(0, 2, len(rows)), forced > 0).astype(float)

    def drawn(self, rows: pd.DataFrame, partners: dict[str, float], rng: Generator) -> Array:
        """In the control, correlated as stated with these earlier columns."""
        it, size, known = self.it, len(rows), set(rows.columns)
        forced = self._forced(rows, known, 1.0 if it.mean is None else it.mean / (it.rate or 1) or 1.0)
        least, most = int((forced > 0).sum()), int((forced >= 0).sum())
        count = most if it.rate is None else round(it.rate * size)
        if not least <= count <= most or (count == 0 and it.rate != 0):
            rates = f"from {max(least, 1) / size:.4g} to {most / size:.4g}" if least < most else f"of {most / size:.4g}"
            raise self._refusal(f"a rate {rates}", f"{count / size:.4g}", f"Change it to fit {self._limits(known)}.")
        nested = not partners and constraints.nested(self.plan, self.name)
        if (zeros := it.rate is None) and (least or nested):
            count, zeros = max(least, int(np.count_nonzero(self._ascending(count, size, zeros=True)))), False
        if nested:
            # All such columns take their units in one order, or the overlap of two might be too small for a third.
            members = distributions.chosen(count, np.random.default_rng([self.plan.seed, 7]).random(size), forced)
            forced = np.where(np.isin(np.arange(size), members), 1, -1)
        ordered, noise = self._checked(self._ascending(count, size, zeros=zeros), size), rng.normal(size=size)

        def following(score: Array) -> Array:
            values = np.zeros(size)
            values[distributions.chosen(count, score, forced)] = ordered
            return values

        if not partners:
            return following(noise)
        others = np.array([_standardized(constraints.column(self.plan, rows, name)) for name in partners])
        wanted = np.array(list(partners.values()))
        weights = np.linalg.lstsq(np.einsum("iu,ju->ij", others, others) / size, wanted)[0]
        lead, low, high = _standardized(pd.Series((weights[:, None] * others).sum(0))), 0.0, np.pi / 2
        for _ in range(11):
            angle = (low + high) / 2
            values = following(np.sin(angle) * lead + np.cos(angle) * noise)
            reached = (others * _standardized(pd.Series(values))).mean(1)
            low, high = (angle, high) if (weights * (reached - wanted)).sum() < 0 else (low, angle)
        if np.abs(reached - wanted).max() > TOLERANCE / 2:
            expected = f"correlations with {listed(partners)} that columns of these shapes can have"
            found = f"{_figures(wanted)}, where the nearest is {_figures(reached)}"
            raise self._refusal(expected, found, "Weaken the correlation, or give the columns like shapes.")
        return values

    def _ascending(self, count: int, size: int, *, zeros: bool) -> Array:
        """The values of `count` of the rows, where the rest are zero. `zeros` lets a count have more among these."""
        it, support = self.it, support_of(self.plan, self.name, self.it)
        if it.mean is None:
            return np.ones(count)
        mean = it.mean * size / count
        variance = ((it.sd**2 if it.sd else it.mean) + it.mean**2) * size / count - mean * mean
        if support.whole and not zeros:
            support = Support(max(support.low, 1), support.high, whole=True)
        # A count with no `sd` is Poisson, or where it has too many zeros for that, one more than a Poisson variable.
        sd = np.sqrt(max(variance, 0 if it.sd else mean - 1, 0))
        return distributions.ascending(count, mean, sd, support, skewed=shape_of(self.plan, self.name, it) != "normal")

    def _checked(self, ordered: Array, size: int) -> Array:
        it, rate, mean = self.it, len(ordered) / size, ordered.sum() / size
        if it.mean is None:
            return ordered
        spread = np.sqrt(ordered.var() * rate + mean * mean * (1 / rate - 1))
        sd, shape = it.sd or spread, shape_of(self.plan, self.name, it)
        if abs(mean - it.mean) > TOLERANCE * max(abs(it.mean), sd / 10) or abs(spread - sd) > 2 * TOLERANCE * sd:
            expected = f"a mean and sd that a {shape} column can have within its limits, with {rate:.4g} of it not zero"
            found = f"{it.mean:g} and {sd:.4g}, where the nearest are {mean:.4g} and {spread:.4g}"
            raise self._refusal(expected, found, "Both are over all units, zeros included. Change one.")
        return ordered

    def treated(self, rows: pd.DataFrame, known: set[str], arm: str, priority: Array) -> Array | None:
        """Under a treatment, where the known columns have been moved already. None where it stays as it is."""
        values, it = rows[self.name].to_numpy(float), self.it
        if it.size(arm) is None and not self._implications(known):
            return None
        nonzero, support = values[np.abs(values) > 0], support_of(self.plan, self.name, it)
        forced = self._forced(rows, known, nonzero.mean() if len(nonzero) else 1.0)
        moved, strata = values.copy(), list(self.strata(rows, arm))
        wanted, missed, worst = 0.0, 0.0, (0.0, 0.0)
        for units, size in strata:
            mean = float(values[units].mean())
            if not (change := it.change(size, mean)) and not np.where(values == 0, forced > 0, forced < 0)[units].any():
                continue
            moved[units] = distributions.with_mean(
                values[units], mean + change, support, priority[units], forced[units], scaled=it.lift is not None
            )
            miss = abs(moved[units].mean() - mean - change) * len(units)
            wanted, missed, worst = wanted + abs(change) * len(units), missed + miss, max(worst, (miss, mean + change))
        grain = support.whole * len(strata) + 1e-12 * len(values) * float(np.nanmax(np.abs(values)))
        if wanted and missed > TOLERANCE * wanted + grain:
            expected, found = f'an effect of "{arm}" that is possible', f"a mean of {worst[1]:.4g}"
            raise self._refusal(expected, found, f"Change it to fit {self._limits(known)}.")
        return moved

    def strata(self, rows: pd.DataFrame, arm: str) -> Iterator[tuple[Array, float]]:
        """The units with a value that share one effect, lift or log hazard ratio under this treatment; and its size."""
        stated, present = self.it.size(arm), np.flatnonzero(rows[self.name].notna())
        scale = float if self.it.hazard_ratio is None else math.log
        if stated is None or not self.it.interaction:
            yield present, 0.0 if stated is None else scale(stated)
            return
        sizes = np.full(len(rows), scale(stated))
        for column, by in self.it.interaction.items():
            for level, size in by.items() if isinstance(by, dict) else [(None, by)]:
                sizes += scale(size) * self._moderator(rows, column, level)
        distinct, stratum = np.unique(sizes[present], return_inverse=True)
        if len(distinct) > MOST_LEVELS:
            stratum = np.unique(np.rint(sizes[present] / (STEP * sizes.std())), return_inverse=True)[1]
        for units in (present[stratum == it] for it in range(stratum.max() + 1)):
            yield units, float(sizes[units].mean())

    def _moderator(self, rows: pd.DataFrame, column: str, level: str | None) -> Array:
        """The column's numbers, or the indicator of one level."""
        values = constraints.column(self.plan, rows, column)
        if level is None and values.dtype.kind == "f":
            return values.fillna(values.mean()).to_numpy()
        if level is not None and (members := (values == (number(level) if values.dtype.kind == "f" else level))).any():
            return members.to_numpy(float, na_value=0)
        found, levels = "a number" if level is None else f'"{level}"', listed(map(str, values.dropna().unique()[:10]))
        raise self._refusal(f'levels of "{column}" in `interaction`', found, f"Its simulated values include {levels}.")


def _standardized(column: pd.Series) -> Array:
    values = column.to_numpy(float)
    return np.asarray(np.nan_to_num(values - np.nanmean(values)) / (np.nanstd(values) or 1))


def _figures(values: Array) -> str:
    return ", ".join(f"{value:.2f}" for value in values)
