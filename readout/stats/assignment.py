"""Complete randomization within blocks, by SHA-256 and whole numbers alone, so that every machine draws alike."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from hashlib import sha256
from itertools import accumulate, pairwise
from math import lcm


def complete_randomization(
    blocks: dict[str, str], weights: Callable[[str], tuple[float, ...]], seed: str, batch: int
) -> dict[str, int]:
    """Each id's arm, as a position in its block's weights. `blocks` has each id's block.

    A block's ids are ranked by their hashes and cut into arms, so one id more or less moves few of the others.
    """
    members = defaultdict(list)
    for name, block in blocks.items():
        members[block].append(name)
    arms: dict[str, int] = {}
    for block, names in members.items():
        names.sort(key=lambda name: sha256(f"{seed}\0rank\0{name}".encode()).digest())
        start = int.from_bytes(sha256(f"{seed}\0start\0{batch}\0{block}".encode()).digest())
        for arm, (first, last) in enumerate(pairwise(cuts(len(names), _whole(weights(block)), start))):
            arms |= dict.fromkeys(names[first:last], arm)
    return arms


def cuts(size: int, weights: Sequence[int], start: int) -> list[int]:
    """The ranks at which the arms begin and end, by systematic sampling (Madow 1949).

    Each arm gets its share of `size`, rounded up or down; and over a uniform `start`, exactly that share on average.
    """
    total = sum(weights)
    return [(size * reached + start % total) // total for reached in accumulate(weights, initial=0)]


@cache
def _whole(weights: tuple[float, ...]) -> list[int]:
    """In the same ratios as the decimals that the plan spells."""
    exact = [Fraction(str(it)) for it in weights]
    scale = lcm(*(it.denominator for it in exact))
    return [int(it * scale) for it in exact]
