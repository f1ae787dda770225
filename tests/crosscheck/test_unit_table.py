"""On random rules and awkward cells, the engine and pandas build the same table of units."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fixtures import offers, studies
from readout.analysis.crosscheck import sources
from readout.analysis.effects import effects
from readout.results.sections import Sections
from readout.workflow.computation import Computation

START = pd.Timestamp("2026-03-01")
VALUES = {
    "number": [0, 1, 2.5, -3, True],
    "word": ["a", "b", "yes", True, 1],
    "joined": ["2026-03-01", "2026-03-02", "2026-03-02T12:00:00", "2026-03-02T13:00:00+01:00"],
}


def condition(rng):
    def pick(options):
        return options[rng.integers(len(options))]

    column = pick(list(VALUES))
    ordered = [] if column == "word" else ["above", "at_least", "below", "at_most"]
    test = pick(["is", "is_not", "one_of", "not_one_of", "missing", *ordered])
    values = VALUES[column][:4] if test in ordered else VALUES[column]
    value = (
        pick([True, False]) if test == "missing" else [pick(values), pick(values)] if "one_of" in test else pick(values)
    )
    return {"column": column, test: value}


def conditions(rng):
    return [condition(rng) for _ in range(rng.integers(1, 3))]


def table(rng, n):
    cells = {
        "id": rng.integers(0, 500, n),
        "number": rng.choice([0, 1, 2.5, -3, 1e-5], n),
        "word": rng.choice(["a", "b", "yes", "TRUE", "1", "(missing)"], n),
        "joined": START + pd.to_timedelta(rng.integers(0, 6, n) * 12, "h"),
    }
    return pd.DataFrame(cells).apply(lambda it: it if it.name == "id" else it.mask(rng.random(n) < 0.15))


@pytest.mark.parametrize("seed", range(12))
def test_random_conditions_events_derivations_and_exclusions(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 4 == 3:
        monkeypatch.setattr(sources, "MOST_UNITS", 100)
    rows, log = table(rng, 700), table(rng, 3_000)
    rows = rows.assign(
        arm=np.where((rows.id % 2 == 1) ^ (rng.random(len(rows)) < 0.05), "offer", "control"),
        start=START + pd.to_timedelta(rng.integers(0, 8, len(rows)) * 6, "h"),
        y=rng.normal(0, 1, len(rows)).round(1),
    )
    log["at"] = START + pd.to_timedelta(rng.integers(-4, 20, len(log)) * 6, "h")
    log["amount"] = np.where(rng.random(len(log)) < 0.02, np.nan, rng.integers(-2, 9, len(log)) / 10)
    columns = {
        "total": {"take": "sum", "of": "amount", "days": 1.5},
        "count": {"take": "count", "where": conditions(rng)},
        "any": {"take": "any", "days": 2, "where": conditions(rng)},
    }
    events = {"path": "log.csv", "time": "at", "complete_through": "2026-04-01", "columns": columns}
    events |= [{}, {"same_day": "after"}, {"same_day": "before"}][seed % 3]
    derived = {
        "flag": {"when": conditions(rng)},
        "large": {"when": {"column": "total", "at_least": 0.6}},
        "all": {"sum": ["y", "total", "count"]},
        "scaled": {"product": ["all", "count"]},
        "each": {"quotient": ["y", "count"]},
        "gain": {"difference": ["y", "number"]},
        "case": {
            "cases": [{"label": it, "when": conditions(rng)} for it in "pq"],
            **[{}, {"otherwise": "r"}][seed % 2],
        },
        "cell": {"cross": ["number", "joined", "case"]},
    }
    exclusions = [
        {"name": "some", "when": [condition(rng), {"column": "number", "is": 1}]},
        {"name": "repeats", "repeats": rng.choice(["keep-first", "drop-crossovers", "drop-all"]).item()},
    ]
    names = [*columns, "large", "all", "scaled", "each", "gain"]
    missing = {name: "drop" if name != "each" and rng.random() < 0.5 else "zero" for name in names}
    zone = ["UTC", "Pacific/Auckland"][seed % 2]
    plan = studies.plan_of(
        data={"path": "units.csv", "unit": "id", "assigned_at": "start", "outcomes": ["y"], "timezone": zone},
        events={"log": events},
        columns={"joined": {"type": "time", "required": False}},
        derived=derived,
        exclusions=exclusions[:: rng.choice([-1, 1])],
        metrics={name: {"kind": "mean", "column": name, "missing": missing[name]} for name in names},
        hypotheses={name: {"metric": name, "treatment": "offer", "family": "none"} for name in names},
        decision={"metric": "all"},
        segments={"metric": "all", "dimensions": ["flag", "case", "cell", *VALUES]},
    )
    assert disagreements(plan, {"data": rows, "events.log": log}) == []


@pytest.mark.parametrize("unit", [{}, {"unit": "customer_id"}])
def test_a_sample_takes_the_same_rows_of_a_holdout_in_a_second_file(unit, monkeypatch):
    monkeypatch.setattr(sources, "MOST_UNITS", 300)
    rows = offers.customers().rename(columns={"group": "arm", "spend": "y"})
    plan = studies.plan_of(
        data={"path": "units.csv", **unit},
        targeting={
            "metric": "y",
            "features": ["history"],
            "holdout": {"path": "later.csv"},
            "rankings": {"uplift": {"learner": "sklearn.linear_model:LinearRegression"}},
        },
        decision={"cost": 1.0},
    )
    assert disagreements(plan, {"data": rows[:600], "targeting.holdout": rows[600:]}) == []


def disagreements(plan, frames):
    study = Computation(plan, Path(), [], frames)
    recorded = effects(study.units)
    compared = [it for name in plan.hypotheses for it in study.second.of_hypothesis(name, recorded)]
    compared += study.second.of_segments(study.stage("segments", Sections())) if plan.segments else []
    assert {it.id for it in compared} >= {it.main.id for it in recorded.hypotheses if hasattr(it.main, "se")} != set()
    return [it for it in compared if not it.agrees]
