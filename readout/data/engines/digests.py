"""A digest of a column that needs no sort: the sum, over its rows, of a hash of each row's key and value.

It shows any change that was not built to fool it. One that was still has to leave every recomputed result as it is.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout.stats.moments import Array

NO_VALUE = np.uint64(0x7FF8_0000_0000_0001)  # a NaN, which no cell can hold


def mixed(words: Array) -> Array:
    """SplitMix64's finalizer, in place: each bit of a word affects every bit of the result."""
    words += np.uint64(0x9E37_79B9_7F4A_7C15)
    for shift, factor in ((30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


def _words(values: pa.Array) -> Array:
    """64 bits for each value."""
    if pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
        coded = pc.dictionary_encode(values)
        texts = coded.dictionary.cast(pa.large_binary()).to_pylist()
        hashes = np.frombuffer(b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts]), "<u8")
        return np.take(np.append(hashes, NO_VALUE), np.asarray(coded.indices.fill_null(len(texts))))
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("us"))
    return np.asarray(values.view(pa.uint64()).fill_null(int(NO_VALUE)).to_numpy())


class Digest:
    def __init__(self) -> None:
        self._total = 0

    def add(self, mixed_keys: Array, values: pa.Array) -> None:
        self._total += int(mixed(mixed_keys ^ _words(values)).sum())

    def __str__(self) -> str:
        return f"{self._total % 2**64:016x}"
