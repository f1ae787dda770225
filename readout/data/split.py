"""The holdout: who is in it, its seal, and the views on either side of it."""

import hashlib
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd

from readout.data import variables
from readout.data.units import Units
from readout.data.views import Holdout, Rows, Training
from readout.errors import DataError
from readout.plan.targeting import Targeting
from readout.results.gates import Seal
from readout.stats.hashing import PRIME
from readout.stats.moments import Array


class Split:
    def __init__(self, units: Units, targeting: Targeting) -> None:
        self._units, self._plan, self._targeting = units, units.plan, targeting

    @cached_property
    def _roster(self) -> dict[str, Array]:
        """What is known of each unit at assignment."""
        units, design, holdout = self._units, self._plan.design, self._targeting.holdout
        wanted = {"id": units.columns[self._plan.data.unit] if self._plan.data.unit else nw.col("_row")}
        wanted |= {"key": nw.col("_key"), "arm": units.arm}
        wanted |= {"cluster": nw.col("_cluster_key")} if design.error_groups else {}
        wanted |= {"block": units.columns[design.block]} if design.block else {}
        if holdout.column:
            wanted["held"] = units.columns[holdout.column] == 1
        elif holdout.path:
            wanted["held"] = nw.col("_appended")
        elif holdout.method == "hash":
            wanted["held"] = units.hashed("holdout") < int(holdout.share * PRIME)
        roster = units.rows(wanted)
        roster["arm"] = pd.Index(design.arms).get_indexer(pd.Index(roster["arm"])).astype(np.int64)
        if "held" not in roster:
            drawn = roster["cluster"] if design.cluster else np.arange(len(roster["arm"]))
            rng, chosen = np.random.default_rng(self._plan.seed), []
            for arm in range(len(design.arms)):
                members = np.unique(drawn[roster["arm"] == arm])
                chosen.append(rng.permutation(members)[: round(holdout.share * len(members))])
            roster["held"] = np.isin(drawn, np.concatenate(chosen))
        return roster

    def seal(self) -> Seal:
        roster, arms = self._roster, self._plan.design.arms
        held = roster["held"]
        if (
            self._plan.design.cluster
            and (torn := np.intersect1d(roster["cluster"][held], roster["cluster"][~held])).size
        ):
            found, remedy = f"{torn.size:,} on both sides", "Hold out whole clusters, or let `share` draw the holdout."
            raise DataError.at("The holdout", expected="each cluster wholly in or out", found=found, remedy=remedy)

        def sizes(side: Array) -> dict[str, int]:
            return dict(zip(arms, np.bincount(roster["arm"][side], minlength=len(arms)).tolist(), strict=True))

        digest = hashlib.sha256(",".join(map(str, roster["id"][held].tolist())).encode()).hexdigest()
        return Seal(sha256=digest, training=sizes(~held), holdout=sizes(held))

    @property
    def key(self) -> Array:
        """Of every unit, in the order of `covariates`."""
        return self._roster["key"]

    def training(self) -> Training:
        return Training(self._view(~self._roster["held"], with_truth=False))

    def holdout(self) -> Holdout:
        return Holdout(self._view(self._roster["held"], with_truth=True))

    @cached_property
    def covariates(self) -> pd.DataFrame:
        """Of every unit, by id."""
        units, names = self._units, self._targeting.covariates(self._plan)
        numeric = {name for name in names if units.columns.types[name] == "number"}
        values = units.rows({name: units.columns[name] if name in numeric else units.level(name) for name in names})
        typed = {
            name: column if name in numeric else pd.Categorical(column, sorted(units.levels(name)))
            for name, column in values.items()
        }
        return pd.DataFrame(typed, index=self._roster["id"])

    def _view(self, side: Array, *, with_truth: bool) -> Rows:
        units, roster, truth = self._units, self._roster, self._targeting.truth if with_truth else None
        metric = self._plan.metrics[self._targeting.metric]
        wanted = {"outcome": variables.outcome(units, metric)[0].values}
        if truth:
            wanted |= {"effect": units.columns[truth.effect]} | (
                {"type": units.level(truth.type)} if truth.type else {}
            )
        found = units.rows(wanted)
        keep = side & ~np.isnan(found["outcome"])
        outcome, cap = found["outcome"][keep], metric.cap
        if metric.cap_quantile:
            # From training rows alone, so that no holdout outcome reaches the selection.
            trained = np.nan_to_num(found["outcome"][~roster["held"]])
            cap = variables.quantile_cap(trained[trained != 0], metric.cap_quantile)
        return Rows(
            covariates=self.covariates[keep].reset_index(drop=True),
            key=roster["key"][keep],
            cluster=roster["cluster"][keep] if "cluster" in roster else None,
            arm=roster["arm"][keep],
            chance=self._chance()[keep],
            outcome=outcome if cap is None else np.minimum(outcome, cap),
            true_effect=found["effect"][keep] if "effect" in found else None,
            true_type=pd.Categorical(found["type"][keep]) if "type" in found else None,
        )

    def _chance(self) -> Array:
        roster, design = self._roster, self._plan.design
        block, labels = pd.factorize(roster.get("block", np.full(len(roster["arm"]), "")))
        counts = np.zeros((len(labels), len(design.arms)))
        np.add.at(counts, (block, roster["arm"]), 1)
        shares = counts / counts.sum(1, keepdims=True)
        for at, label in enumerate(labels):
            if planned := design.shares(label):
                shares[at] = list(planned.values())
        return np.asarray(shares[block])
