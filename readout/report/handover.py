"""A ranking's model card, and the releases of its audience."""

from collections.abc import Iterator

from readout.report import numbers
from readout.report.blocks import Block, Bullets, Facts, Heading, Paragraph, Section, Table
from readout.report.formatting import Formatter
from readout.report.phrases import Code, Small, Tag, Text, capital, counted, joined, listed, say
from readout.results.audience import CHECKS, Card, Release
from readout.results.estimates import Estimate

WITHHELD = "withheld for privacy"
MOST_RELEASES, MOST_SEGMENTS = 10, 50


def _card(fmt: Formatter) -> Card | None:
    card = fmt.shown.card
    return card.certified() if card and fmt.run.contents.certificate else card


def _releases(fmt: Formatter) -> list[Release]:
    return fmt.run.contents.releases[::-1] if fmt.run.state == "complete" else []


def _standing(card: Card) -> Text:
    return say("The {} ranking has {} status, with {} trust", card.ranking, card.status, card.trust)


def _released(fmt: Formatter, it: Release) -> Text:
    size = say("{} {}", fmt.number(it, "units"), fmt.units) if it.units is not None else "an audience"
    segments = counted(len(it.segments), "segment")
    if merged := sum(len(parts) - 1 for parts in it.merged.values()):
        segments = say("{} ({} before merging)", segments, counted(len(it.segments) + merged))
    return say("Release {} holds {} for {}, in {}", fmt.number(it, "number"), size, it.destination, segments)


def summary(fmt: Formatter) -> list[Text]:
    """The card and the latest release, a sentence each."""
    found: list[Text] = []
    if card := _card(fmt):
        failed = say("Checks failed: {}.", listed(it.name for it in card.failed)) if card.failed else ""
        found.append(joined([say("{}, by its model card.", _standing(card)), *map(Tag, card.labels), failed]))
    return found + [say("{}.", _released(fmt, it)) for it in _releases(fmt)[:1]]


def card_section(fmt: Formatter) -> Section | None:
    if not (card := _card(fmt)):
        return None
    facts: list[tuple[Text, Text]] = [
        ("Predicts", card.predicts or "not declared"),
        ("Treatment", fmt.arm(card.arm)),
        ("Method", joined([card.method, card.learner and Code(card.learner)], ", ")),
        ("Approver", card.approver or "none named"),
    ]
    if certificate := fmt.run.contents.certificate:
        sentence = "“{}”, a second randomized flight on release {}: {} {}. Its ledger ends at {}."
        effect, release = certificate.effect, fmt.number(certificate, "release")
        words = (certificate.flight, release, fmt.interval(effect), effect.estimand.unit)
        facts.append(("Certified by", say(sentence, *words, Code(certificate.ledger[:12]))))
    checks: list[tuple[Text, Text]] = [
        (Tag("passed" if it.passed else "failed", "status"), joined([capital(CHECKS[it.name]), Small(it.found)]))
        for it in card.checks
    ]
    blocks = [Facts(facts), Heading("The four audience checks"), Facts(checks, "statuses"), *_evidence(fmt, card)]
    if card.assumptions:
        blocks += [Heading("What it assumes"), Bullets(card.assumptions)]
    return Section("card", "Model card", _standing(card), blocks, list(map(Tag, card.labels)))


def _evidence(fmt: Formatter, card: Card) -> Iterator[Block]:
    rows: list[list[Text]] = []
    for figure in card.evidence:
        unit = Small(figure.estimand.unit) if isinstance(figure, Estimate) else ""
        what = say("Among {}", figure.estimand.population) if isinstance(figure, Estimate) else ""
        rows.append([joined([what, fmt.label(figure), Small(Code(figure.id))]), joined([fmt.with_truth(figure), unit])])
    if it := card.known_truth:
        covered = [fmt.number(it, name) for name in ("covered", "seeds", "fewest_covered")]
        recovered = [fmt.number(it, name, form=numbers.share) for name in ("recovered", "least_recovered")]
        rows.append([say("Intervals that held the {} truth", it.world), say("{} of {} (at least {} needed)", *covered)])
        rows.append(["Share of a perfect ranking’s gain", say("{} (at least {} needed)", *recovered)])
    if rows:
        yield Table("Evidence for acceptance", ["Figure", "Found"], rows)


def release_section(fmt: Formatter) -> Section | None:
    if not (releases := _releases(fmt)):
        return None
    blocks = [block for it in releases[:MOST_RELEASES] for block in _release(fmt, it)]
    return Section("release", "Release", _released(fmt, releases[0]), blocks)


def _release(fmt: Formatter, it: Release) -> Iterator[Block]:
    rows: list[list[Text]] = [
        [
            joined(
                [part.name, Small(say("merges {}", listed(it.merged[part.name]))) if part.name in it.merged else ""]
            ),
            fmt.arm(part.treatment),
            WITHHELD if part.size is None else fmt.number(part, "size"),
        ]
        for part in it.segments[:MOST_SEGMENTS]
    ]
    title = joined([say("Release {}, for {}", fmt.number(it, "number"), it.destination), *map(Tag, it.labels)])
    yield Table(title, ["Segment", "Treatment", capital(fmt.units)], rows)
    counts = {"held_back": "Held back as a fresh control: {}.", "suppressed": "Suppressed: {}."}
    notes = [
        say("{} more segments are in the record.", counted(len(it.segments) - MOST_SEGMENTS))
        if it.segments[MOST_SEGMENTS:]
        else "",
        say("It holds {}.", it.aggregate),
        say("No segment is under the floor of {}.", fmt.number(it, "floor")),
        *(say(text, fmt.number(it, name)) for name, text in counts.items() if getattr(it, name)),
        it.approver and say("Approved by {}.", it.approver),
    ]
    yield Paragraph(joined(notes), "note")
