"""The sections under which a study's commitments are shown."""

import re
from pathlib import Path

from readout.plan.locked_files import headings, own_test_files
from readout.results.audit import HEADINGS

TEST_FILE = re.compile(r"(?:test_)?(?:(\d+)_)?(.*?)(?:_test)?\.py")


def section_of(file_name: str) -> str:
    """test_05_gates.py is in the section "gates", with the standard commitments of that name."""
    return _parts(file_name)[1]


def _parts(file_name: str) -> tuple[int | None, str]:
    match = TEST_FILE.fullmatch(file_name)
    return (int(match[1]) if match[1] else None, match[2]) if match else (None, file_name)


def outline(folder: Path) -> dict[str, str]:
    """Each section's heading, in reading order. A numbered test file takes plan.md's heading of that number."""
    prose, found = headings(folder), {"plan": HEADINGS["plan"]}
    standard = list(HEADINGS)
    own = [_parts(file.name) for file in own_test_files(folder)]
    for number, section in own:
        if number is not None:
            earlier = standard[: standard.index(section)] if section in standard else []
            found |= {name: HEADINGS[name] for name in earlier if name not in found}
            found[section] = f"{number}. {prose[number]}" if number in prose else HEADINGS.get(section, _title(section))
    found |= {name: heading for name, heading in HEADINGS.items() if name not in found}
    return found | {section: _title(section) for _, section in own if section not in found}


def _title(section: str) -> str:
    return section.replace("_", " ").capitalize()


def sentence_of(test_name: str, docstring: str | None = None) -> str:
    """test_an_smd_above_0_1_is_flagged reads "an smd above 0.1 is flagged".

    A docstring may put in the capitals and apostrophes that a name cannot hold, but change no word.
    """
    name, bracket, case = test_name.rpartition("::")[2].partition("[")
    words = re.sub(r"(?<![a-z\d])(\d+)((?:_000)+)(?![a-z\d])", lambda it: it[1] + it[2].replace("_", ","), name)
    words = re.sub(r"(?<![a-z\d])(\d+)_(\d+)(?![a-z\d])", r"\1.\2", words)
    words, spelled = words.removeprefix("test").replace("_", " ").strip(), (docstring or "").strip().removesuffix(".")
    words = spelled if re.sub("['’]", "", spelled.lower()) == words.lower() else words
    return words + (f" [{case}" if bracket else "")
