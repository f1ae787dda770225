"""estimates.csv: every figure of the record, one to a row."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any

from readout.plan.schema import Plan
from readout.results.effects import Segment
from readout.results.estimates import Descriptive, Estimate
from readout.results.sections import Sections

ESTIMATES = "estimates.csv"
COLUMNS = (
    *("id", "metric", "treatment", "versus", "method", "estimate", "lower", "upper", "level", "p_value", "p_adjusted"),
    *("status", "role", "se", "df", "confidence", "truth", "reason", "post_hoc", "n_treatment", "n_versus"),
)
# Below this a float loses its digits, and then becomes 0.
LEAST_P = 1e-300


def rows(plan: Plan, sections: Sections, post_hoc: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    segments = {it.effect.id: it for it in sections.segments.every(Segment)} if sections.segments else {}
    for figure in sections.figures().values():
        row = dict.fromkeys(COLUMNS) | {name: value for name, value in figure if name in COLUMNS}
        row["post_hoc"] = post_hoc.get(figure.id)
        if segment := segments.get(figure.id):
            row |= {"n_treatment": segment.treated, "n_versus": segment.controls}
        if isinstance(figure, Descriptive):
            # A descriptive difference counts the units of both arms together.
            units = None if figure.versus else figure.units
            row |= {"estimate": figure.value, "status": "descriptive", "n_treatment": units}
        elif isinstance(figure, Estimate):
            row |= {"status": "estimated", "confidence": figure.confidence}
            name = figure.id.removesuffix(".simultaneous")
            if sections.calibration and sections.calibration.failing(name):
                row["status"] = "withheld" if plan.withholds(name, sections.calibration) else "flagged"
                row["reason"] = "its interval cannot hold its level on this study"
            if bounded := [it for it in ("p_value", "p_adjusted") if (p := row[it]) is not None and p < LEAST_P]:
                note = f"{LEAST_P:g} is an upper bound on {' and '.join(bounded)}"
                row |= dict.fromkeys(bounded, LEAST_P) | {"reason": "; ".join(filter(None, [row["reason"], note]))}
        else:
            row["status"] = "not estimable"
        yield row


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that begins as a formula does."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def estimates_csv(plan: Plan, sections: Sections, post_hoc: Mapping[str, str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([as_text(row[name]) for name in COLUMNS] for row in rows(plan, sections, post_hoc))
    return text.getvalue().encode()
