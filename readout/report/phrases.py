"""Text that keeps its numbers and labels apart from its words, so that each rendering can show them in its own way."""

import re
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Number:
    text: str
    source: str
    """The file and field that hold it, as `file#/json/pointer`. Empty where the report counted a list."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Tag:
    """A label such as "exploratory", or a status."""

    text: str
    kind: str = "label"

    def __str__(self) -> str:
        return f"[{self.text}]" if self.kind == "label" else self.text


@dataclass(frozen=True)
class Code:
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Phrase:
    parts: tuple["Text", ...]

    def __str__(self) -> str:
        return "".join(map(str, self.parts))

    def __bool__(self) -> bool:
        return any(self.parts)


@dataclass(frozen=True)
class Small:
    """A quieter line under the text before it."""

    text: "Text"

    def __str__(self) -> str:
        return str(self.text)

    def __bool__(self) -> bool:
        return bool(self.text)


Text = str | Number | Tag | Code | Phrase | Small


def say(template: str, *values: Text) -> Phrase:
    """Put a value at each `{}`. The template is always ours: a user's text goes in as a value."""
    first, *rest = template.split("{}")
    return Phrase((first, *(part for pair in zip(values, rest, strict=True) for part in pair)))


def joined(items: Iterable[Text | None], separator: str = " ") -> Phrase:
    """Empty items are left out."""
    return Phrase(tuple(part for item in items if item for part in (separator, item))[1:])


def listed(items: Iterable[Text], most: int = 4) -> Phrase:
    """Such as "a, b and c", or "a, b, c and 17 more"."""
    found = list(items)
    if len(found) > most:
        found[most - 1 :] = [say("{} more", counted(len(found) - most + 1))]
    return joined([joined(found[:-1], ", "), *found[-1:]], " and ")


def counted(count: int, noun: str = "") -> Phrase:
    return joined([Number(f"{count:,}", ""), noun and noun + "s" * (count != 1)])


def capital(text: Text) -> Text:
    """For the start of a sentence. A name such as "iOS" or "v2" keeps its spelling."""
    if isinstance(text, Phrase):
        first, *rest = [part for part in text.parts if part] or [""]
        return Phrase((capital(first), *rest))
    if not isinstance(text, str):
        return text
    word = text.partition(" ")[0]
    return text[0].upper() + text[1:] if word.islower() and not re.search(r"[\d_]", word) else text


def one_line(text: Text) -> str:
    """With no line break, terminal escape or change of writing direction."""
    line = str(text)
    return line if line.isprintable() else "".join(letter if letter.isprintable() else " " for letter in line)
