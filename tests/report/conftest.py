"""The studies whose pages are read, each made once."""

from functools import cache

import numpy as np
import pytest

from fixtures import designs, offers, pages, rehearsals
from fixtures.project import Project

EVERY_DESIGN = """
display = { unit = "shopper", currency = "€", labels = { region = { north = "The North" } } }
gates = { balance = ["history", "region"] }
metrics.revenue = { kind = "mean", column = "spend", money = true, cap = 40 }
metrics.basket = { kind = "ratio", numerator = "spend", denominator = "orders", money = true }
metrics.wait = { kind = "quantile", column = "wait", quantile = 0.9, better = "lower" }
metrics.unsubscribes = { kind = "proportion", column = "unsubscribed", better = "lower" }
hypotheses.H1 = { metric = "revenue", treatment = "offer", received = "opened", bootstrap = true }
hypotheses.H2 = { metric = "basket", treatment = "offer", family = "other" }
hypotheses.H3 = { metric = "wait", treatment = "offer", family = "other" }
hypotheses.G1 = { metric = "unsubscribes", treatment = "offer", harm_margin = 0.001 }
bootstrap = { resamples = 1000 }
segments = { metric = "revenue", dimensions = ["region"], exploratory = ["area"] }
decision = { cost = 0.5, margin = 0.4, cost_grid = { low = 0, high = 2, step = 0.05 } }
"""
REHEARSED = """
rehearsal = { units = 400, replications = 200, columns.y = { mean = 10, sd = 3, effect = 0.8 } }
"""
INTERIM = """
display.unit = "customer"
looks = { units = 2000, at = [0.5, 1] }
decision = { cost = 0.2, population = 100_000 }
"""
TRIAL = """
display.unit = "patient"
decision.rule = "none"
metrics.relapse = { kind = "time-to-event", time = "days", event = "left", horizon = 180 }
metrics.health = { kind = "index", columns = ["spend", "wait"], reverse = ["wait"] }
hypotheses.H1.metric = "relapse"
hypotheses.H2 = { metric = "revenue", treatment = "offer", interaction = "member" }
hypotheses.H3 = { metric = "revenue", treatment = "offer", where = { column = "area", is = 1 }, scale = "relative" }
hypotheses.H4 = { metric = "health", treatment = "offer" }
"""

OWN = """
def test_arms(study):
    study.snapshot("by-arm", study.rows().groupby("group").spend.agg(["size", "mean"]))
    study.snapshot("notes", {"<b>": {"count": 1234}})
    study.snapshot("private", {"unlisted": 1})
"""


def patients():
    rows = designs.trial(600)
    days = np.random.default_rng(1).exponential(np.where(rows.group == "offer", 200, 100))
    rows = rows.assign(days=np.minimum(days, 200).round(), left=(days < 200).astype(int), member=rows.store % 2)
    return rows.assign(spend=rows.spend + 4 * rows.member * (rows.group == "offer"))


def lopsided(rows, rng):
    return rng.random(len(rows)) < 0.35 + 0.3 * (rows.history > 84)


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    def study(name, rows):
        return Project(tmp_path_factory.mktemp(name), offers.PLAN, rows)

    def minimal():
        return pages.recorded(study("minimal", offers.customers()).recorded().record)

    def halted():
        project = study("halted", offers.customers().query("group == 'offer' or customer_id < 500"))
        project.readout("lock").passed()
        project.pytest("--record").failed()
        return pages.recorded(project.record)

    def amended():
        project = study("amended", offers.customers())
        project.write("plan.toml", offers.PLAN + '[display]\nsnapshots = ["by-arm", "notes"]\n')
        project.write("test_own.py", OWN)
        project.recorded()
        project.edit("plan.toml", 'column = "spend"', 'column = "spend"\nbetter = "lower"\ncap = 30')
        project.readout("amend", "--why", "Spend is a cost to us").passed()
        project.pytest("--record").passed()
        return pages.recorded(project.record)

    makers = {
        "email": lambda: pages.recorded(pages.SNAPSHOTS / "email"),
        "audience": lambda: pages.recorded(pages.SNAPSHOTS / "audience"),
        "minimal": minimal,
        "halted": halted,
        "amended": amended,
        "every design": lambda: pages.computed(designs.trial(assign=lopsided), EVERY_DESIGN),
        "interim": lambda: pages.computed(offers.customers(effect=0.5), INTERIM),
        "trial": lambda: pages.computed(patients(), TRIAL),
        "rehearsal": lambda: rehearsals.rehearsing(REHEARSED, tmp_path_factory.mktemp("rehearsal")).conclude([]),
    }
    return cache(lambda name: makers[name]())


@pytest.fixture(params=["email", "audience", "minimal", "halted", "amended", "every design", "trial", "rehearsal"])
def run(request, run_of):
    return run_of(request.param)
