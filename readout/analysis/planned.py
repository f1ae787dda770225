"""A plan's metrics, contrasts and covariates, as the variables of a study that `estimate` takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache

from readout.analysis.adjustments import REGRESSIONS, UNADJUSTED, Adjustment, Cuped, Moderated
from readout.analysis.contrasts import Contrast
from readout.analysis.methods import Method, method_named
from readout.analysis.metrics import Metric
from readout.analysis.moderators import Moderator
from readout.data import variables
from readout.data.summing import Group, Variable
from readout.data.survival import LifeTable, PseudoValues
from readout.data.units import Units
from readout.errors import DataError, listed
from readout.plan.inference import Adjustable, Hypothesis
from readout.results.effects import cap_keys

MOST_TERMS = 100


class Planned:
    """Take `units` after the metrics, since a time to an event adds its pseudo-values to them."""

    def __init__(self, units: Units, caps: Mapping[str, float] | None = None, *, pooled: bool = False) -> None:
        """If `pooled`, survival curves and an index's scale are of all arms together: no outcome is read by arm."""
        self.whole, self.plan, self._pooled = units, units.plan, pooled
        self._caps: dict[str, float | None] = dict(caps or {})
        control = units.of_arm(self.plan.design.arms.index(self.plan.design.control))
        self._index = cache(lambda name: variables.index(units, name, units if pooled else control))
        self.moderator = cache(lambda column: Moderator.of(units, column))
        self._take(units, self.plan.hypotheses)

    def _take(self, units: Units, names: Collection[str]) -> None:
        self.units = self._own = units
        self.hypotheses = {name: self.plan.hypotheses[name] for name in names}
        self._terms: dict[str, Group] = {}
        self._filled: dict[str, Variable] = {}
        self._pseudo_values: dict[tuple[str, str | None], PseudoValues] = {}
        self._life_tables: dict[tuple[str, ...], LifeTable] = {}
        self._sizes = cache(lambda *by: units.counts(units.arm, *map(units.level, by)))

    @property
    def is_whole(self) -> bool:
        return self._own is self.whole

    @property
    def size(self) -> int:
        return sum(self._sizes().values())

    def part(self, units: Units, names: Collection[str]) -> "Planned":
        """These hypotheses on some of the units, as a study of its own. Caps and an index's scale stay the whole's."""
        part = copy(self)
        part._take(units, names)
        return part

    def subgroups(self) -> Iterator["Planned"]:
        """All its units, and then each `where`. They leave out any hypothesis that has `too_few`."""
        by_subgroup: dict[str, list[str]] = {"": []}
        for name, it in self.hypotheses.items():
            by_subgroup.setdefault(repr(it.where) if it.where else "", []).append(name)
        for key, names in by_subgroup.items():
            units = self._own
            if key:
                units = replace(
                    units, frame=units.frame.filter(units.columns.holds(self.hypotheses[names[0]].where or []))
                )
            part = self.part(units, names)
            part.hypotheses = {name: it for name, it in part.hypotheses.items() if not part.too_few(it)}
            if part.hypotheses or not key:
                yield part

    def fewest(self, it: Hypothesis) -> int:
        """The units in the smallest group that a hypothesis compares."""
        levels = self.moderator(it.interaction).levels if it.interaction else ()
        sizes = self._sizes(it.interaction) if levels else self._sizes()
        return min(sizes.get((arm, *label), 0) for arm in it.arms for label in [[it.label] for it in levels] or [[]])

    def too_few(self, it: Hypothesis) -> bool:
        """Whether its subgroup, or a level of its interaction, is under the privacy floor in some arm."""
        return bool(it.where or it.interaction) and self.fewest(it) < max(self.plan.privacy_floor, 2)

    def caps(self, name: str) -> dict[str, float | None]:
        """For each of the metric's columns, by the key that the record has it under."""
        stated = self.plan.metrics[name]
        keys = cap_keys(name)[: len(stated.columns)] if stated.capped else []
        for key, column, cap in zip(keys, stated.columns, stated.caps, strict=False):
            if key not in self._caps:
                self._caps[key] = variables.cap_of(self.whole, column, cap)
        return {key: self._caps[key] for key in keys}

    def metric(self, name: str, *, capped: bool = True, by: str | None = None) -> Metric:
        """`by` is a column within whose levels it will be estimated."""
        stated, caps = self.plan.metrics[name], list(self.caps(name).values()) if capped else []
        if stated.definition.censored:
            found = self.pseudo_values(name, by)
            return Metric(stated.definition, (found.restricted_mean,), ends_early=found.ends_early)
        made = (self._index(name),) if stated.parts else variables.outcome(self._own, stated, caps)
        metric = Metric(stated.definition, made)
        return replace(metric, quantile=stated.quantile) if stated.quantile else metric

    def life_table(self, name: str, *columns: str | None) -> LifeTable:
        """Of a time to an event, by those of the columns that are given."""
        key = (name, *dict.fromkeys(filter(None, columns)))
        if key not in self._life_tables:
            self._life_tables[key] = LifeTable.of(self._own, self.plan.metrics[name], key[1:], by_arm=not self._pooled)
        return self._life_tables[key]

    def pseudo_values(self, name: str, by: str | None) -> PseudoValues:
        """Where blocks favour different arms each has its own curves, as it has its own means."""
        design, by = self.plan.design, None if self._pooled else by
        if (name, by) not in self._pseudo_values:
            table = self.life_table(name, by, design.block if design.blocks_may_differ else None)
            found = self._pseudo_values[name, by] = PseudoValues.of(self.units, name, table, by)
            self.units = found.units
        return self._pseudo_values[name, by]

    def is_slope(self, it: Hypothesis) -> bool:
        """Whether its interaction is a regression's coefficient, and not the difference between two estimates."""
        return bool(it.interaction) and (it.adjustment == "additive" or not self.moderator(it.interaction).levels)

    def contrast(self, it: Hypothesis) -> Contrast:
        across = self.moderator(it.interaction).levels if it.interaction and not self.is_slope(it) else ()
        return replace(Contrast.tested(self.plan.design, it), across=across)

    def by(self, it: Hypothesis) -> str | None:
        """The column within whose two levels a hypothesis compares the arms."""
        return it.interaction if it.interaction and self.moderator(it.interaction).levels else None

    def method(self, it: Hypothesis) -> Method:
        """Clusters' totals do not show the shape of a slope's errors, so there it takes plain CR2."""
        return method_named("cr2" if self.is_slope(it) and self.plan.design.error_groups else it.method, self.plan)

    def among_compliers(self, metric: Metric, received: str, estimator: str) -> Metric:
        uptake = self._own.variable(received)
        products = tuple(variables.where_one(it, uptake) for it in metric.variables)
        return metric.among_compliers(uptake, products, estimator)

    def covariates(self, columns: Sequence[str]) -> Group:
        """A term for each numeric column, and for each level of the others."""
        for name in (name for name in columns if name not in self._terms):
            self._terms[name] = tuple(term.variable for term in variables.terms(self._own, [name]))
        terms = tuple(term for name in columns for term in self._terms[name])
        if len(terms) > MOST_TERMS:
            raise DataError.at(
                f"the adjustment for {listed(columns)}",
                expected=f"at most {MOST_TERMS} numeric columns and levels in all",
                found=f"{len(terms):,}",
                remedy="Group levels with `cases` under [derived], or adjust for fewer columns.",
            )
        return terms

    def adjustment(self, it: Adjustable, *, cuped: bool = False) -> Adjustment:
        """What `adjust` and `adjustment` ask for. In a regression, the `cuped` column is one more covariate."""
        covariates = self.covariates(it.adjust)
        if cuped and it.cuped and it.cuped not in it.adjust:
            if it.cuped not in self._filled:
                self._filled[it.cuped] = variables.mean_filled(self._own, it.cuped)
            covariates = (*covariates, self._filled[it.cuped])
        if isinstance(it, Hypothesis) and self.is_slope(it):
            moderator = self.moderator(it.interaction).for_slope(self.plan, it)
            return Moderated(tuple(dict.fromkeys((moderator, *covariates))))
        return (
            REGRESSIONS[it.adjustment](covariates) if it.regressed else Cuped(covariates) if covariates else UNADJUSTED
        )

    def tested(self, it: Hypothesis) -> Adjustment:
        """That of the estimate that is tested, before any fallback."""
        return self.adjustment(it, cuped=it.cuped_decides)
