"""Fills the tables of docs/simulations.md from the deep tables. Each follows a comment that names it."""

import re
from pathlib import Path

import pandas as pd

from simulations import battery, email_aa

PATH = Path(__file__).parents[1] / "docs" / "simulations.md"
TABLE = re.compile(r"^<!-- ([\w ]+) -->\n\n?(?:\|.*\n)*\n?", re.MULTILINE)
GROUPS = {
    "Means, proportions and ratios": ["means", "skew_by_allocation", "proportions", "ratios", "lifts"],
    "Quantiles": ["quantiles"],
    "Blocks, clusters and covariates": ["blocks_and_clusters", "covariates", "high_leverage", "combinations"],
    "Factorial contrasts, interactions and indices": ["factorials", "moderators", "indices"],
    "Times to an event": ["survival"],
    "Complier effects and Lee bounds": ["compliers", "lee_bounds"],
    "Interim looks, guardrails and decisions": ["looks", "decisions"],
    "Policy values, rankings and promotion": ["policy_values", "rankings", "in_buckets", "winners"],
    "Interaction tests and families, where 5% is due": ["interactions", "adjusted_segments", "corrections"],
}


def _markdown(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _worst(figures):
    return figures.loc[figures.value.idxmax()]


def _tables():
    figures = battery.of_defaults(battery.every_figure(deep=True)).reset_index(drop=True)
    rates = figures[figures.nominal.notna()]
    held, worst = rates[~rates.known_to_fail], []
    for group, names in GROUPS.items():
        own = held[held.simulation.isin(names)]
        it = _worst(own)
        worst.append([group, str(own.world.nunique()), f"{it.value:.1%}", it.world])
    excepted = (_worst(own) for _, own in rates[rates.known_to_fail].groupby("world", sort=False))
    lost = _worst(figures[figures.name == "power lost"])
    whole = pd.read_csv(email_aa.TABLE).to_numpy()
    return {
        "worst": _markdown(["Defaults for", "Worlds", "Worst", "Where"], worst),
        "excepted": _markdown(
            ["World", "Worst tail", "Mark"], [[it.world, f"{it.value:.1%}", f"{it.most:.1%}"] for it in excepted]
        ),
        "power": _markdown(["Most power lost", "Where"], [[f"{lost.value * 100:.1f} points", lost.world]]),
        "whole studies": _markdown(
            ["Treated", "Runs", "Acts on everyone", "Promotes a policy", "Finds an interaction", "Withholds"],
            [[f"{percent}%", str(runs), *(f"{it / runs:.1%}" for it in counts)] for percent, runs, *counts in whole],
        ),
    }


def refreshed():
    text, tables = PATH.read_text(encoding="utf-8"), _tables()
    assert sorted(TABLE.findall(text)) == sorted(tables)
    return TABLE.sub(lambda found: f"<!-- {found[1]} -->\n\n{tables[found[1]]}\n", text)
