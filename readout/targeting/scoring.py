"""A frozen policy applied to a table of units, a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import narwhals as nw
import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from readout.data.streamed_rows import covariate, covariates_of, id_of
from readout.data.units import Units
from readout.targeting.frozen import Frozen
from readout.targeting.rules import Applied


@dataclass(frozen=True, repr=False)
class Scoring:
    frozen: Frozen
    applied: Applied
    ranking: str | None
    """Whose scores are given: the policy's own ranking, if it has one."""
    given: Counter[str] = field(default_factory=Counter)
    """By arm, the units that `batches` has given it so far."""

    @property
    def features(self) -> list[str]:
        """The columns that the policy and the ranking read."""
        targeting, names = self.applied.setting.targeting, [self.applied.rule.dimension]
        if self.ranking and (ranking := targeting.rankings[self.ranking]).method != "random":
            names += [ranking.column] if ranking.column else targeting.features
        return list(dict.fromkeys(filter(None, names)))

    def batches(self, units: Units, more: Mapping[str, nw.Expr]) -> Iterator[pa.RecordBatch]:
        """Each unit's `id`, `score`, `arm`, `tie` and `more`. A ranking is by `score`, highest first, then by `tie`."""
        aliases = {name: f"x{at}" for at, name in enumerate(self.features)}
        features = {alias: covariate(units, name) for name, alias in aliases.items()}
        frame = units.frame.select(id=id_of(units), key=nw.col("_key"), **features, **more)
        # Set around the threads too, or the first to finish would lift the limit for the others.
        with threadpool_limits(1):
            for batch in units.engine.applied(frame, partial(self._scored, aliases, list(more))):
                self.given.update({it["values"]: it["counts"] for it in batch["arm"].value_counts().to_pylist()})
                yield batch

    def _scored(self, aliases: Mapping[str, str], more: list[str], batch: pa.RecordBatch) -> pa.RecordBatch:
        rule, covariates, key = self.applied.rule, covariates_of(batch, aliases), batch["key"].to_numpy()
        columns = self.frozen.columns(rule.policy, covariates, key)
        score, tie = pa.nulls(len(key), pa.float64()), pa.nulls(len(key), pa.int64())
        if rule.ranking:
            score, tie = self.applied.score(columns), columns["tie"]
        elif self.ranking:
            by_arm = self.frozen.score(self.ranking, covariates, key)
            score = by_arm[rule.arm] if rule.arm else np.max(list(by_arm.values()), axis=0)
        arm = pa.array(self.applied.setting.arms).take(self.applied(columns))
        scored = {"id": batch["id"].cast(pa.string()), "score": score, "arm": arm, "tie": tie}
        return pa.record_batch(scored | {name: batch[name] for name in more})
