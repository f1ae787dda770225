"""A digest of a column that needs no sort: the sum, over its rows, of a hash of each row's key and value.

For text that hash is a product, of the key's and the text's, so that each distinct text is hashed only once.

It shows any change that was not built to fool it. One that was still has to leave every recomputed result as it is.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from readout.stats.moments import Array

NO_VALUE = np.uint64(0x7FF8_0000_0000_0001)  # a NaN, which no cell can hold


def _mixed(words: Array) -> Array:
    """SplitMix64's finalizer, in place: each bit of a word affects every bit of the result."""
    words += np.uint64(0x9E37_79B9_7F4A_7C15)
    for shift, factor in ((30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words


def of_numbers(batch: pa.RecordBatch) -> list[int]:
    """The sum for each column but the first, which holds the keys. Times count as numbers."""
    keys, *columns = (it.cast(pa.timestamp("us")) if pa.types.is_timestamp(it.type) else it for it in batch.columns)
    mixed_keys = _mixed(_bits(keys).copy())
    return [int(_mixed(mixed_keys ^ _bits(it)).sum()) for it in columns]


def of_texts(batch: pa.RecordBatch) -> list[int]:
    """The sum for each column but the first, which holds the summed hashes of the keys that have those texts."""
    weights, *columns = batch.columns
    return [int((_bits(weights) * _hashes(it)).sum()) for it in columns]


def _bits(values: pa.Array) -> Array:
    return np.asarray(values.view(pa.uint64()).fill_null(int(NO_VALUE)).to_numpy())


def _hashes(values: pa.Array) -> Array:
    coded = pc.dictionary_encode(values)
    texts = coded.dictionary.cast(pa.large_binary()).to_pylist()
    hashes = np.frombuffer(b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in texts]), "<u8")
    return np.take(np.append(hashes, NO_VALUE), np.asarray(coded.indices.fill_null(len(texts))))
