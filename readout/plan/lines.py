"""The line of a TOML file on which a key stands. tomllib keeps no positions."""

import re
import tomllib
from bisect import bisect_right
from collections import Counter

from readout.plan.base import Place

KEY = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
DOTTED = rf"{KEY}(?:\s*\.\s*{KEY})*"
STATEMENT = re.compile(rf"\s*(?:(?P<brackets>\[\[?)\s*(?P<table>{DOTTED})\s*\]\]?\s*(?:#.*)?$|(?P<key>{DOTTED})\s*=)")


def _parts(dotted: str) -> Place:
    try:
        node = tomllib.loads(f"{dotted} = 0")
    except tomllib.TOMLDecodeError:  # a line of prose inside a long string
        return (dotted,)
    parts = []
    while isinstance(node, dict):
        key, node = next(iter(node.items()))
        parts.append(key)
    return tuple(parts)


class Lines:
    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._starts: dict[Place, int] = {}
        table: Place = ()
        repeats: Counter[Place] = Counter()
        for number, line in enumerate(self._lines, 1):
            if not (statement := STATEMENT.match(line)):
                continue
            if statement["table"]:
                *outer, last = _parts(statement["table"])
                table = ()
                for key in outer:  # a table under [[exclusions]] belongs to the latest one
                    table = (*table, key)
                    table += (repeats[table] - 1,) if table in repeats else ()
                table = (*table, last)
                if statement["brackets"] == "[[":
                    repeats[table] += 1
                    table = (*table, repeats[table] - 1)
            place = table + (_parts(statement["key"]) if statement["key"] else ())
            for depth in range(1, len(place) + 1):
                self._starts.setdefault(place[:depth], number)
        self._in_order = [*self._starts.values(), len(self._lines) + 1]

    def of(self, place: Place) -> int:
        """The line of the place, or of the nearest table or key around it."""
        known = next((place[:depth] for depth in range(len(place), 0, -1) if place[:depth] in self._starts), None)
        if known is None:
            return 1
        start = self._starts[known]
        end = self._in_order[bisect_right(self._in_order, start)]
        inner = re.compile(rf"\b{re.escape(str(place[-1]))}\"?\s*=")
        return next((line for line in range(start, end) if inner.search(self._lines[line - 1])), start)
