"""A study's results as pandas tables."""

from collections.abc import Mapping
from html import escape

import pandas as pd

from readout.plan.schema import Plan
from readout.record import export
from readout.results.gates import Gates
from readout.results.sections import Sections

NUMBERS = (
    "estimate",
    "lower",
    "upper",
    "level",
    "p_value",
    "p_adjusted",
    "se",
    "df",
    "truth",
    "n_treatment",
    "n_versus",
)


def estimates(plan: Plan, sections: Sections, post_hoc: Mapping[str, str]) -> pd.DataFrame:
    table = pd.DataFrame(export.rows(plan, sections, post_hoc)).set_index("id")
    return table.astype({name: float if name in NUMBERS else "str" for name in table.columns})


def summary(plan: Plan, every: pd.DataFrame) -> pd.DataFrame:
    table = every.loc[list(plan.hypotheses)]
    lifts = every["estimate"].reindex([f"{name}.lift" for name in plan.hypotheses]).to_numpy()
    # A hypothesis outside every family has nothing to be adjusted for.
    table = table.assign(lift=lifts, p_adjusted=table["p_adjusted"].fillna(table["p_value"]))
    return table[["metric", "treatment", "versus", "estimate", "lower", "upper", "lift", "p_adjusted", "status"]]


def flow(plan: Plan, gates: Gates) -> pd.DataFrame:
    arms, exclusions = plan.design.arms, [step for step in gates.flow if not step.metric]
    rows = [
        (
            "loaded",
            *(gates.loaded[arm] for arm in arms),
            gates.rows - (gates.repeats or 0) - sum(gates.loaded.values()),
            None,
        ),
        *((it.rule, *(-it.by_arm[arm] for arm in arms), -it.outside_arms, it.p_value) for it in exclusions),
        ("analysed", *(gates.arms[arm] for arm in arms), 0, None),
        *((it.rule, *(-it.by_arm[arm] for arm in arms), 0, it.p_value) for it in gates.flow if it.metric),
    ]
    table = pd.DataFrame([row[1:-1] for row in rows], pd.Index([row[0] for row in rows], name="step"))
    table.columns = pd.Index([*arms, "(other)"])
    table = table if rows[0][-2] else table.iloc[:, :-1].copy()
    table.insert(table.shape[1], "p_value", pd.Series([row[-1] for row in rows], dtype=float).to_numpy(), True)
    return table


def balance(gates: Gates) -> pd.DataFrame:
    rows = [
        (it.treatment, it.column if it.level is None else f"{it.column} = {it.level}", it.smd, it.flagged)
        for it in gates.balance or []
    ]
    table = pd.DataFrame(rows, columns=["treatment", "covariate", "smd", "flagged"]).astype({"smd": float})
    return table.set_index(["treatment", "covariate"])


def card(title: str, body: pd.DataFrame | str) -> str:
    """What a notebook shows for a study."""
    shown = f"<p>{escape(body)}</p>" if isinstance(body, str) else body.to_html(na_rep="", float_format="{:.4g}".format)
    return f"<strong>{escape(title)}</strong>{shown}"
