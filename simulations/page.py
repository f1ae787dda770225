"""Fills the tables of docs/simulations.md. Each follows a comment that names its simulations."""

import re
from pathlib import Path

import pandas as pd

from simulations import battery

PATH = Path(__file__).parents[1] / "docs" / "simulations.md"
INTERVAL = ("bias", "above", "below", "width", "power")
TABLE = re.compile(r"^<!-- ([\w, ]+) -->\n\n?(?:\|.*\n)*", re.MULTILINE)


def _shown(figure):
    text = f"{round(figure.value, 2) + 0:.2f}" if figure.name in ("bias", "width") else f"{figure.value * 100:.1f}"
    return f"**{text}**" if figure.known_to_fail else text


def _markdown(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _worst_cases(figures):
    """For a simulation that crosses too many worlds to list."""
    rows = []
    for method, own in figures.groupby("method"):
        worst = [_shown(max(own[own.name == name].itertuples(), key=lambda it: abs(it.value))) for name in INTERVAL[:4]]
        rows.append([f"`{method}`", str(own.world.nunique()), *worst])
    return _markdown(["Method", "Worlds", "Bias", "Above, %", "Below, %", "Width"], rows)


def _tables(names):
    if names == ["combinations"]:
        return _worst_cases(battery.recorded("combinations"))
    intervals, rates = [], []
    for (world, method, runs), group in pd.concat(map(battery.recorded, names)).groupby(
        ["world", "method", "replications"], sort=False
    ):
        shown, case = {it.name: _shown(it) for it in group.itertuples()}, [world, f"`{method}`", f"{runs:,}"]
        if "above" in shown:
            intervals.append([*case, *(shown.get(name, "") for name in INTERVAL)])
        else:
            rates.append([*case, "; ".join(f"{name} {text}" for name, text in shown.items())])
    if rates:
        return _markdown(["World", "Method", "Runs", "Rates, %"], rates)
    return _markdown(["World", "Method", "Runs", "Bias", "Above, %", "Below, %", "Width", "Power, %"], intervals)


def refreshed():
    text = PATH.read_text(encoding="utf-8")
    assert sorted(name for names in TABLE.findall(text) for name in names.split(", ")) == sorted(battery.SIMULATIONS)
    return TABLE.sub(lambda found: f"<!-- {found[1]} -->\n\n{_tables(found[1].split(', '))}", text)
