"""Where in the record each value lies."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from readout.record.layout import CERTIFICATE, RELEASE, file_of
from readout.record.ledger import LEDGER
from readout.record.lock import LOCK
from readout.record.manifest import MANIFEST
from readout.report.phrases import Number
from readout.report.run import Run
from readout.results.estimates import SCALARS, Curve, Estimand, Figure

# A rehearsal is in no file.
SIMULATED = "rehearsal"
DERIVED = "derived: "


@dataclass(frozen=True)
class Place:
    source: str
    """`file#/json/pointer`. A ledger is read as a list of its lines."""
    hypothesis: str | None = None


def step(key: object) -> str:
    return "/" + str(key).replace("~", "~0").replace("/", "~1")


def _files(run: Run) -> Iterator[tuple[str, object]]:
    contents = run.contents
    yield f"{LOCK}#/plan", contents.plan
    yield f"{MANIFEST}#", contents.manifest
    yield f"{LEDGER}#", contents.entries
    yield f"{SIMULATED}#", run.rehearsal
    yield f"{file_of('gates')}#", run.gates
    yield from ((f"{file_of(stage)}#", section) for stage, section in contents.sections)
    # An amendment moves a release's file under earlier/.
    written = [name for entry in contents.entries for name, digest in entry.files.items() if digest]
    releases = {f"{RELEASE}{it.number}.json": it for it in contents.releases}
    for own, value in (*releases.items(), (CERTIFICATE, contents.certificate)):
        yield next((name for name in reversed(written) if name.endswith(own)), own) + "#", value
    for earlier in contents.earlier:
        yield f"{earlier.folder}{LOCK}#/plan", earlier.plan
        yield from ((f"{earlier.folder}{file_of(stage)}#", section) for stage, section in earlier.sections)


class Sources:
    """Without a run it knows no place, which spares a rendering that shows no sources the walk over the record."""

    def __init__(self, run: Run | None = None) -> None:
        self._places: dict[int, Place] = {}
        self.cited: dict[str, tuple[Figure | Curve, Place]] = {}
        """The figures that the report has quoted so far, by their source."""
        self.quoted: dict[str, dict[str, None]] = {}
        """Every number that it has quoted, as "field = text", by its holder's source."""
        for source, value in _files(run) if run else ():
            self._walk(value, source, None)

    def _walk(self, value: object, source: str, hypothesis: str | None) -> None:
        if isinstance(value, BaseModel):
            hypothesis = vars(value).get("hypothesis", hypothesis)
            self._places.setdefault(id(value), Place(source, hypothesis))
            value = vars(value)
        items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for key, item in items:
            if not isinstance(item, SCALARS) and not isinstance(item, Estimand):
                self._walk(item, source + step(key), hypothesis)

    def of(self, holder: BaseModel) -> str:
        if not self._places:
            return ""
        place = self._places[id(holder)]
        if isinstance(holder, Figure | Curve):
            self.cited[place.source] = holder, place
        return place.source

    def quote(self, text: str, holder: str, path: str = "") -> Number:
        self.quoted.setdefault(holder, {})[f"{path[1:]} = {text}" if path else text] = None
        return Number(text, holder + path)
