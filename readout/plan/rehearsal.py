"""The plan's [rehearsal] table: what it assumes of data that does not exist yet."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from readout.errors import listed, nearest
from readout.plan.base import Mistake, Name, Named, Table
from readout.plan.inference import Weight

if TYPE_CHECKING:
    from readout.plan.schema import Plan

MOST_UNITS = 10**10
MOST_BLOCKS = 1_000_000
Part = Annotated[float, Field(ge=0, lt=1)]
Size = Annotated[float, Field(ge=-1e15, le=1e15)]


class Assumed(Table):
    """One column in the control arm, and what each treatment does to it."""

    rate: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of units whose value is not zero. With no `mean`, that value is 1."""
    mean: Size | None = None
    """Over all units, zeros included."""
    sd: Annotated[float, Field(gt=0, le=1e15)] | None = None
    """The standard deviation over all units, zeros included. For a count, the root of the mean by default."""
    shape: Literal["normal", "skewed", "count"] | None = None
    """By default "count" for a count of events, "skewed" beside a `rate` or a `min` of 0 or more, else "normal"."""
    missing: Part = 0
    """The share of units with no value."""
    correlation: Named[Annotated[float, Field(gt=-1, lt=1)]] = Field(default_factory=dict)
    """With other numeric columns. A column is otherwise independent of the rest."""
    effect: Size | Named[Size] | None = None
    """The change in the mean: one for every treatment, or one a treatment."""
    lift: Size | Named[Size] | None = None
    """The same change, as a share of the control's mean."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.effect is not None and self.lift is not None:
            raise ValueError("expected either `effect` or `lift`, found both. Keep one.")
        if self.mean is None and (self.sd or self.shape):
            raise ValueError("expected `mean` beside `sd` or `shape`. For a 0/1 column give `rate` alone.")
        if not self.described and (self.correlation or self.missing):
            raise ValueError("expected `rate` or `mean` beside `correlation` or `missing`. Add one.")
        if self.mean is not None and self.mean <= 0 and self.shape in ("skewed", "count"):
            raise ValueError(f'expected a mean above 0 where shape = "{self.shape}". Change one.')
        if self.mean is not None and self.rate == 0:
            raise ValueError("expected a `rate` above 0 beside `mean`. Change it.")
        return self

    @property
    def described(self) -> bool:
        return self.rate is not None or self.mean is not None

    def change(self, treatment: str, mean: float) -> float:
        """In the column's own unit, from this mean in the control."""
        given = self.effect if self.lift is None else self.lift
        size = given.get(treatment, 0.0) if isinstance(given, dict) else given or 0.0
        return size if self.lift is None else size * abs(mean)


class Rehearsal(Table):
    note: str = ""
    """Where the assumptions come from. It is shown above them."""
    units: Annotated[int, Field(ge=4, le=MOST_UNITS)] | None = None
    """In all arms, after exclusions. By default the planned size under [looks] or [gates], or the earlier file's."""
    power: Annotated[float, Field(ge=0.5, le=0.99)] = 0.8
    """The power that detectable effects and sample sizes are for."""
    replications: Annotated[int, Field(ge=200, le=20_000)] = 2_000
    earlier: Name | None = None
    """A file of earlier units, relative to the plan, to draw from. It is read as [data] is, and needs no arms."""
    columns: Named[Assumed] = Field(default_factory=dict)
    allocation: Named[Weight] = Field(default_factory=dict)
    """The arms' weights, where [design] does not know them. Equal by default."""
    clusters: Annotated[int, Field(ge=2, le=MOST_UNITS)] | None = None
    """In all arms."""
    icc: Part | None = None
    """The correlation of two units of one cluster, in every column."""
    cluster_size_cv: Annotated[float, Field(ge=0, le=3)] = 0
    """The standard deviation of the clusters' sizes, over their mean."""
    blocks: Annotated[int, Field(ge=1, le=MOST_BLOCKS)] | Named[Weight] | None = None
    """How many equal blocks there are, or each block's weight by its name."""
    block_size: Annotated[int, Field(ge=2)] | None = None
    """The units or clusters in each block, such as 2 for pairs. A larger sample then has more blocks."""
    between_blocks: Part = 0
    """The share of each column's variance, among the units or clusters assigned, that lies between blocks."""
    looks: Annotated[int, Field(ge=1, le=50)] = 10
    """How many evenly spaced looks to rehearse, where the plan may look at any time."""

    def mistakes(self, plan: "Plan") -> Iterator[Mistake]:
        for place, message in self._design_mistakes(plan):
            yield ("rehearsal", *place), message
        for name, assumed in self.columns.items():
            for keys, message in _column_mistakes(plan, name, assumed):
                yield ("rehearsal", "columns", name, *keys), message

    def _design_mistakes(self, plan: "Plan") -> Iterator[Mistake]:
        design = plan.design
        needs = {
            "clusters": ("`cluster` or `cluster_errors` under [design]", design.error_groups),
            "icc": ("`cluster` under [design]", design.cluster),
            "cluster_size_cv": ("`cluster` under [design]", design.cluster),
            "blocks": ("`block` under [design]", design.block),
            "block_size": ("`block` under [design]", design.block),
            "between_blocks": ("`block` under [design]", design.block),
            "allocation": ('allocation = "unknown" under [design]', design.allocation == "unknown"),
            "looks": ('method = "anytime" under [looks]', plan.looks and plan.looks.method == "anytime"),
        }
        for key, (need, present) in needs.items():
            if not present and getattr(self, key) != Rehearsal.model_fields[key].get_default(call_default_factory=True):
                yield (key,), f"expected it only with {need}. Remove it."
        if self.blocks and self.block_size:
            yield ("block_size",), "expected either `blocks` or `block_size`, found both. Keep one."
        if self.block_size and design.block_allocation:
            yield ("block_size",), "blocks with allocations of their own have names. Give `blocks` instead."
        if self.allocation and set(self.allocation) != set(design.arms):
            found = listed(self.allocation)
            yield ("allocation",), f"expected a weight for each of {listed(design.arms)}, found {found}."


def _column_mistakes(plan: "Plan", name: str, assumed: Assumed) -> Iterator[Mistake]:
    from readout.plan import roles

    types = roles.to_read(plan)
    made = [name for name, rule in plan.derived.items() if not (rule.cross or rule.cases)]
    numeric = [name for name, kind in types.items() if kind in ("number", "auto")] + made + roles.event_columns(plan)
    if name not in numeric:
        hint = f'It is a metric: name its column, "{plan.metrics[name].columns[0]}".' if name in plan.metrics else ""
        yield (), f'expected a numeric column that the plan reads, found "{name}". {hint or nearest(name, numeric)}'
        return
    for other in assumed.correlation:
        if other == name or other not in numeric:
            advice = nearest(other, [column for column in numeric if column != name])
            yield ("correlation",), f'expected another numeric column that the plan reads, found "{other}". {advice}'
    if assumed.mean is not None and name in roles.binary(plan):
        yield ("mean",), f'"{name}" is 0 or 1. Give `rate` in place of `mean` and `sd`.'
    if assumed.missing and name in roles.required(plan):
        yield ("missing",), f'an empty cell in "{name}" halts this plan. Give its metric `missing`, or remove this.'
    for key in ("effect", "lift"):
        given = getattr(assumed, key)
        if given is not None and name not in roles.outcomes(plan):
            yield (key,), f'"{name}" is fixed before assignment, so no treatment can change it. Remove this.'
        for arm in given if isinstance(given, dict) else ():
            if arm not in (treatments := plan.design.treatments):
                yield (key,), f'expected one of the plan\'s treatments, found "{arm}". {nearest(arm, treatments)}'
