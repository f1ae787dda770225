"""A ranking's model card, and the releases of its audience."""

from collections.abc import Iterator

from readout.report import numbers
from readout.report.blocks import Block, Bullets, Facts, Heading, Paragraph, Section, Table
from readout.report.phrases import Code, Small, Tag, Text, capital, counted, joined, listed, say
from readout.report.voice import Voice
from readout.results.audience import CHECKS, Card, Release
from readout.results.estimates import Estimate

WITHHELD = "withheld for privacy"
MOST_RELEASES, MOST_SEGMENTS = 10, 50


def _card(voice: Voice) -> Card | None:
    card = voice.shown.card
    return card.certified() if card and voice.run.contents.certificate else card


def _releases(voice: Voice) -> list[Release]:
    return voice.run.contents.releases[::-1] if voice.run.state == "complete" else []


def _standing(card: Card) -> Text:
    return say("The {} ranking has {} status, with {} trust", card.ranking, card.status, card.trust)


def _released(voice: Voice, it: Release) -> Text:
    size = say("{} {}", voice.number(it, "units"), voice.units) if it.units is not None else "an audience"
    segments = counted(len(it.segments), "segment")
    return say("Release {} holds {} for {}, in {}", voice.number(it, "number"), size, it.destination, segments)


def summary(voice: Voice) -> list[Text]:
    """The card and the latest release, a sentence each."""
    found: list[Text] = []
    if card := _card(voice):
        failed = say("Checks failed: {}.", listed(it.name for it in card.failed)) if card.failed else ""
        found.append(joined([say("{}, by its model card.", _standing(card)), *map(Tag, card.labels), failed]))
    return found + [say("{}.", _released(voice, it)) for it in _releases(voice)[:1]]


def card_section(voice: Voice) -> Section | None:
    if not (card := _card(voice)):
        return None
    facts: list[tuple[Text, Text]] = [
        ("Predicts", card.predicts or "not declared"),
        ("Treatment", voice.arm(card.arm)),
        ("Method", joined([card.method, card.learner and Code(card.learner)], ", ")),
        ("Approver", card.approver or "none named"),
    ]
    if certificate := voice.run.contents.certificate:
        sentence = "“{}”, a second randomized flight on release {}: {} {}. Its ledger ends at {}."
        effect, release = certificate.effect, voice.number(certificate, "release")
        words = (certificate.flight, release, voice.interval(effect), effect.estimand.unit)
        facts.append(("Certified by", say(sentence, *words, Code(certificate.ledger[:12]))))
    checks: list[tuple[Text, Text]] = [
        (Tag("passed" if it.passed else "failed", "status"), joined([capital(CHECKS[it.name]), Small(it.found)]))
        for it in card.checks
    ]
    blocks = [Facts(facts), Heading("The four audience checks"), Facts(checks, "statuses"), *_evidence(voice, card)]
    if card.assumptions:
        blocks += [Heading("What it assumes"), Bullets(card.assumptions)]
    return Section("card", "Model card", _standing(card), blocks, list(map(Tag, card.labels)))


def _evidence(voice: Voice, card: Card) -> Iterator[Block]:
    rows: list[list[Text]] = []
    for figure in card.evidence:
        unit = Small(figure.estimand.unit) if isinstance(figure, Estimate) else ""
        rows.append([joined([Code(figure.id), voice.label(figure)]), joined([voice.with_truth(figure), unit])])
    if it := card.known_truth:
        covered = [voice.number(it, name) for name in ("covered", "seeds", "fewest_covered")]
        recovered = [voice.number(it, name, form=numbers.share) for name in ("recovered", "least_recovered")]
        rows.append([say("Intervals that held the {} truth", it.world), say("{} of {} (at least {} needed)", *covered)])
        rows.append(["Share of a perfect ranking’s gain", say("{} (at least {} needed)", *recovered)])
    if rows:
        yield Table("Evidence for acceptance", ["Figure", "Found"], rows)


def release_section(voice: Voice) -> Section | None:
    if not (releases := _releases(voice)):
        return None
    blocks = [block for it in releases[:MOST_RELEASES] for block in _release(voice, it)]
    return Section("release", "Release", _released(voice, releases[0]), blocks)


def _release(voice: Voice, it: Release) -> Iterator[Block]:
    rows: list[list[Text]] = [
        [
            joined(
                [part.name, Small(say("merges {}", listed(it.merged[part.name]))) if part.name in it.merged else ""]
            ),
            voice.arm(part.treatment),
            WITHHELD if part.size is None else voice.number(part, "size"),
        ]
        for part in it.segments[:MOST_SEGMENTS]
    ]
    title = joined([say("Release {}, for {}", voice.number(it, "number"), it.destination), *map(Tag, it.labels)])
    yield Table(title, ["Segment", "Treatment", capital(voice.units)], rows)
    counts = {"held_back": "Held back as a fresh control: {}.", "suppressed": "Suppressed: {}."}
    notes = [
        say("{} more segments are in the record.", counted(len(it.segments) - MOST_SEGMENTS))
        if it.segments[MOST_SEGMENTS:]
        else "",
        say("Policy {}: {}.", it.policy, it.aggregate),
        say("No segment is under the floor of {}.", voice.number(it, "floor")),
        *(say(text, voice.number(it, name)) for name, text in counts.items() if getattr(it, name)),
        it.approver and say("Approved by {}.", it.approver),
    ]
    yield Paragraph(joined(notes), "note")
