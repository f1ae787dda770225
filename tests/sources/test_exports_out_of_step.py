"""Logs that start late, stop early or run on past the test. Expected values are by pandas, in fixtures/shop.py."""

import pandas as pd
import pytest
from scipy import stats

from fixtures import shop
from fixtures.project import Project

FINAL = shop.export("2026-04-20")
EXPOSURES, ORDERS = FINAL["exposures"], FINAL["orders"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, shop.plan_text().partition("[segments]")[0])


def recording(project, tables):
    for name, rows in tables.items():
        project.save(rows, f"{name}.csv")
    if not project.record.exists():
        project.readout("lock").passed()
        project.commit("Lock")
    return project.pytest("--record")


def test_an_old_export_of_units_beside_fresh_events_is_flagged(project):
    ran = recording(project, FINAL | {"exposures": shop.export("2026-03-25")["exposures"]}).passed()
    # Eleven dates, less the hour that the clocks went forward.
    assert "Found no new unit in the 10 days up to `ends`." in ran


def test_events_that_start_after_the_first_windows_halt(project):
    ran = recording(project, FINAL | {"orders": ORDERS[ORDERS.ordered_at >= "2026-03-19"]}).failed()
    assert "an export that starts later" in ran


def test_events_that_always_come_after_a_delay_do_not(project):
    exposed = ORDERS.user_id.map(shop.by_user(FINAL).exposed_at.dt.tz_localize(None))
    delayed = ORDERS[exposed + pd.Timedelta(days=6) < ORDERS.ordered_at]
    project.edit("plan.toml", ', cuped = "spend_before"', "")
    project.edit("plan.toml", '["spend_before", "device"]', '["device"]')
    recording(project, FINAL | {"orders": delayed}).passed()


def test_a_rollout_after_the_last_window_makes_no_crossovers(project):
    rollout = EXPOSURES[:500].assign(variant="new", exposed_at=pd.Timestamp("2026-04-20 12:00", tz="UTC"))
    project.edit("plan.toml", "keep-first", "drop-crossovers")
    recording(project, FINAL | {"exposures": pd.concat([EXPOSURES, rollout])}).passed()
    assert project.section("gates")["arms"] == shop.by_user(FINAL).variant.value_counts().to_dict()


def test_a_rollout_after_the_last_window_makes_no_repeats(project):
    once = EXPOSURES.sort_values("exposed_at", kind="stable").drop_duplicates("user_id")
    rollout = once[:500].assign(variant="new", exposed_at=pd.Timestamp("2026-04-20 12:00", tz="UTC"))
    project.edit("plan.toml", "keep-first", "drop-all")
    recording(project, FINAL | {"exposures": pd.concat([once, rollout])}).passed()
    assert project.section("gates")["arms"] == shop.by_user(FINAL).variant.value_counts().to_dict()


def test_an_exclusion_by_events_cannot_stand_above_the_rule_that_finds_the_first_row(project):
    rule = '[[exclusions]]\nname = "big spenders"\nwhen = { column = "spend_before", above = 500 }\n\n'
    project.edit("plan.toml", "[[exclusions]]", rule + "[[exclusions]]")
    assert 'expected the rule "repeat visits" first' in project.readout("lock").failed()
    project.edit("plan.toml", rule, "")
    project.edit("plan.toml", "[events.orders]", rule + "[events.orders]")
    project.readout("lock").passed()


def test_a_row_that_arrives_late_is_counted_and_one_that_changed_is_flagged(project, tmp_path_factory):
    first = shop.export("2026-04-08")
    late = first["exposures"].index[-200]
    first["exposures"] = first["exposures"].drop(late)
    recording(project, first).passed()
    project.commit("Look 1")
    other = Project(tmp_path_factory.mktemp("other"), (project.folder / "plan.toml").read_text(encoding="utf-8"))
    recording(other, first).passed()

    recording(project, FINAL).passed()
    (look,) = (it for it in project.ledger() if it["event"] == "look")
    assert "changes" not in look
    assert look["details"]["late_events"] > 0

    recording(other, FINAL | {"exposures": EXPOSURES.assign(device=["tablet", *EXPOSURES.device[1:]])}).passed()
    assert next(it for it in other.ledger() if it["event"] == "look")["changes"]


def test_a_final_look_with_no_new_units_reports_its_true_share_and_spends_what_is_left(project):
    early = {"exposures": shop.export("2026-03-20")["exposures"]}
    project.edit("plan.toml", "[0.5, 1]", "[0.25, 1]")
    recording(project, shop.export("2026-04-04") | early).passed()
    recording(project, FINAL | early).passed()
    look, share = project.section("effects")["look"], early["exposures"].user_id.nunique() / 4_000
    assert look["shares"] == pytest.approx([share, share])
    # Lan and DeMets' O'Brien-Fleming spending, with 2.5% on each side.
    assert look["nominal_alpha"] == pytest.approx(0.05 - 4 * stats.norm.sf(stats.norm.isf(0.0125) / share**0.5))


def test_a_few_events_of_strangers_do_not_halt_a_running_test_and_their_table_is_named(project):
    tickets = '[events.tickets]\npath = "tickets.csv"\ntime = "at"\ncolumns.asked = { take = "any", days = 7 }\n\n'
    project.edit("plan.toml", "[design]", tickets + "[design]")
    few = pd.DataFrame({"user_id": ["guest1", "guest2"], "at": ["2026-03-03 10:00", "2026-03-04 11:00"]})
    ran = recording(project, shop.export("2026-04-08") | {"tickets": few}).failed()
    assert "[events.tickets] reaches least far" in ran
    assert "ids that [data] also has" not in ran
