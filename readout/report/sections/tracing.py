"""From a number on the page to its file, its field, its estimand and the commitment that checks it."""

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
    "supplementary": "Another view of the result, outside the decision’s rule.",
    "sensitivity": "What would follow from other assumptions. The registered decision stands.",
}
CONFIDENCE = "Low if the interval holds zero; high if it stays within a quarter of the estimate; else medium."


@dataclass(frozen=True)
class Traced:
    name: str
    source: str
    estimand: str
    commitment: str


@dataclass(frozen=True)
class Index(Block):
    figures: list[Traced]
    files: dict[str, str]
    """The commitment that checks any other number of each file."""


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

    figures = [
        Traced(
            it.id,
            source,
            it.estimand.sentence if isinstance(it, Estimate | Curve) else LABELS["descriptive"],
            checked_by(place),
        )
        for source, (it, place) in fmt.sources.cited.items()
    ]
    how = (
        "Point at any number to see its file and field, or click it for its estimand and the commitment that checks "
        "it. The files are in the record’s folder, and estimates.csv holds every estimate by its id."
    )
    glossary: list[tuple[Text, Text]] = [
        *((Tag(name), text) for name, text in LABELS.items()),
        ("Confidence", CONFIDENCE),
    ]
    blocks = [Paragraph(how), Fold("What the labels mean", [Facts(glossary)]), Index(figures, files)]
    return Section("trace", "Sources", "Every number traces to the record", blocks)
