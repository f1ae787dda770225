"""Results that no locked plan asked for."""

from dataclasses import dataclass

import pandas as pd

from readout.errors import ReadoutError, nearest
from readout.plan.schema import Plan
from readout.quick import display, notes
from readout.report import frames
from readout.results.estimates import Descriptive, Estimate, NotEstimable
from readout.results.gates import Gates
from readout.results.sections import Sections


@dataclass(frozen=True, repr=False, eq=False)
class Exploration:
    """Exploratory estimates. A notebook shows them as a table with their intervals drawn, and a terminal as text."""

    plan: Plan
    _sections: Sections
    _metrics: list[str]
    _checks: list[str]
    """Sentences to read before the table."""

    def __repr__(self) -> str:
        return display.text(self._heading, self._checks, display.rows(self.plan, self._sections), self._remarks)

    def _repr_html_(self) -> str:
        return display.html(self._heading, self._checks, display.rows(self.plan, self._sections), self._remarks)

    @property
    def _heading(self) -> str:
        sizes = ", ".join(f"{arm} {count:,}" for arm, count in self.gates.arms.items())
        return f"{self.plan.title} (exploratory): {self.gates.units:,} {self.plan.display.units}; {sizes}"

    @property
    def notes(self) -> list[str]:
        """What a reader of the estimates should know, in sentences."""
        return [*self._checks, *self._remarks]

    @property
    def _remarks(self) -> list[str]:
        return list(notes.of_results(self.plan, self._sections, self._metrics))

    @property
    def gates(self) -> Gates:
        assert self._sections.gates
        return self._sections.gates

    def __getitem__(self, name: str) -> Estimate | NotEstimable | Descriptive:
        """A figure by its id in `estimates()`."""
        figures = self._sections.figures()
        if name not in figures:
            raise ReadoutError(f'There is no estimate "{name}". {nearest(str(name), figures)}')
        figure = figures[name]
        return figure if figure.role == "descriptive" else figure.model_copy(update={"role": "exploratory"})

    def estimates(self) -> pd.DataFrame:
        """Every figure by its id, with the columns of estimates.csv."""
        table = frames.estimates(self.plan, self._sections, {})
        table = table.assign(role=table["role"].where(table["role"] == "descriptive", "exploratory"))
        return table[table["metric"].isin(self._metrics)]

    def summary(self) -> pd.DataFrame:
        """One row for each metric and treatment."""
        return frames.summary(self.plan, self.estimates()).assign(role="exploratory")
