"""`extends`, before any lock. The expected plan is always one written out in full, by hand."""

import re
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readout import Study
from readout.errors import PlanError
from readout.plan.load import from_tables, load

TEAM = """\
owner = "Growth"

[display]
unit = "person"
units = "people"

[[exclusions]]
name = "staff"
when = { column = "staff", is = 1 }

[events.orders]
path = "logs/orders.csv"
time = "at"
complete_through = 2026-03-01

[events.orders.columns]
spend = { take = "sum", of = "amount", days = 14 }
refunds = { take = "count", where = { column = "kind", is = "refund" }, days = 28 }

[events.views]
path = "logs/views.csv"
columns = { views = { take = "count" } }

[derived.net]
difference = ["spend", "discount"]

[columns.discount]
min = 0

[metrics.revenue]
kind = "mean"
column = "spend"
cap = 500

[metrics.net]
kind = "mean"
column = "net"

[metrics.views]
kind = "mean"
column = "views"

[metrics.refunds]
kind = "mean"
column = "refunds"
better = "lower"

[families.extra]
correction = "benjamini-hochberg"

[hypotheses.G]
metric = "refunds"
harm_margin = 0.1
"""
OWN = """\
format = 1
title = "Offer"
seed = 7
extends = "../team.toml"

[data]
path = "users.csv"
unit = "id"
assigned_at = "since"

[design]
arm = "group"
control = "control"
allocation = { control = 1, offer = 1 }

[hypotheses.H1]
metric = "revenue"
treatment = "offer"
"""
IN_FULL = """
[display]
unit = "person"
units = "people"

[[exclusions]]
name = "staff"
when = { column = "staff", is = 1 }

[events.orders]
path = "../logs/orders.csv"
time = "at"
complete_through = 2026-03-01
columns.spend = { take = "sum", of = "amount", days = 14 }
columns.refunds = { take = "count", where = { column = "kind", is = "refund" }, days = 28 }

[metrics]
revenue = { kind = "mean", column = "spend", cap = 500 }
refunds = { kind = "mean", column = "refunds", better = "lower" }

[hypotheses.G]
metric = "refunds"
treatment = "offer"
harm_margin = 0.1
"""
OWN_REVENUE = '[metrics.revenue]\nkind = "mean"\ncolumn = "paid"\n'


@pytest.fixture
def plan_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan_of(own=OWN, team=TEAM, **others):
        for name, text in {"study/plan": own, "team": team, **others}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / f"{name}.toml").write_text(text, encoding="utf-8")
        return Study(tmp_path / "study").plan

    return plan_of


def refusal(plan_of, *texts, **others):
    with pytest.raises(PlanError) as caught:
        plan_of(*texts, **others)
    return str(caught.value)


def line_of(text, start):
    return next(at for at, line in enumerate(text.splitlines(), 1) if line.startswith(start))


def test_the_merged_plan_is_the_one_written_in_full_with_nothing_unused(plan_of):
    assert plan_of().model_dump() == from_tables(tomllib.loads('owner = "Growth"\n' + OWN + IN_FULL)).model_dump()


def test_a_metric_brings_the_derived_columns_events_and_limits_that_it_needs(plan_of):
    plan = plan_of(OWN.replace('"revenue"', '"net"').replace("[data]", "[data]\noutcomes = ['discount']"))
    assert (list(plan.derived), list(plan.columns)) == (["net"], ["discount"])
    assert {name: list(it.columns) for name, it in plan.events.items()} == {"orders": ["refunds", "spend"]}


def test_an_empty_table_asks_for_a_shared_metric(plan_of):
    plan = plan_of(OWN + "[metrics.views]\n")
    assert plan.events["views"].path == "../logs/views.csv"


def test_single_keys_override_and_a_new_definition_inherits_nothing(plan_of):
    changes = '[metrics.revenue]\ncap_quantile = 0.99\n[hypotheses.G]\nharm_margin = 0.2\n[display]\nunit = "visit"\n'
    plan = plan_of(OWN + changes + '[events.orders]\nquery = "orders.sql"\n[events.views]\npath = "unread.csv"\n')
    revenue, orders = plan.metrics["revenue"], plan.events["orders"]
    assert (revenue.column, revenue.cap, revenue.cap_quantile) == ("spend", None, 0.99)
    assert (plan.hypotheses["G"].harm_margin, plan.display.units) == (0.2, "visits")
    assert (orders.path, orders.query, orders.complete_through, orders.time) == (None, "orders.sql", None, "at")
    assert list(plan.events) == ["orders"]
    assert plan_of(OWN + OWN_REVENUE).metrics["revenue"].cap is None


def test_a_studys_arms_and_exclusions_do_not_mix_with_or_drop_the_shared_ones(plan_of):
    own = OWN + '[[exclusions]]\nname = "repeats"\nrepeats = "drop-all"\n'
    plan = plan_of(own, TEAM + "[design]\nallocation = { control = 1, treatment = 1 }\n")
    assert plan.design.arms == ["control", "offer"]
    assert [it.name for it in plan.exclusions] == ["staff", "repeats"]


def test_a_shared_guardrail_guards_every_treatment(plan_of):
    own = OWN.replace("offer = 1 }", "offer = 1, lift = 1 }") + "[hypotheses.G_lift]\nharm_margin = 0.3\n"
    guardrails = {name: it for name, it in plan_of(own).hypotheses.items() if it.role == "guardrail"}
    assert {name: (it.treatment, it.harm_margin) for name, it in guardrails.items()} == {
        "G_lift": ("lift", 0.3),
        "G_offer": ("offer", 0.1),
    }


QUANTILE = '[metrics.refunds]\nkind = "quantile"\nquantile = 0.9'


@pytest.mark.parametrize(
    ("own", "team", "why"),
    [
        (OWN, TEAM + 'treatment = "coupon"\n', 'it has no arm "coupon"'),
        (OWN.replace('unit = "id"\n', ""), TEAM, "it has no ids"),
        (OWN.replace('assigned_at = "since"\n', ""), TEAM, "it has no times of assignment"),
        (
            OWN.replace("[design]", '[design]\ncluster = "shop"'),
            TEAM.replace('[metrics.refunds]\nkind = "mean"', QUANTILE),
            "its design allows no test of a quantile",
        ),
        (OWN + '[without]\nG = "Nothing is sold here"\n', TEAM, "Nothing is sold here."),
    ],
    ids=["arm", "ids", "times", "design", "waived"],
)
def test_a_guardrail_that_cannot_apply_is_left_out_and_the_readout_says_so(plan_of, own, team, why):
    plan = plan_of(own + OWN_REVENUE, team)
    assert (list(plan.hypotheses), list(plan.metrics), plan.events) == (["H1"], ["revenue"], {})
    (note,) = plan.limitations
    assert '"G"' in note
    assert why in note


def test_a_mistake_in_an_unused_shared_entry_harms_no_study(plan_of):
    broken = TEAM.replace('column = "views"', "colum = 3").replace('{ take = "count" }', '{ take = "all" }')
    assert plan_of(OWN, broken).model_dump() == plan_of().model_dump()


def test_paths_lead_from_the_file_that_names_them(plan_of, tmp_path):
    plan = plan_of(OWN, 'extends = "company/all.toml"\n', **{"company/all": TEAM})
    assert plan.events["orders"].path == "../company/logs/orders.csv"
    assert plan.data.path == "users.csv"


@pytest.mark.parametrize(
    ("old", "new", "start", "key"),
    [
        ("cap = 500", "capp = 500", "capp", "metrics.revenue.capp"),
        ("harm_margin = 0.1", "harm_margin = -1", "harm_margin", "hypotheses.G.harm_margin"),
        ('metric = "refunds"', 'metric = "refund"', 'metric = "refund"', "hypotheses.G.metric"),
        ('column = "staff"', "column = 3", "when", "exclusions.0.when.column"),
        ('owner = "Growth"', "seed = 3", "seed", "seed"),
        ("[display]", "[displai]", "[displai]", "displai"),
    ],
)
def test_a_mistake_in_the_shared_file_is_located_there_once(plan_of, old, new, start, key):
    team = TEAM.replace(old, new)
    own = OWN.replace("offer = 1 }", "offer = 1, gift = 1 }") + "[metrics.revenue]\nmoney = true\n"
    message = refusal(plan_of, own, team)
    assert message.startswith(f"team.toml, line {line_of(team, start)}, {key}: "), message
    assert "\n" not in message


def test_mistakes_in_both_files_are_reported_together(plan_of):
    own = OWN + '[[exclusions]]\nname = "late"\nrepeats = "never"\n'
    first, second = refusal(plan_of, own, TEAM.replace("cap = 500", 'cap = "high"')).splitlines()
    assert first.startswith(f"study/plan.toml, line {line_of(own, 'repeats')}, exclusions.0.repeats: ")
    assert second.startswith(f"team.toml, line {line_of(TEAM, 'cap =')}, metrics.revenue.cap: ")


def test_a_misspelled_name_is_met_with_the_shared_one(plan_of):
    assert 'Did you mean "revenue"?' in refusal(plan_of, OWN.replace('"revenue"', '"revenu"'))
    assert 'Did you mean "staff"?' in refusal(plan_of, OWN + '[without]\nstaf = "No staff"\n')


def test_cycles_long_chains_and_missing_files_are_refused(plan_of):
    cycle = refusal(plan_of, OWN, 'extends = "other.toml"\n', other='\nextends = "./team.toml"\n')
    assert re.match(r"other.toml, line 2, extends: .*cycle: study/plan.toml → team.toml → other.toml → team", cycle)
    assert "cycle" in refusal(plan_of, OWN.replace("../team.toml", "plan.toml"))
    chain = {f"t{at}": f'extends = "t{at + 1}.toml"\n' for at in range(1, 8)}
    assert plan_of(OWN, 'extends = "t2.toml"\n', **chain, t8=TEAM).owner == "Growth"
    assert "at most 8 shared files" in refusal(plan_of, OWN, 'extends = "t1.toml"\n', **chain, t8=TEAM)
    for path in ('"../none.toml"', '".."', '["../team.toml"]', '"..\\team.toml"'):
        assert refusal(plan_of, OWN.replace('"../team.toml"', path)).startswith("study/plan.toml, line 4, extends: ")
    assert refusal(plan_of, OWN, "\n[display\n").startswith("team.toml, line 2: expected TOML")


def test_a_module_beside_the_shared_file_is_not_taken_for_the_studys(plan_of, tmp_path):
    (tmp_path / "logs.py").write_text("def orders(): ...\n")
    message = refusal(plan_of, OWN, TEAM.replace('path = "logs/orders.csv"', 'function = "logs:orders"'))
    assert message.startswith(f"team.toml, line {line_of(TEAM, 'path')}, events.orders.function: ")


JUNK = st.sampled_from(["3", '"x"', "[]", "[1]", "{}", "{ a = 1 }", "[{ a = 1 }]", "{ a = { b = [] } }", "nan"])
KEYS = st.sampled_from(
    [
        "data",
        "design",
        "events",
        "events.orders",
        "events.orders.columns",
        "events.orders.path",
        "metrics",
        "metrics.revenue",
        "hypotheses",
        "hypotheses.G",
        "hypotheses.G.metric",
        "exclusions",
        "derived",
        "columns",
        "without",
        "limitations",
        "segments",
        "families",
    ]
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(key=KEYS, value=JUNK, place=st.sampled_from(["plan", "team"]))
def test_no_value_in_either_file_gives_a_traceback(tmp_path_factory, key, value, place):
    from readout.record.lock import _as_toml

    folder = tmp_path_factory.mktemp("junk")
    for name, text in {"plan": OWN.replace("../", ""), "team": TEAM.replace("2026-03-01", '"2026-03-01"')}.items():
        node = tables = tomllib.loads(text)
        if name == place:
            *outer, last = key.split(".")
            for step in outer:
                node = node.setdefault(step, {})
            node[last] = "JUNK"
        text = "\n".join(f"{key} = {_as_toml(it)}" for key, it in tables.items())
        (folder / f"{name}.toml").write_text(text.replace('"JUNK"', value))
    try:
        outcome = load(folder / "plan.toml").title
    except PlanError as error:
        outcome = str(error)
    assert re.match(r"Offer$|.*(plan|team)\.toml, line \d+, ", outcome)
