"""Rehearsed power under covariate adjustment, against the study's own estimator on rows that are simulated here.

The rows come from a normal model with block and cluster effects, which shares nothing with a rehearsal's sampling.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from fixtures.rehearsals import plan_with, rehearsing
from readout.analysis.adjustments import REGRESSIONS, UNADJUSTED
from readout.analysis.contrasts import Contrast
from readout.analysis.estimate import estimate
from readout.analysis.methods import method_named
from readout.analysis.metrics import Metric
from readout.analysis.samples import ArraySample
from readout.power import Rehearsing
from readout.stats.designs import Design
from readout.stats.fits import p_value

SD, CORRELATION, BETWEEN_BLOCKS = 4, 0.7, 0.4
REPLICATIONS = 4_000


@dataclass(frozen=True)
class Case:
    blocks: list[tuple[int, int]]
    """The treated and the control units, or clusters, in each."""
    effect: float
    terms: int = 1
    adjustment: str = "lin"
    size: int = 1
    """Of a cluster."""
    icc: float = 0
    cv: float = 0
    error_clusters: int = 0
    ratio: bool = False
    missing: float = 0
    earlier: bool = False
    """Whether the rehearsal draws from a file, in which the covariates are measured on whole clusters."""

    def plan(self):
        blocks, assigned = self.blocks, np.sum(self.blocks)
        links = {"x0": CORRELATION} if self.terms else {}
        links = ", ".join(f"{name} = {it}" for name, it in (links | ({"n": 0.3} if self.ratio else {})).items())
        column = (
            "" if self.earlier else f"mean = 10, sd = {SD}, missing = {self.missing}, correlation = {{ {links} }}, "
        )
        lines = [
            f"design.allocation = {{ offer = {blocks[0][0]}, control = {blocks[0][1]} }}",
            f"hypotheses.H1.adjust = {[f'x{at}' for at in range(self.terms)]}",
            f'hypotheses.H1.adjustment = "{self.adjustment}"',
            f"rehearsal.replications = {REPLICATIONS}",
            f"rehearsal.units = {assigned * self.size}",
            f"rehearsal.columns.y = {{ {column}effect = {self.effect} }}",
        ]
        if self.earlier:
            lines += ['rehearsal.earlier = "earlier.csv"', 'design.cluster = "school"']
        elif self.size > 1:
            lines += ['design.cluster = "school"', f"rehearsal.clusters = {assigned}", f"rehearsal.icc = {self.icc}"]
            lines += [f"rehearsal.cluster_size_cv = {self.cv}"]
        if self.error_clusters:
            lines += ['design.cluster_errors = "village"', f"rehearsal.clusters = {self.error_clusters}"]
        if len(blocks) > 1:
            lines += ['design.block = "block"', f"rehearsal.between_blocks = {BETWEEN_BLOCKS}"]
            if len(set(blocks)) == 1:
                lines += [f"rehearsal.block_size = {sum(blocks[0])}"]
            for at, (offer, control) in enumerate(blocks if len(set(blocks)) > 1 else []):
                lines += [f"design.block_allocation.b{at} = {{ offer = {offer}, control = {control} }}"]
                lines += [f"rehearsal.blocks.b{at} = {offer + control}"]
        if self.ratio:
            lines += ['metrics.y = { kind = "ratio", numerator = "y", denominator = "n" }']
            lines += ["rehearsal.columns.n = { mean = 5, sd = 1 }"]
        return plan_with("\n".join(lines + ['metrics.y.missing = "drop"'] * bool(self.missing)))

    def sample(self, replications, rng):
        block, arm = np.divmod(np.repeat(np.arange(2 * len(self.blocks)), np.ravel(self.blocks)), 2)
        sigma = np.sqrt(np.log1p(self.cv**2))
        sizes = 1 + np.rint((self.size - 1) * rng.lognormal(-(sigma**2) / 2, sigma, len(arm))).astype(int)
        owner = np.repeat(np.arange(len(arm)), sizes)
        owner = owner[rng.random(len(owner)) >= self.missing]
        between = BETWEEN_BLOCKS * (len(self.blocks) > 1)

        def normal(icc=self.icc):
            levels = (block[owner], owner, np.arange(len(owner)))
            shares = (between, (1 - between) * icc, (1 - between) * (1 - icc))
            parts = [(np.sqrt(share), at) for share, at in zip(shares, levels, strict=True) if share]
            return sum(sd * rng.normal(size=(replications, at.max() + 1))[:, at] for sd, at in parts)

        columns = {f"x{at}": normal(1) if self.earlier else normal() for at in range(max(self.terms, 1))}
        visits, link = normal() if self.ratio else 0, 0.3 * self.ratio
        y = CORRELATION * columns["x0"] + link * visits + np.sqrt(1 - CORRELATION**2 - link**2) * normal()
        columns |= {"y": 10 + SD * y + self.effect * (arm[owner] == 0), "n": 5 + visits}
        if self.size > 1:
            return ArraySample(Design.of_clusters(block), owner, arm[owner], columns)
        if self.error_clusters:
            village = rng.permutation(len(owner)) % self.error_clusters
            cells, cell = np.unique(np.column_stack([block[owner], village]), axis=0, return_inverse=True)
            return ArraySample(Design.of_clusters(*cells.T), cell, arm[owner], columns)
        return ArraySample(Design(), block[owner], arm[owner], columns)

    def power_on_rows(self, replications):
        """Cluster sizes and missing units are drawn afresh for each batch."""
        plan, rng, batches = (
            self.plan(),
            np.random.default_rng(0),
            replications // (50 if self.cv or self.missing else 500),
        )
        it, metric = plan.hypotheses["H1"], plan.metrics["y"]
        adjustment = REGRESSIONS[it.adjustment](tuple(it.adjust)) if it.regressed else UNADJUSTED
        parts = Metric(metric.definition, tuple(metric.columns)), Contrast(), adjustment, method_named(it.method, plan)
        fits = (estimate(self.sample(replications // batches, rng), *parts).fit for _ in range(batches))
        return np.mean([p_value(fit) <= 0.05 for fit in fits])

    def rehearsal(self, folder):
        if self.earlier:
            many = Case([(2_000, 2_000)], 0, self.terms, size=self.size, icc=self.icc, earlier=True)
            rows = many.sample(1, np.random.default_rng(1))
            columns = {name: it[0] for name, it in rows.columns.items() if name != "n"}
            pd.DataFrame({"school": rows.cell, **columns}).to_csv(folder / "earlier.csv", index=False)
        return Rehearsing(self.plan(), folder)


PAIR = [(1, 1)]
CASES = {
    "a small ratio": Case([(20, 20)], 2.3, terms=2, ratio=True),
    "a large ratio": Case([(300, 300)], 0.6, ratio=True),
    "many covariates": Case([(25, 25)], 2.3, terms=10),
    "many covariates, unequal arms": Case([(24, 72)], 2.3, terms=10),
    "many covariates, additive": Case([(20, 20)], 2.6, terms=10, adjustment="additive"),
    "small blocks": Case([(2, 2)] * 8, 2, terms=2),
    "few pairs": Case(PAIR * 10, 2.8),
    "pairs and many covariates": Case(PAIR * 30, 1.7, terms=6),
    "pairs with missing outcomes": Case(PAIR * 40, 1.7, missing=0.3),
    "many pairs with missing outcomes": Case(PAIR * 120, 1, missing=0.3),
    "a ramp, by size": Case([(10, 190), (100, 100)], 0.9),
    "a ramp, by precision": Case([(20, 380), (200, 200)], 0.7, terms=0, adjustment="additive"),
    "small blocks, by precision": Case([(1, 9), (5, 5), (2, 8)], 3.3, terms=0, adjustment="additive"),
    "few clusters": Case([(6, 6)], 2, size=15, icc=0.1),
    "few clusters and many covariates": Case([(6, 6)], 2.4, terms=9, size=15, icc=0.2),
    "few clusters, much alike": Case([(6, 6)], 3.4, terms=4, size=15, icc=0.5),
    "few clusters, much alike, additive": Case([(6, 6)], 3.4, terms=4, adjustment="additive", size=15, icc=0.5),
    "few clusters, tiny": Case([(12, 12)], 2.8, terms=6, size=2, icc=0.2),
    "few pairs of clusters": Case(PAIR * 8, 1.5, terms=3, size=15, icc=0.1),
    "many unequal clusters": Case([(40, 40)], 0.8, terms=2, size=8, icc=0.1, cv=0.5),
    "a ratio in clusters in blocks": Case([(3, 3)] * 3, 1.3, adjustment="additive", size=10, icc=0.1, ratio=True),
    "many pairs of unequal clusters": Case(PAIR * 110, 0.45, terms=0, adjustment="additive", size=8, icc=0.02, cv=0.8),
    "covariates of whole clusters": Case([(8, 8)], 2.4, terms=2, size=10, icc=0.2, earlier=True),
    "many covariates of whole clusters": Case([(20, 20)], 1.5, terms=6, size=10, icc=0.2, earlier=True),
    "clustered errors": Case([(40, 40)], 1.8, terms=2, error_clusters=8),
    "clustered errors in blocks": Case([(30, 30)] * 3, 0.9, error_clusters=10),
    "clustered errors in a ramp": Case([(20, 80), (50, 50)], 1.3, terms=0, error_clusters=10),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_power_is_that_of_the_estimator_on_rows(case, tmp_path, monkeypatch):
    """The approximations may cost two points, beside two standard errors of the simulations' difference."""
    # The searches for the MDE and the sample size are tested elsewhere, and would take most of the time.
    monkeypatch.setattr("readout.power.sample_size.MOST_STEPS", 0)
    (found,) = case.rehearsal(tmp_path).figures.hypotheses
    expected = case.power_on_rows(REPLICATIONS)
    assert 0.4 < expected < 0.9
    assert abs(found.power.value - expected) <= 0.02 + 2 * np.sqrt(2) * found.power.error


def test_a_first_look_that_comes_before_any_unit_decides_nothing():
    lines = """
        hypotheses.H1.adjust = "age"
        looks = { units = 20, at = [0.02, 1] }
        rehearsal = { replications = 200, columns.y = { mean = 10, sd = 4, effect = 8 } }
    """
    assert [it.assumed.value for it in rehearsing(lines).figures.stops] == [0, 1]
