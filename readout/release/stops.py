"""What stops a release. None of these degrades to a warning, and no message holds a count under the floor."""

import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import takewhile

from readout.data.columns import MISSING_LEVEL
from readout.errors import listed
from readout.release.audience import Audience
from readout.release.request import Request
from readout.release.store import Kept
from readout.stats.floors import under

MOST_SEGMENTS_TO_MERGE = 100


def stops(audience: Audience, request: Request, floor: int, earlier: Mapping[int, Kept]) -> Iterator[str]:
    if not (sizes := audience.sizes):
        left = (
            f"leaves no segment of {floor:,} who have not opted out"
            if audience.suppressed
            else "leaves no one to treat"
        )
        yield f'There is no aggregate to cut segments from: the policy "{audience.rule.policy}" {left}.'
        return
    if any(segment == MISSING_LEVEL for segment, _ in sizes):
        yield (
            "The sizes cannot be counted, since some units have no segment. Fill in their cells, or give them one with "
            f"--merge {shlex.quote(f'NAME={MISSING_LEVEL}')}."
        )
    if small := _small(sizes, {}, floor):
        yield f"Under the privacy floor of {floor:,}: {listed(small)}. {_proposal(sizes, request, floor)}"
    if under(audience.slice, floor):
        yield f"The slice that is held back is under the privacy floor of {floor:,}. Raise --hold-back."
    for number, before in earlier.items():
        # Whoever holds both releases can group the units by where each put them, or left them out.
        if under(audience.roster.smallest_group(before.audience()), floor):
            remedy = f"Release the same segments again, or ones that differ from them by at least {floor:,} units."
            if request.data:
                remedy += " Or leave the units of that release out of the file."
            yield f"Set against release {number}, it would single out a group of fewer than {floor:,} units. {remedy}"


def _small(sizes: Mapping[tuple[str, str], int], renamed: Mapping[str, str], floor: int) -> list[str]:
    joined: dict[tuple[str, str], int] = {}
    for (segment, treatment), size in sizes.items():
        cell = renamed.get(segment, segment), treatment
        joined[cell] = joined.get(cell, 0) + size
    return sorted({segment for (segment, _), size in joined.items() if size < floor})


def _proposal(sizes: Mapping[tuple[str, str], int], request: Request, floor: int) -> str:
    """Join each small segment to the one whose name is most like its own, and else to the smallest."""
    totals = {segment: 0 for segment, _ in sizes}
    for (segment, _), size in sizes.items():
        totals[segment] += size
    if len(totals) > MOST_SEGMENTS_TO_MERGE:
        return f"With over {MOST_SEGMENTS_TO_MERGE} segments, no merge is proposed. Cut by a column with fewer levels."
    groups = {segment: [segment] for segment in totals}
    while small := _small(sizes, {part: name for name, parts in groups.items() for part in parts}, floor):
        parts = groups.pop(small[0])
        if not groups:
            return "No merge would reach it. Release a larger audience."
        partner = min(groups, key=lambda it: (-len(_stem([it, *parts])), sum(totals[part] for part in groups[it])))
        groups[partner] += parts
    merges = {name: list(parts) for name, parts in request.merge.items()}
    for parts in (sorted(parts) for parts in groups.values() if len(parts) > 1):
        levels = [level for part in parts for level in merges.pop(part, [part])]
        name = _stem(parts) or "other"
        while name in merges or (name in totals and name not in parts):
            name += "_merged"
        merges[name] = levels
    options = [f"--merge {shlex.quote(f'{name}={level}')}" for name, levels in merges.items() for level in levels]
    return f"This would pass it:\n    {' '.join(options)}"


def _stem(names: list[str]) -> str:
    """The whole words with which all of these names begin."""
    words = zip(*(re.split(r"([\W_]+)", name.partition("=")[0]) for name in names), strict=False)
    return "".join(same[0] for same in takewhile(lambda it: len(set(it)) == 1, words)).strip(" _-,:")
