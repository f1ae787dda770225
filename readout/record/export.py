"""estimates.csv: every figure of the record, one to a row."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from readout.plan.schema import Plan
from readout.results.estimates import Descriptive, Estimate
from readout.results.sections import Sections

ESTIMATES = "estimates.csv"
COLUMNS = (
    *("id", "metric", "treatment", "versus", "method", "estimate", "lower", "upper", "level", "p_value", "p_adjusted"),
    *("status", "role", "se", "df", "confidence", "truth", "reason"),
)


def rows(plan: Plan, sections: Sections) -> Iterator[dict[str, Any]]:
    for figure in sections.figures().values():
        row = dict.fromkeys(COLUMNS) | {name: value for name, value in figure if name in COLUMNS}
        if isinstance(figure, Descriptive):
            row |= {"estimate": figure.value, "status": "descriptive"}
        elif isinstance(figure, Estimate):
            row |= {"status": "estimated", "confidence": figure.confidence}
            name = figure.id.removesuffix(".simultaneous")
            if sections.calibration and sections.calibration.failing(name):
                row["status"] = "withheld" if plan.hypotheses[name].if_miscalibrated == "withhold" else "flagged"
                row["reason"] = "its interval cannot hold its level on this study"
        else:
            row["status"] = "not estimable"
        yield row


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that begins as a formula does."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def estimates_csv(plan: Plan, sections: Sections) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([as_text(row[name]) for name in COLUMNS] for row in rows(plan, sections))
    return text.getvalue().encode()
