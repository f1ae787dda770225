"""The one regression under every adjusted estimate: least squares on sums of cross-products, with blocks absorbed.

Lin's (2013) model has a slope for each arm, and the additive one (ANCOVA) has common slopes. Intercepts never become
columns: each row is centred on its group, which is one arm of one block. In the additive model, or where some block has
a single unit or cluster of an arm, the group is the whole block and the arms share one treatment effect.

Shapes: the moments' variables are m outcomes and then p covariates. The model's q terms are an indicator for each arm
but the last, and then the covariates, once or once for each arm.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from readout.stats.designs import Design
from readout.stats.moments import Array, Moments, divide
from readout.stats.statistics import Standardization
from readout.stats.whitening import gram_schmidt, product, solved, transposed, whitener

# A term's variation within groups is rounding noise if it is under this share of its sum of squares.
NOISE = 1e-13
# Past this `between_cluster_leverage`, CR2's 95% interval misses 7% of the time or more, and soon far more.
MOST_BETWEEN_CLUSTERS = 1 / 3


@dataclass(frozen=True)
class Regression:
    design: Design
    cells: Moments
    """By (..., cell, arm)."""
    outcomes: int
    common_slopes: bool = False
    additive: bool = False
    """Whether all blocks share one effect."""
    moderated: bool = False
    """Whether the first covariate has a slope for each arm, and those slopes are compared in place of the means."""

    @property
    def arms(self) -> int:
        return len(self.design.contrast)

    @cached_property
    def blocks(self) -> Moments:
        return self.design.blocks(self.cells)

    @cached_property
    def weights(self) -> Array:
        return np.nan_to_num(self.design.block_weights(self.cells))

    @cached_property
    def mean_weights(self) -> Array:
        """By (..., block, arm), the signed weight of each block's mean in what is compared."""
        return np.asarray(np.nan_to_num(self.design.contrast_weights(self.cells)) * (not self.moderated))

    @cached_property
    def shared_effect(self) -> Array:
        """By (...), whether the groups are whole blocks."""
        return np.asarray(self.design.singletons(self.cells).any(-1) | self.additive)

    @cached_property
    def has_variance(self) -> Array:
        """A lone unit or cluster in the only block has nothing to be compared with."""
        used = (self.weights > 0).sum(-1)
        return np.asarray((used > 1) | ((used == 1) & ~self.design.singletons(self.cells).any(-1)))

    @property
    def overfitted(self) -> Array:
        """By (...), whether there are too few clusters for these covariates."""
        return self.between_cluster_leverage > MOST_BETWEEN_CLUSTERS + 1e-9

    @property
    def exhausted(self) -> Array:
        """By (...), whether the slopes take over half of the degrees of freedom, or too many of those between clusters.

        HC2 then fails (Cattaneo, Jansson and Newey 2018), and many units have no weight. No outcome enters this.
        """
        n = self.blocks.n
        without_slopes = (n - n / self.group_sizes).sum((-1, -2)) - self.shared_effect * (self.arms - 1)
        spent = (self.residual_df < 1).any(-1) | (self.residual_df.sum(-1) < without_slopes / 2)
        return np.asarray(self.overfitted | spent)

    @property
    def _own_slopes(self) -> int:
        """How many covariates have a slope for each arm."""
        return int(self.moderated) if self.common_slopes else len(self.cells.origin) - self.outcomes

    @property
    def terms(self) -> int:
        return (self.arms - 1) * (1 + self._own_slopes) + len(self.cells.origin) - self.outcomes

    @cached_property
    def _placement(self) -> Array:
        """By (arm, q + m, variable): where each variable stands among the terms, which the outcomes follow."""
        m, p, own = self.outcomes, len(self.cells.origin) - self.outcomes, self._own_slopes
        found = np.zeros((self.arms, self.terms + m, m + p))
        for arm in range(self.arms):
            first = self.arms - 1 + arm * own
            found[arm, first : first + own, m : m + own] = np.eye(own)
        found[:, self.terms - p + own : self.terms, m + own :] = np.eye(p - own)
        found[:, self.terms :, :m] = np.eye(m)
        return found

    def _placed(self, offsets: Array) -> Array:
        """Means by (..., cell, arm, variable), as the means of the terms and the outcomes."""
        found: Array = np.stack([offsets[..., arm, :] @ self._placement[arm].T for arm in range(self.arms)], -2)
        for arm in range(self.arms - 1):
            found[..., arm, arm] = self.shared_effect[..., None]
        return found

    @cached_property
    def group_sizes(self) -> Array:
        """By (..., block, arm), the units in that arm's group."""
        n = self.blocks.n
        return np.maximum(np.where(self.shared_effect[..., None, None], n.sum(-1, keepdims=True), n), 1)

    @cached_property
    def _group_means(self) -> Array:
        means, n = self._placed(self.blocks.offset), self.blocks.n[..., None]
        whole = (n * means).sum(-2, keepdims=True) / self.group_sizes[..., None]
        return np.where(self.shared_effect[..., None, None, None], whole, means)

    @cached_property
    def _scatter(self) -> Array:
        """By (..., arm, q + m, q + m), the sums of squares and products about the groups' means."""
        n, means = self.blocks.n, self._placed(self.blocks.offset)
        gaps = means - self._group_means
        found = self._placement @ self.blocks.scatter.sum(-4) @ transposed(self._placement)
        found += np.einsum("...bai,...baj->...aij", n[..., None] * gaps, gaps)
        squares = np.diagonal(found.sum(-3), axis1=-2, axis2=-1)
        varies = squares > NOISE * (n[..., None] * means * means).sum((-3, -2))
        # A constant covariate, times the treatment, would pass for the treatment and leave a null direction of noise.
        whole = self.blocks.pooled(-1).pooled(-1)
        spreads = np.diagonal(whole.scatter, axis1=-2, axis2=-1)
        constant = spreads <= NOISE * whole.n[..., None] * whole.offset**2
        varies &= ~(constant[..., None, :] & self._placement.any(0)).any(-1)
        varies[..., self.terms :] = True
        return np.asarray(found * varies[..., None, :, None] * varies[..., None, None, :])

    @cached_property
    def _centre(self) -> Array:
        """By (..., 1, p), the covariate means at which all arms are read: those of the blocks' units together."""
        pooled = self.blocks.pooled(-1).offset[..., self.outcomes :]
        return np.asarray((self.weights[..., None] * pooled).sum(-2, keepdims=True))

    @cached_property
    def _solution(self) -> tuple[Array, Array, Array]:
        """The whitener (q, q), the coefficients (q, m), and what each arm's adjusted mean takes of them (q, arm)."""
        q, m, scatter = self.terms, self.outcomes, self._scatter.sum(-3)
        whitening, null = gram_schmidt(scatter[..., :q, :q])
        coefficients = solved(whitening, scatter[..., :q, q:])
        indicators = self.arms - 1
        if self.moderated:
            loadings = self._placement[:, :q, m].T
            # An arm in which the moderator never varies has no slope.
            lost = (null[..., : indicators + self.arms, :] * (loadings * self.design.contrast).sum(-1)).sum(-1)
            identified = (np.abs(lost) < 1e-6).all(-1)[..., None, None]
            return whitening, np.where(identified, coefficients, np.nan), loadings
        gaps = self._centre - np.nan_to_num(self.design.arm_offsets(self.cells))[..., m:]
        loadings = np.einsum("aqp,...ap->...qa", self._placement[:, :q, m:], gaps)
        if not self.common_slopes and null[..., indicators:, :].any():
            # An arm that lacks a level cannot say what the level does, so it takes that from the arms together.
            common = np.column_stack([np.eye(q)[:, :indicators], self._placement[:, :q, m:].sum(0)])
            together = whitener(common.T @ scatter[..., :q, :q] @ common)
            shared = common @ solved(together, common.T @ scatter[..., :q, q:])
            spreads = self.blocks.pooled(-1).pooled(-1).squares[..., m:]
            spreads = (spreads @ common[:, indicators:].T)[..., None]
            null = product(whitener(product(null, spreads * transposed(null))), null)
            coefficients = coefficients + solved(null, spreads * (shared - coefficients))
            loadings = loadings - spreads * solved(null, loadings)
        return whitening, coefficients, loadings

    @property
    def standardization(self) -> Standardization:
        """What turns each arm's means into its adjusted means."""
        q, m = self.terms, self.outcomes
        slopes = np.einsum("aqp,...qm->...amp", self._placement[:, :q, m:], self._solution[1])
        n = self.blocks.n.sum(-2)
        shares = divide(n, n.sum(-1, keepdims=True))
        pooled = (shares[..., None] * self.design.arm_offsets(self.cells)[..., m:]).sum(-2, keepdims=True)
        return Standardization(slopes, shares, self._centre - pooled)

    @property
    def compared(self) -> Array:
        """By (..., arm, m), the adjusted means less their origins; or the slopes on the moderator."""
        if self.moderated:
            return self.standardization.slopes[..., 0]
        return self.standardization.means(self.design.arm_offsets(self.cells))

    @cached_property
    def _rotation(self) -> Array:
        """(..., q + m, q + m). It turns a row's centred terms and outcomes into whitened terms and residuals."""
        (whitening, coefficients, _), q = self._solution, self.terms
        found = np.zeros_like(self._scatter[..., 0, :, :])
        found[..., :q, :q], found[..., q:, :q], found[..., q:, q:] = (
            whitening,
            -transposed(coefficients),
            np.eye(self.outcomes),
        )
        return found

    @cached_property
    def transform(self) -> Array:
        """By (..., arm, q + m, variable), how a row's whitened terms and residuals move with its variables."""
        return np.asarray(self._rotation[..., None, :, :] @ self._placement)

    def transformed_means(self, cells: Moments, blocks: Array) -> Array:
        """By (..., cell, arm, q + m), the mean whitened terms and residuals of cells that lie in these blocks."""
        gaps = self._placed(cells.offset) - self._group_means.take(blocks, -3)
        return np.asarray(np.einsum("...ij,...caj->...cai", self._rotation, gaps))

    def influence_weights(self, gradient: Array) -> tuple[Array, Array]:
        """How far a row's outcomes move the statistic with this gradient, which is by (..., arm, outcome).

        A row's weight is a constant by (..., block, arm, outcome), plus its whitened terms times (..., q, outcome).
        """
        (whitening, _, loadings), signed = self._solution, gradient * np.array(self.design.contrast)[:, None]
        constant = (self.mean_weights / np.maximum(self.blocks.n, 1))[..., None] * gradient[..., None, :, :]
        return constant, product(product(whitening, loadings), signed)

    @cached_property
    def between_cluster_leverage(self) -> Array:
        """By (...), the share of the degrees of freedom between clusters that the slopes use up.

        A slope counts in full if its covariate is the same throughout a cluster, and hardly at all if it varies within.
        """
        n = self.cells.n
        # Where a cluster holds several arms, the effect is estimated within clusters.
        if not self.design.clustered or self.design.cluster is not None or ((n > 0).sum(-1) > 1).any():
            return np.zeros(self.shared_effect.shape)
        means = self.transformed_means(self.cells, self.design.block_of(n.shape[-2]))[..., self.arms - 1 : self.terms]
        filled = self.blocks.n > 0
        groups = np.where(self.shared_effect, filled.any(-1).sum(-1) + self.arms - 1, filled.sum((-1, -2)))
        return np.asarray(
            (n[..., None] * means * means).sum((-1, -2, -3)) / np.maximum((n > 0).sum((-1, -2)) - groups, 1)
        )

    @property
    def residual_df(self) -> Array:
        """By (..., arm), the units less the sum of their leverages."""
        n, q, whitening = self.blocks.n, self.terms, self._solution[0][..., None, :, :]
        leverages = (product(whitening, self._scatter[..., :q, :q]) * whitening).sum((-1, -2))
        return np.asarray(np.round((n - n / self.group_sizes).sum(-2) - leverages, 6))
