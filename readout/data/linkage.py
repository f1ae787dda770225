"""Record linkage: whether two tables are of one experiment, with rows reordered, dropped, rescaled or renumbered."""

from math import sqrt

import pandas as pd

from readout.data.units import Units

MOST_COMPARED = 200_000
# As Cohen's kappa, and in standard errors: two assignments that were drawn apart never come near either.
LEAST_AGREEMENT, LEAST_EVIDENCE = 0.8, 5


def same_experiment(first: Units, second: Units) -> bool:
    """Whether units that can be recognised on both sides are in the same arms.

    Ids alone show nothing, since a simulated world numbers its units from 1 too. A unit is recognised by a value that
    no other has, such as an id or an amount, or else by all of its values together.
    """
    shared = [name for name in first.columns.aliases if second.columns.types.get(name) == first.columns.types[name]]
    values = [name for name in shared if name not in (first.plan.design.arm, second.plan.design.arm)]
    old, new = (_rows(units, values) for units in (first, second))
    unnumbered = [str(at) for at, name in enumerate(values) if name != first.plan.data.unit]
    marks = [*([str(at)] for at in range(len(values))), unnumbered]
    return old.equals(new) or any(_agree(old, new, mark) for mark in marks if mark)


def _rows(units: Units, names: list[str]) -> pd.DataFrame:
    """Each column under its position, so that no name of the user's is taken for the arm's."""
    wanted = {str(at): units.columns[name] for at, name in enumerate(names)}
    return pd.DataFrame(units.subsample(MOST_COMPARED).rows(wanted | {"arm": units.arm}))


def _agree(old: pd.DataFrame, new: pd.DataFrame, mark: list[str]) -> bool:
    """Whether units that these columns link are in the same arm far more often than by chance (Cohen's kappa)."""
    before, after = (rows.drop_duplicates(mark, keep=False)[[*mark, "arm"]] for rows in (old, new))
    both = before.merge(after, on=mark)
    chance = (both["arm_x"].value_counts(normalize=True) * both["arm_y"].value_counts(normalize=True)).sum()
    if both.empty or not 0 < chance < 1:
        return False
    beyond = (both["arm_x"] == both["arm_y"]).mean() - chance
    return bool(beyond > max(LEAST_AGREEMENT * (1 - chance), LEAST_EVIDENCE * sqrt(chance * (1 - chance) / len(both))))
