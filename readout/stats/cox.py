"""Cox's (1972) hazard ratio of two arms and the log-rank test (Mantel 1966), stratified, from counts by time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from readout.stats.fits import Studentized
from readout.stats.moments import Array, divide, sum_by

MOST_STEPS = 60
TREATED = np.array([1.0, 0.0])


@dataclass(frozen=True)
class Cox:
    """A row is the units that share a block, a time, an outcome and any cluster. Rows may come in any order."""

    n: Array
    """By (..., row, arm), with the treatment first."""
    block: Array
    time: Array
    event: Array
    cluster: Array | None = None
    """Like blocks, numbered from zero."""
    exact_ties: bool = True
    """Whether tied events take Efron's (1977) steps, or all take the middle one (Hertz-Picciotto and Rockhill 1997)."""

    @cached_property
    def _slot(self) -> Array:
        """Each row's place among the blocks' distinct times."""
        rank = np.unique(self.time, return_inverse=True)[1]
        return np.asarray(np.unique(self.block * (rank.max() + 1) + rank, return_inverse=True)[1])

    @cached_property
    def _ends(self) -> tuple[Array, Array]:
        """For each slot, the first and the last of its block."""
        blocks = np.zeros(self._slot.max() + 1, int)
        blocks[self._slot] = self.block
        return np.searchsorted(blocks, blocks), np.searchsorted(blocks, blocks, side="right") - 1

    @cached_property
    def _events(self) -> Array:
        return sum_by(self._slot, self.n * self.event[:, None], -2)

    @cached_property
    def _at_risk(self) -> Array:
        leaving = sum_by(self._slot, self.n, -2)
        left = leaving.cumsum(-2)
        return np.asarray(left.take(self._ends[1], -2) - left + leaving)

    @cached_property
    def _steps(self) -> tuple[Array, Array, Array, Array]:
        """For each of Efron's steps: its slot, the events it stands for, the share of ties gone, and the risk set."""
        tied = self._events.sum(-1)
        most = tied.reshape(-1, tied.shape[-1]).max(0).astype(int)
        counts = most if self.exact_ties else np.minimum(most, 1)
        slot = np.repeat(np.arange(len(counts)), counts)
        order, tied = np.arange(len(slot)) - (counts.cumsum() - counts)[slot], tied.take(slot, -1)
        weight, before = (order < tied, order) if self.exact_ties else (tied, (tied - 1) / 2)
        gone = np.clip(before / np.maximum(tied, 1), 0, 1)
        return slot, weight, gone, self._at_risk.take(slot, -2) - gone[..., None] * self._events.take(slot, -2)

    def _chances(self, log_ratio: Array) -> tuple[Array, Array]:
        """By (..., step), the chance that its event is the treatment's; and the sum of the hazards at risk."""
        risk = self._steps[3]
        treated = risk[..., 0] * np.exp(log_ratio)[..., None]
        total = np.maximum(treated + risk[..., 1], 1e-300)
        return treated / total, total

    def _score(self, log_ratio: Array) -> tuple[Array, Array]:
        """The partial likelihood's slope, and its information."""
        weight, (chance, _) = self._steps[1], self._chances(log_ratio)
        return self._events[..., 0].sum(-1) - (weight * chance).sum(-1), (weight * chance * (1 - chance)).sum(-1)

    def log_hazard_ratio(self) -> Studentized:
        """With Wald's limits. It is NaN where no finite ratio is the likeliest, as when an arm has no event."""
        _, weight, _, risk = self._steps
        events, (possible, certain) = self._events[..., 0].sum(-1), (risk[..., 0] > 0, risk[..., 1] <= 0)
        finite = (events > (weight * certain).sum(-1)) & (events < (weight * possible).sum(-1))
        found = np.zeros(finite.shape)
        for _ in range(MOST_STEPS):
            step = np.where(finite, np.clip(divide(*self._score(found)), -1, 1), 0)
            found = found + step
            if not (np.abs(step) > 1e-7).any():
                break
        information = self._score(found)[1]
        variance, df = (information, np.full_like(found, np.inf)) if self.cluster is None else self._robust(found)
        flat = np.zeros_like(found)
        return Studentized(np.where(finite, found, np.nan), divide(np.sqrt(variance), information), df, flat, flat)

    def log_rank(self) -> Studentized:
        """The treatment's observed less expected events. With clusters it is the robust score test."""
        flat = np.zeros(self.n.shape[:-2])
        if self.cluster is not None:
            variance, df = self._robust(flat)
            return Studentized(self._score(flat)[0], np.sqrt(variance), df, flat, flat)
        events, at_risk = self._events.sum(-1), np.maximum(self._at_risk.sum(-1), 1)
        share = self._at_risk[..., 0] / at_risk
        variance = (events * share * (1 - share) * (at_risk - events) / np.maximum(at_risk - 1, 1)).sum(-1)
        excess = (self._events[..., 0] - events * share).sum(-1)
        return Studentized(excess, np.sqrt(variance), np.full_like(flat, np.inf), flat, flat)

    def _by_slot(self, values: Array) -> Array:
        """From (..., step, arm) to (..., slot, arm)."""
        found = np.zeros_like(self._events, dtype=float)
        found[..., np.unique(self._steps[0]), :] = sum_by(self._steps[0], values, -2)
        return found

    def _over_follow_up(self, values: Array) -> Array:
        """By (..., row), the sum over its units of values by (..., step, arm), for the steps they were at risk in."""
        each, missed = self._by_slot(values), self._by_slot(values * self._steps[2][..., None])
        so_far = each.cumsum(-2)
        so_far = so_far - (so_far - each).take(self._ends[0], -2)
        by_row = so_far.take(self._slot, -2) - self.event[:, None] * missed.take(self._slot, -2)
        return np.asarray((self.n * by_row).sum(-1))

    def _robust(self, log_ratio: Array) -> tuple[Array, Array]:
        """The score's variance by cluster (Lin and Wei 1989), and its Satterthwaite degrees of freedom.

        As in CR2, each cluster's squared score is enlarged for its leverage (Kauermann and Carroll 2001), which is
        taken from the Poisson model with an intercept for each block.
        """
        assert self.cluster is not None
        weight, (chance, total) = self._steps[1][..., None], self._chances(log_ratio)
        gap = TREATED - chance[..., None]
        hazard = weight * np.exp(log_ratio[..., None, None] * TREATED) / total[..., None] * (self._steps[3] > 0)
        own_gap = self._by_slot(weight * gap) / np.maximum(self._events.sum(-1, keepdims=True), 1)
        observed = self.event * (self.n * own_gap.take(self._slot, -2)).sum(-1)

        keys, cell = np.unique(self.cluster * (self.block.max() + 1) + self.block, return_inverse=True)
        cluster, block = np.divmod(keys, self.block.max() + 1)
        expected, leaning, information = (
            sum_by(cell, self._over_follow_up(it), -1) for it in (hazard, hazard * gap, hazard * gap * gap)
        )
        of_block = sum_by(block, expected, -1).take(np.unique(block, return_inverse=True)[1], -1)
        scores = sum_by(cluster, sum_by(cell, observed, -1) - leaning, -1)
        absorbed, own = (sum_by(cluster, it, -1) for it in (divide(leaning * leaning, of_block + 1e-300), information))
        share = divide(own, own.sum(-1, keepdims=True))
        room = 1 - share - np.nan_to_num(divide(absorbed, own))
        room = np.where(room > 1e-9, room, np.nan)
        scores = scores - share * scores.sum(-1, keepdims=True)
        return (scores * scores / room).sum(-1), np.maximum(divide(1, (share * share / room).sum(-1)), 1)
