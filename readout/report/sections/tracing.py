"""From a number on the page to its file, its field, its estimand and the commitment that checks it."""

from collections.abc import Iterable
from dataclasses import dataclass

from readout.record.layout import file_of
from readout.record.ledger import LEDGER
from readout.record.lock import LOCK
from readout.record.manifest import MANIFEST
from readout.report.blocks import Block, Facts, Fold, Paragraph, Section
from readout.report.formatting import Formatter
from readout.report.phrases import Tag, Text
from readout.report.sources import Place
from readout.results.estimates import Curve, Estimate
from readout.results.sections import SECTION_TYPES

# The commitment that checks a whole file, and the one that checks a part of a hypothesis more closely.
BY_FILE = {file_of(stage): f"recomputes:{stage}" for stage in SECTION_TYPES}
BY_FILE |= {file_of("segments"): "segments-second", LOCK: "locked", LEDGER: "ledger", MANIFEST: "ledger"}
BY_PART = {
    "main": "second",
    "effect": "second",
    "bootstrap": "bootstrap",
    "cuped": "cuped",
    "uncapped": "cap",
    "cace": "first-stage",
    "first_stage": "first-stage",
}
LABELS = {
    "pre-specified exploratory": "Planned in advance, but chosen among many by the data. It may decide.",
    "exploratory": "Not planned as a test. It cannot reach the decision.",
    "optimistic": "Measured on the rows that chose the model.",
    "descriptive": "Describes the sample, and says nothing about cause.",
    "supplementary": "Worked out from recorded figures, and outside the decision’s rule.",
    "sensitivity": "What would follow from other assumptions. The registered decision stands.",
}


@dataclass(frozen=True)
class Traced:
    name: str
    source: str
    values: str
    estimand: str
    commitment: str


@dataclass(frozen=True)
class Index(Block):
    figures: list[Traced]


def section(fmt: Formatter) -> Section | None:
    """Built last, when the other sections have cited their figures."""
    if not fmt.run.contents.entries:
        return None
    audit = fmt.run.audit.outcomes
    sentences = {it.key: f"{it.sentence} ({it.status})" for it in audit}
    files = {file: sentences[key] for file, key in BY_FILE.items() if key in sentences}

    def checked_by(place: Place) -> str:
        closer = sentences.get(f"{BY_PART.get(place.source.rpartition('/')[2])}:{place.hypothesis}")
        file = place.source.partition("#")[0]
        return (closer or files[file]) if file in files else sentences.get("ledger", "")

    def traced(source: str, values: Iterable[str]) -> Traced:
        shown = "; ".join(values)
        if source not in fmt.sources.cited:
            return Traced("", source, shown, "", files.get(source.partition("#")[0], ""))
        it, place = fmt.sources.cited[source]
        estimand = it.estimand.sentence if isinstance(it, Estimate | Curve) else LABELS["descriptive"]
        return Traced(it.id, source, shown, estimand, checked_by(place))

    how = (
        "Click any number for its file, its field, its estimand and the commitment that checks it. With a keyboard, "
        "Tab reaches the first number of each section, the left and right arrows move between numbers, and Enter "
        "traces one. A number that is not listed here counts the items of a list in the record."
    )
    glossary: list[tuple[Text, Text]] = [(Tag(name), text) for name, text in LABELS.items()]
    index = Index([traced(*it) for it in fmt.sources.quoted.items()])
    blocks = [Paragraph(how), Fold("What the labels mean", [Facts(glossary)]), index]
    return Section("trace", "Sources", "Every number traces to the record", blocks)
