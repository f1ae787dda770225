"""Whether each interval holds its level at this study's sizes and on its outcomes, found without reading an arm's.

The pooled units are dealt to the arms again and again, so that no effect is true. A large study is dealt in buckets of
units, which keeps every arm's size and the outcome's shape at a cost that does not grow with the data.
"""

from collections.abc import Iterator

import narwhals as nw
import numpy as np
from scipy import sparse

from readout.analysis import adjustment
from readout.analysis.contrasts import difference
from readout.analysis.outcomes import Metrics
from readout.data.summing import Group
from readout.data.units import Units
from readout.plan.inference import Hypothesis
from readout.results.gates import Calibrated, Calibration
from readout.stats.designs import Layout
from readout.stats.lin import Regression
from readout.stats.moments import Array, Moments

REPLICATIONS = 4_000
# An interval holds if neither tail errs more than this many times its due, allowing for simulation error.
TOLERANCE = 1.4
MARGIN_IN_ERRORS = 2.33
# Enough pieces that the smallest arm is dealt this many, within these limits.
PIECES_AN_ARM, FEWEST_PIECES, MOST_PIECES = 100, 1_000, 10_000
MOST_CELLS = 200
CHUNK = 2**21
DISTRIBUTION_FREE = ("order-statistic", "randomization")


def calibration(units: Units) -> Calibration:
    plan, metrics = units.plan, Metrics(units)
    tested = {name: it for name, it in plan.hypotheses.items() if it.method not in DISTRIBUTION_FREE}
    groups = {name: _blind_group(units, metrics.groups[it.metric], it) for name, it in tested.items()}
    misses = {name: np.zeros(2) for name in tested}
    nominal = {name: plan.alpha / (2 if it.alternative == "two-sided" else 1) for name, it in tested.items()}
    for layout, dealt in _deals(units, list(dict.fromkeys(groups.values()))) if tested else ():
        for name, it in tested.items():
            pair = [plan.design.arms.index(arm) for arm in (it.treatment, it.versus)]
            fit = difference(plan.metrics[it.metric], it.method, dealt[groups[name]][:, :, pair], layout)
            lower, upper = fit.limits(2 * nominal[name])
            misses[name] += (lower > 0).sum(), (upper < 0).sum()
    intervals = []
    for name, rate in nominal.items():
        above, below = (misses[name] / REPLICATIONS).tolist()
        limit = TOLERANCE * rate + MARGIN_IN_ERRORS * float(np.sqrt(TOLERANCE * rate * (1 - rate) / REPLICATIONS))
        holds = max(above, below) <= limit
        intervals.append(
            Calibrated(hypothesis=name, false_above=above, false_below=below, nominal=rate, limit=limit, holds=holds)
        )
    return Calibration(replications=REPLICATIONS, intervals=intervals)


def _blind_group(units: Units, outcome: Group, it: Hypothesis) -> Group:
    """For an adjusted estimate, what the covariates leave of the pooled outcome."""
    if not it.adjust:
        return outcome
    group = outcome + adjustment.covariate_terms(units, it.adjust)
    regression = Regression.of(units.moments([group], by_arm=False).moments[group][0])
    residual, _ = regression.terms(0, group[0].values, [variable.values for variable in group[1:]])
    return tuple(units.computed({f"{outcome[0].name} given {it.adjust}": residual}))


def _deals(units: Units, groups: list[Group]) -> Iterator[tuple[Layout, dict[Group, Moments]]]:
    """Chunks of replications: each group's moments by (replication, cell, arm)."""
    design = units.plan.design
    census, census_layout = units.by_design([()])
    sizes = census.moments[()].n
    assigned = census_layout.by_block((sizes > 0).astype(float)) if design.cluster else sizes
    # Past the limit, blocks or error clusters are so many and so small that ignoring them changes no tail.
    few = len(assigned) <= MOST_CELLS
    blocked, error_cells = bool(design.block) and few, bool(design.cluster_errors) and few
    assigned = assigned if blocked else assigned.sum(0, keepdims=True)
    wanted = PIECES_AN_ARM * assigned.sum() / assigned.sum(0).min()
    wanted = max(wanted / 2, MOST_CELLS) if design.cluster else max(wanted, FEWEST_PIECES)
    piece = nw.col("_cluster_key" if design.cluster else "_key")
    if assigned.sum() > 2 * min(wanted, MOST_PIECES):
        parts = len(sizes) if error_cells else len(assigned)
        piece = units.hashed("calibration") % max(int(min(wanted, MOST_PIECES)) // parts, 20)
    outer = units.design_keys[:1] if blocked or error_cells else []
    pieces = units.moments(groups, *outer, piece, by_arm=False)
    cell = np.unique(pieces.keys[0], return_inverse=True)[1] if outer else np.zeros(len(pieces.keys[0]), int)
    block = cell if blocked else np.zeros_like(cell)
    if design.cluster:
        layout, cell = Layout.of_clusters(block), np.arange(len(cell))
    else:
        layout = Layout.of_clusters() if error_cells else Layout()
    yield from ((layout, dealt) for dealt in _dealt(pieces.moments, block, cell, assigned, units.plan.seed))


def _dealt(
    pieces: dict[Group, Moments], block: Array, cell: Array, assigned: Array, seed: int
) -> Iterator[dict[Group, Moments]]:
    arms, cells, count = assigned.shape[1], int(cell.max()) + 1, len(cell)
    decks = []
    for shares, size in zip(assigned, np.bincount(block), strict=True):
        ends = np.rint(np.cumsum(shares) / shares.sum() * size).astype(int)
        decks.append(np.repeat(np.arange(arms, dtype=np.int64), np.diff(ends, prepend=0)))
    sums = np.concatenate([moments.sums[:, 0] for moments in pieces.values()], axis=1)
    edges = np.cumsum([moments.sums.shape[-1] for moments in pieces.values()])[:-1]
    rng, step = np.random.default_rng([seed, len(decks)]), max(1, CHUNK // max(count, cells * arms * sums.shape[1]))
    for done in range(0, REPLICATIONS, step):
        size = min(step, REPLICATIONS - done)
        labels = np.concatenate([rng.permuted(np.tile(deck, (size, 1)), axis=1) for deck in decks], axis=1)
        rows = ((np.arange(size)[:, None] * cells + cell) * arms + labels).T.ravel()
        dealer = sparse.csc_array((np.ones(len(rows)), rows, np.arange(count + 1) * size), (size * cells * arms, count))
        dealt = np.split((dealer @ sums).reshape(size, cells, arms, -1), edges, axis=-1)
        yield {group: Moments(part, pieces[group].origin) for group, part in zip(pieces, dealt, strict=True)}
