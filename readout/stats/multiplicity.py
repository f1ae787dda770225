"""Adjusted p-values of a family, along the last axis. An undefined p-value stays undefined and keeps its place."""

from collections.abc import Callable

import numpy as np

from readout.stats.moments import Array


def _in_rank_order(p: Array, adjust: Callable[[Array, Array], Array]) -> Array:
    filled = np.nan_to_num(p, nan=1.0)
    order = np.argsort(filled, axis=-1, kind="stable")
    adjusted = np.empty_like(filled)
    ranked = adjust(np.take_along_axis(filled, order, -1), np.arange(1, p.shape[-1] + 1))
    np.put_along_axis(adjusted, order, np.minimum(ranked, 1), -1)
    return np.where(np.isnan(p), np.nan, adjusted)


def holm(p: Array) -> Array:
    return _in_rank_order(p, lambda ranked, rank: np.maximum.accumulate(ranked * rank[::-1], axis=-1))


def benjamini_hochberg(p: Array) -> Array:
    def step_up(ranked: Array, rank: Array) -> Array:
        return np.minimum.accumulate((ranked * len(rank) / rank)[..., ::-1], axis=-1)[..., ::-1]

    return _in_rank_order(p, step_up)


CORRECTIONS = {"holm": holm, "benjamini-hochberg": benjamini_hochberg}
