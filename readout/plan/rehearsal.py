"""The plan's [rehearsal] table: what it assumes of data that does not exist yet."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from readout.plan.base import Name, Named, Table
from readout.plan.inference import MOST_LOOKS, Weight

MOST_UNITS = 10**10
MOST_BLOCKS = 1_000_000
EFFECTS = ("effect", "lift", "hazard_ratio")
Part = Annotated[float, Field(ge=0, lt=1)]
Size = Annotated[float, Field(ge=-1e15, le=1e15)]
Ratio = Annotated[float, Field(ge=0.001, le=1_000)]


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
    hazard_ratio: Ratio | Named[Ratio] | None = None
    """In their place, for the `event` of a time-to-event metric. Its `rate` is then the risk by the horizon."""
    censored: Part = 0
    """For such an event, the share of units that would be lost before the horizon if it never happened."""
    interaction: Named[Size | Named[Size]] = Field(default_factory=dict)
    """By column, what each 1 of it, or each named level, adds to the effect or lift. A hazard ratio is multiplied."""
    shares: Named[Weight] = Field(default_factory=dict)
    """Alone, for a column that picks a subgroup: the weight of each of its levels."""

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if len(given := [f"`{key}`" for key in EFFECTS if getattr(self, key) is not None]) > 1:
            raise ValueError(f"expected either {given[0]} or {given[1]}, found both. Keep one.")
        if self.shares and self != Assumed.model_construct(self.model_fields_set, shares=self.shares):
            raise ValueError("expected `shares` alone, which describe the whole column. Remove the rest.")
        if self.interaction and not given:
            raise ValueError("expected `effect`, `lift` or `hazard_ratio` beside `interaction`. Add one.")
        if self.mean is None and (self.sd or self.shape):
            raise ValueError("expected `mean` beside `sd` or `shape`. For a 0/1 column give `rate` alone.")
        if not self.described and (self.correlation or self.missing):
            raise ValueError("expected `rate` or `mean` beside `correlation` or `missing`. Add one.")
        if self.censored and self.rate is None:
            raise ValueError("expected `rate` beside `censored`. An earlier file keeps its own censoring.")
        if self.mean is not None and self.mean <= 0 and self.shape in ("skewed", "count"):
            raise ValueError(f'expected a mean above 0 where shape = "{self.shape}". Change one.')
        if self.mean is not None and self.rate == 0:
            raise ValueError("expected a `rate` above 0 beside `mean`. Change it.")
        return self

    @property
    def described(self) -> bool:
        return self.rate is not None or self.mean is not None or bool(self.shares)

    def size(self, treatment: str) -> float | None:
        """Its `effect`, `lift` or `hazard_ratio` under this treatment. None where none is stated."""
        given = next((it for it in (self.effect, self.lift, self.hazard_ratio) if it is not None), None)
        return given.get(treatment) if isinstance(given, dict) else given

    def change(self, size: float, mean: float) -> float:
        """An effect or a lift of this size, in the column's own unit, from this mean in the control."""
        return size if self.lift is None else size * abs(mean)


class Rehearsal(Table):
    note: str = ""
    """Where the assumptions come from. It is shown above them."""
    units: Annotated[int, Field(ge=4, le=MOST_UNITS)] | None = None
    """In all arms, after exclusions. By default the planned size under [looks] or [gates], or the earlier file's."""
    units_per_day: Annotated[float, Field(ge=0.001, le=MOST_UNITS)] | None = None
    """How many units enrol a day, in all arms and after exclusions. With it, sample sizes are also given in days."""
    power: Annotated[float, Field(ge=0.5, le=0.99)] = 0.8
    """The power that minimum detectable effects and sample sizes are for."""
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
    looks: Annotated[int, Field(ge=1, le=MOST_LOOKS)] = 10
    """How many evenly spaced looks to rehearse, where the plan may look at any time."""
