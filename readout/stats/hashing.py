"""A seeded hash of integer keys, in plain 64-bit arithmetic so that NumPy and every engine agree on it."""

import hashlib
from typing import Any

PRIME = 2**31 - 1


def seeded_hash(key: Any, seed: int, purpose: str) -> Any:
    """Scatter non-negative keys (an int64 array or an engine's expression) over 0 to PRIME - 1.

    Each `purpose` is an independent stream, so that the split says nothing about the tie-breaks.
    """
    digest = hashlib.sha256(f"{seed}:{purpose}".encode()).digest()
    a, b, c, d, e = (int.from_bytes(digest[at : at + 4]) % (PRIME - 1) + 1 for at in range(0, 20, 4))
    x = (key % PRIME * a + key % (PRIME - 18) + b) % PRIME
    # A random polynomial of degree four: the hashes of any four keys are as good as independent.
    return (((x * (x + c) + d) % PRIME * x + e) % PRIME * x + a) % PRIME
