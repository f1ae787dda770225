"""A bug in the first computation breaks the second, on a whole study and on a sample of one."""

import tomllib
from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd
import pytest

from fixtures import designs
from readout.analysis.crosscheck import sources
from readout.analysis.moderators import Moderator
from readout.analysis.planned import Planned
from readout.data import events, exclusions, survival, variables
from readout.data.columns import Columns
from readout.data.units import Units
from readout.stats import statistics
from readout.stats.cox import Cox
from readout.stats.survival import KaplanMeier

TABLES = """
data.assigned_at = "start"
events.orders.path = "orders.csv"
events.orders.time = "at"
events.orders.complete_through = 2026-04-01
events.orders.columns.sales = { take = "sum", of = "amount", days = 7, where = { column = "status", is = "paid" } }
derived.net = { difference = ["spend", "refund"] }
derived.tier = { cases = [{ label = "high", when = { column = "history", above = 100 } }], otherwise = "low" }
exclusions = [
    { name = "staff", when = { column = "store", at_most = 2 } },
    { name = "repeats", repeats = "keep-first" },
]
segments = { metric = "revenue", dimensions = ["tier"] }

[metrics]
capped = { kind = "mean", column = "spend", cap = 32 }
winsorized = { kind = "mean", column = "wait", cap_quantile = 0.9 }
net = { kind = "mean", column = "net" }
tips = { kind = "mean", column = "tip", missing = "zero" }
sales = { kind = "mean", column = "sales" }

[hypotheses]
capped = { metric = "capped", treatment = "offer", family = "none" }
winsorized = { metric = "winsorized", treatment = "offer", family = "none" }
net = { metric = "net", treatment = "offer", family = "none" }
tips = { metric = "tips", treatment = "offer", family = "none" }
sales = { metric = "sales", treatment = "offer", family = "none" }
adjusted = { metric = "revenue", treatment = "offer", family = "none", adjust = ["history", "region"] }
cuped = { metric = "revenue", treatment = "offer", family = "none", cuped = "history" }
"""
EVERY = {"H1", "capped", "winsorized", "net", "tips", "sales", "adjusted", "cuped", "segments-second"}


def shop():
    rng, rows = np.random.default_rng(0), designs.trial(1_000)
    rows = pd.concat([rows, rows.sample(200, random_state=0).assign(spend=lambda it: it.spend + 9)], ignore_index=True)
    n = len(rows)
    rows = rows.assign(
        start=pd.Timestamp("2026-03-01") + pd.to_timedelta(rng.integers(0, 72, n), "h"),
        refund=rng.exponential(2, n).round(2),
        tip=np.where(rng.random(n) < 0.3, np.nan, rng.exponential(3, n).round(2)),
        history=rows.history.mask(rng.random(n) < 0.1),
    )
    orders = pd.DataFrame(
        {
            "customer_id": rng.integers(1, 1_100, 3_000),
            "at": pd.Timestamp("2026-02-28") + pd.to_timedelta(rng.integers(0, 12 * 24, 3_000), "h"),
            "amount": rng.gamma(2, 10, 3_000).round(2),
            "status": rng.choice(["paid", "void"], 3_000, p=[0.8, 0.2]),
        }
    )
    return {"data": rows, "events.orders": orders}


def changed_rule(**changes):
    """Derived columns are made by a rule with these fields in place of its own, where it has them."""

    def bug(derived, columns, rule):
        return derived(columns, rule.model_copy(update={k: v for k, v in changes.items() if getattr(rule, k)}))

    return Columns, "derived", bug


def dropping_all(excluded, plan, *given, **named):
    rules = [it.model_copy(update={"repeats": it.repeats and "drop-all"}) for it in plan.exclusions]
    return excluded(plan.model_copy(update={"exclusions": rules}), *given, **named)


# By name: the function to replace, a faulty one that is given the original, and the commitments that must break.
BUGS = {
    "a cap that is too low": (
        variables, "cap_of", lambda cap_of, units, column, it: it.value - 1 if it.value else cap_of(units, column, it),
        {"capped"},
    ),
    "a cap at the wrong quantile": (
        variables, "quantile_cap", lambda cap, values, share: cap(values, share - 0.01), {"winsorized"},
    ),
    "a difference the wrong way round": (*changed_rule(difference=["refund", "spend"]), {"net"}),
    "cases that lose their last label": (*changed_rule(otherwise=None), {"segments-second"}),
    "missing outcomes dropped and not zeroed": (
        Units, "variable", lambda variable, units, name, fill=None: variable(units, name, fill or None), {"tips"},
    ),
    "a missing covariate taken as zero": (
        variables, "mean_filled", lambda _, units, name: units.variable(name, 0.0), {"cuped"},
    ),
    "a covariate without its indicator of being missing": (
        variables, "terms", lambda terms, *given: [it for it in terms(*given) if it.level != "(missing)"], {"adjusted"},
    ),
    "an exclusion that misses its limit": (
        Columns, "_compared",
        lambda compared, it, name, test, limit: compared(it, name, test.replace("at_most", "below"), limit),
        EVERY,
    ),
    "every repeated id dropped, and not its later rows": (
        exclusions, "excluded", dropping_all, EVERY,
    ),
    "an event window that is an hour too long": (
        events, "span_of", lambda span, days: span(days and days + 1 / 24), {"sales"},
    ),
    "events counted whatever their status": (
        events.EventLog, "_counted", lambda counted, log, rule: counted(log, rule.model_copy(update={"where": None})),
        {"sales"},
    ),
}  # fmt: skip


def plant(monkeypatch, owner, function, bug):
    sound = getattr(owner, function)
    monkeypatch.setattr(owner, function, lambda *given, **named: bug(sound, *given, **named))


def broken(outcomes):
    notes = {key.removeprefix("second:"): it.note for key, it in outcomes.items() if it.status != "kept"}
    assert all("by the second" in note for note in notes.values()), notes
    return set(notes)


SAMPLED = ["a cap at the wrong quantile", "every repeated id dropped, and not its later rows"]


@pytest.fixture
def sampled(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(sources, "MOST_UNITS", 600)
    return request.param


@pytest.mark.parametrize("sampled", [False, True], indirect=True)
def test_with_no_bug_every_commitment_is_kept(base, crosschecked, sampled):
    outcomes = crosschecked(base.variant(shop(), tomllib.loads(TABLES)))
    assert {key.removeprefix("second:"): it.status for key, it in outcomes.items()} == dict.fromkeys(EVERY, "kept")
    assert ("on a seeded sample" in (outcomes["second:H1"].note or "")) == sampled


@pytest.mark.parametrize(
    ("name", "sampled"), [*((it, False) for it in BUGS), *((it, True) for it in SAMPLED)], indirect=["sampled"]
)
def test_a_planted_bug_breaks_just_the_estimates_that_it_touches(base, crosschecked, sampled, monkeypatch, name):
    *bug, touched = BUGS[name]
    plant(monkeypatch, *bug)
    assert broken(crosschecked(base.variant(shop(), tomllib.loads(TABLES)))) == touched


def test_many_events_make_the_sample_smaller(base, crosschecked, monkeypatch):
    """A third of the 3,000 events fit the limit, and so about a third of the 925 or so units are taken."""
    monkeypatch.setattr(sources, "MOST_ROWS", 1_000)
    outcome = crosschecked(base.variant(shop(), tomllib.loads(TABLES)))["second:sales"]
    assert outcome.status == "kept"
    assert 250 < int(outcome.note.split()[-2]) < 370


TRIAL = """
gates.balance = ["visits"]
design = { block = "site", allocation = { control = 1, offer = 1, other = 1 } }
decision.rule = "none"

[metrics]
index = { kind = "index", columns = ["spend", "days"], reverse = ["days"] }
churn = { kind = "time-to-event", time = "days", event = "left", horizon = 6 }

[hypotheses]
index = { metric = "index", treatment = "offer" }
churn = { metric = "churn", treatment = "offer" }
levels = { metric = "churn", treatment = "offer", interaction = "side" }
slope = { metric = "revenue", treatment = "offer", interaction = "age" }
subgroup = { metric = "revenue", treatment = "offer", where = { column = "age", above = 30 } }
lift = { metric = "revenue", contrast = { offer = 1, control = -0.5, other = -0.5 }, scale = "relative" }
"""


def trial():
    rng, place = np.random.default_rng(0), np.arange(300)
    columns = {
        "group": np.resize(["control", "offer", "other"], 300),
        "site": place // 100,
        "side": rng.choice(["east", "west"], 300),
        "age": rng.integers(25, 40, 300),
        "spend": rng.normal(20, 5, 300),
        "days": rng.integers(1, 12, 300),
        "left": rng.binomial(1, 0.6, 300),
        "visits": rng.poisson(4, 300),
    }
    return pd.DataFrame({"customer_id": place} | columns)


def unstratified(estimate, cox):
    return estimate(replace(cox, block=0 * cox.block))


def before_the_horizon(cut, units, metric):
    time, event = cut(units, metric)
    return time, event * (time < metric.horizon).cast(nw.Float64)


TRIAL_BUGS = {
    "an index on the scale of all arms": (
        variables, "index", lambda index, units, name, _: index(units, name, units), "index",
    ),
    "an event at the horizon that does not count": (
        survival, "cut_at_horizon", before_the_horizon, "churn",
    ),
    "a hazard ratio that ignores the blocks": (Cox, "log_hazard_ratio", unstratified, "churn"),
    "a log-rank test that ignores the blocks": (Cox, "log_rank", unstratified, "churn"),
    "curves with limits at the wrong level": (
        KaplanMeier, "limits", lambda limits, curves, alpha: limits(curves, 2 * alpha), "churn",
    ),
    "one curve for both levels of an interaction": (Planned, "by", lambda *_: None, "levels"),
    "an interaction the wrong way round": (
        Moderator, "of", lambda of, *given: replace(it := of(*given), levels=it.levels[::-1]), "levels",
    ),
    "a slope on the wrong column": (
        Moderator, "of", lambda of, units, _: of(units, "visits"), "slope",
    ),
    "a subgroup that takes in its limit": (
        Columns, "_compared",
        lambda compared, it, name, test, limit: compared(it, name, test.replace("above", "at_least"), limit),
        "subgroup",
    ),
    "a contrast's lift over one arm alone": (
        statistics, "baseline", lambda baseline, level, *_: baseline(level), "lift",
    ),
}  # fmt: skip


def test_with_no_bug_a_trial_keeps_every_commitment(base, crosschecked):
    outcomes = crosschecked(base.variant(trial(), tomllib.loads(TRIAL)))
    assert [it.status for it in outcomes.values()] == ["kept"] * 7


@pytest.mark.parametrize("name", TRIAL_BUGS)
def test_a_bug_in_a_trials_estimators_breaks_the_hypothesis_that_it_touches(base, crosschecked, monkeypatch, name):
    *bug, touched = TRIAL_BUGS[name]
    plant(monkeypatch, *bug)
    tables = tomllib.loads(TRIAL)
    it = tables["hypotheses"][touched]
    metrics = {key: metric for key, metric in tables["metrics"].items() if key == it["metric"]}
    tables |= {"metrics": metrics, "hypotheses": {touched: it}}
    assert broken(crosschecked(base.variant(trial(), tables))) == {touched}
