"""The one regression under every adjusted estimate: least squares on sums of cross-products, with blocks absorbed.

Lin's (2013) model has a slope for each arm, and the additive one (ANCOVA) has common slopes. Intercepts never become
columns: each row is centred on its group, which is one arm of one block. In the additive model, or where some block has
a single unit or cluster of an arm, the group is the whole block and the arms share one treatment effect.

Shapes: the moments' variables are m outcomes and then p covariates. The model's q terms are the treatment indicator and
then the covariates, once or once for each arm.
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

    @cached_property
    def blocks(self) -> Moments:
        return self.design.blocks(self.cells)

    @cached_property
    def weights(self) -> Array:
        return np.nan_to_num(self.design.block_weights(self.cells))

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
        without_slopes = (n - n / self.group_sizes).sum((-1, -2)) - self.shared_effect
        spent = (self.residual_df < 1).any(-1) | (self.residual_df.sum(-1) < without_slopes / 2)
        return np.asarray(self.overfitted | spent)

    @property
    def terms(self) -> int:
        return 1 + (len(self.cells.origin) - self.outcomes) * (1 if self.common_slopes else 2)

    @cached_property
    def _placement(self) -> Array:
        """By (arm, q + m, variable): where each variable stands among the terms, which the outcomes follow."""
        m, p = self.outcomes, len(self.cells.origin) - self.outcomes
        found = np.zeros((2, self.terms + m, m + p))
        for arm in range(2):
            first = 1 if self.common_slopes else 1 + arm * p
            found[arm, first : first + p, m:] = np.eye(p)
            found[arm, self.terms :, :m] = np.eye(m)
        return found

    def _placed(self, offsets: Array) -> Array:
        """Means by (..., cell, arm, variable), as the means of the terms and the outcomes."""
        found: Array = np.stack([offsets[..., arm, :] @ self._placement[arm].T for arm in range(2)], -2)
        found[..., 0, 0] = self.shared_effect[..., None]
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
        """By (..., 1, p), the covariate means at which both arms are read: those of the blocks' units together."""
        pooled = self.blocks.pooled(-1).offset[..., self.outcomes :]
        return np.asarray((self.weights[..., None] * pooled).sum(-2, keepdims=True))

    @cached_property
    def _solution(self) -> tuple[Array, Array, Array]:
        """The whitener (q, q), the coefficients (q, m), and what each arm's adjusted mean takes of them (q, arm)."""
        q, m, scatter = self.terms, self.outcomes, self._scatter.sum(-3)
        whitening, null = gram_schmidt(scatter[..., :q, :q])
        coefficients = solved(whitening, scatter[..., :q, q:])
        gaps = self._centre - np.nan_to_num(self.design.arm_offsets(self.cells))[..., m:]
        loadings = np.einsum("aqp,...ap->...qa", self._placement[:, :q, m:], gaps)
        if not self.common_slopes and null[..., 1:, :].any():
            # An arm that lacks a level cannot say what the level does, so it takes that from the arms together.
            common = np.column_stack([np.eye(q)[:, 0], self._placement[:, :q, m:].sum(0)])
            together = whitener(common.T @ scatter[..., :q, :q] @ common)
            shared = common @ solved(together, common.T @ scatter[..., :q, q:])
            spreads = self.blocks.pooled(-1).pooled(-1).squares[..., m:]
            spreads = (spreads @ common[:, 1:].T)[..., None]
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
        (whitening, _, loadings), signed = self._solution, gradient * np.array([[1], [-1]])
        constant = (self.weights[..., None] / np.maximum(self.blocks.n, 1))[..., None] * signed[..., None, :, :]
        return constant, product(product(whitening, loadings), signed)

    @cached_property
    def between_cluster_leverage(self) -> Array:
        """By (...), the share of the degrees of freedom between clusters that the slopes use up.

        A slope counts in full if its covariate is the same throughout a cluster, and hardly at all if it varies within.
        """
        n = self.cells.n
        # Where a cluster holds both arms, the effect is estimated within clusters.
        if not self.design.clustered or self.design.cluster is not None or (n > 0).all(-1).any():
            return np.zeros(self.shared_effect.shape)
        means = self.transformed_means(self.cells, self.design.block_of(n.shape[-2]))[..., 1 : self.terms]
        filled = self.blocks.n > 0
        groups = np.where(self.shared_effect, filled.any(-1).sum(-1) + 1, filled.sum((-1, -2)))
        return np.asarray(
            (n[..., None] * means * means).sum((-1, -2, -3)) / np.maximum((n > 0).sum((-1, -2)) - groups, 1)
        )

    @property
    def residual_df(self) -> Array:
        """By (..., arm), the units less the sum of their leverages."""
        n, q, whitening = self.blocks.n, self.terms, self._solution[0][..., None, :, :]
        leverages = (product(whitening, self._scatter[..., :q, :q]) * whitening).sum((-1, -2))
        return np.asarray(np.round((n - n / self.group_sizes).sum(-2) - leverages, 6))
