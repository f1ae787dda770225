"""`readout init` on an exposure log and tables of events. Expected values are pandas'."""

import os
import pty
import re
import subprocess
import sys
import tomllib

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fixtures.project import Project
from readout import ReadoutError, Study
from readout.cli import app

START, DAY, USERS = pd.Timestamp("2026-03-02"), pd.Timedelta(days=1), 1_200
FILES = ("exposures.csv", "orders.csv")


def logs():
    """Ten days of enrolment, with orders from 35 days before them to 20 after. All three ids are serial numbers."""
    rng = np.random.default_rng(0)

    def times(first, last, size):
        return START + pd.to_timedelta(rng.integers(first * 86_400, last * 86_400, size), unit="s")

    users = pd.DataFrame({"user_id": np.arange(USERS), "variant": rng.choice(["control", "new"], USERS)})
    users["device"] = rng.choice(["desktop", "mobile"], USERS)
    exposures = users.loc[users.index.repeat(1 + rng.poisson(3, USERS))]
    exposures = exposures.assign(exposed_at=times(0, 10, len(exposures))).sample(frac=1, random_state=0)
    exposures.insert(0, "exposure_id", np.arange(len(exposures)))
    buyers = np.repeat(np.arange(USERS + 200), rng.poisson(rng.gamma(2, 2, USERS + 200)))
    is_new = np.isin(buyers, users.user_id[users.variant == "new"])
    orders = {
        "order_id": np.arange(len(buyers)),
        "user_id": buyers,
        "ordered_at": times(-35, 30, len(buyers)),
        "discount_amount": rng.integers(0, 5, len(buyers)),
        "total": rng.gamma(4, 10, len(buyers)).round(2),
        "delivery_minutes": rng.normal(40 - 6 * is_new, 5).round(),
    }
    return exposures, pd.DataFrame(orders)


EXPOSURES, ORDERS = logs()


def by_user(exposures=EXPOSURES, orders=ORDERS, days=14, before=28):
    users = exposures.sort_values("exposed_at").drop_duplicates("user_id").set_index("user_id")
    orders = orders.join(users.exposed_at, on="user_id", how="inner")
    day = (orders.ordered_at - orders.exposed_at) / DAY
    after, earlier = (orders[day.between(*it, "left")].groupby("user_id") for it in ((0, days), (-before, 0)))
    made = {
        "revenue": after.total.sum(),
        "orders": after.size(),
        "bought": after.size().clip(upper=1),
        "minutes": after.delivery_minutes.sum(),
        "deliveries": after.delivery_minutes.count(),
        "revenue_before": earlier.total.sum(),
        "orders_before": earlier.size(),
    }
    return users.assign(**{name: it.reindex(users.index, fill_value=0) for name, it in made.items()})


def cuped(users, outcome="revenue", covariate="revenue_before"):
    slope = users[outcome].cov(users[covariate]) / users[covariate].var()
    return (users[outcome] - slope * users[covariate]).groupby(users.variant).mean().diff()["new"]


def ratio(users, numerator, denominator):
    totals = users.groupby("variant")[[numerator, denominator]].sum()
    return (totals[numerator] / totals[denominator]).diff()["new"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    project.save(EXPOSURES, "exposures.csv")
    project.save(ORDERS, "orders.csv")
    return project


def init(*arguments):
    done = CliRunner().invoke(app, ["init", *arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def text(project, folder="."):
    return re.sub(r"seed = \d+\n", "", (project.folder / folder / "plan.toml").read_text())


def draft(project):
    return tomllib.loads(text(project))


def test_two_logs_are_drafted_locked_and_recorded_as_they_stand(project):
    said = project.readout("init", *FILES).passed()
    for words in ("in the 14 days from assignment", "28 days before", "keeps its first row", "Higher is taken"):
        assert words in said
    assert "halts" not in said
    assert '# balance = ["revenue_before", "orders_before", "device"]' in text(project)
    found, users = project.recorded().estimates().estimate, by_user()
    expected = [cuped(users), cuped(users, "bought", "orders_before"), ratio(users, "revenue", "orders")]
    assert list(found[["H1", "H2", "H3"]]) == pytest.approx(expected)
    project.commit()
    assert not set(FILES) & set(project.run("git", "ls-files").output.split())


def test_the_order_of_the_files_does_not_matter(project):
    project.save(ORDERS.assign(product_variant=np.where(ORDERS.index % 2, "red", "blue")), "orders.csv")
    init(*FILES, "--into", "a")
    init(*reversed(FILES), "--into", "b")
    assert text(project, "a") == text(project, "b")


@pytest.mark.parametrize(("ours", "theirs"), [("user_id", "customer_id"), ("id", "buyer"), ("nummer", "kunde")])
def test_the_ids_are_found_under_other_names(project, ours, theirs):
    project.save(EXPOSURES.rename(columns={"user_id": ours}), "exposures.csv")
    project.save(ORDERS.rename(columns={"user_id": theirs}), "orders.csv")
    init(*FILES)
    assert (draft(project)["data"]["unit"], draft(project)["events"]["orders"]["unit"]) == (ours, theirs)
    assert sum(Study().gates.arms.values()) == USERS


def test_nothing_depends_on_who_is_in_which_arm(project):
    """So it holds neither an outcome by arm nor the repeat rows of one."""
    spenders, regulars = by_user().revenue > 30, EXPOSURES.user_id.value_counts() > 3
    seen = set()
    for into, is_new in (("a", spenders), ("b", regulars), ("c", by_user().variant == "new")):
        project.save(EXPOSURES.assign(variant=np.where(is_new[EXPOSURES.user_id], "new", "control")), "exposures.csv")
        seen.add((*init(*FILES, "--into", into).splitlines()[1:], text(project, into)))
    assert len(seen) == 1


def in_zone(times, zone="Asia/Tokyo"):
    return times.dt.tz_localize("UTC").dt.tz_convert(zone)


def test_a_zone_is_never_guessed_and_the_remedy_works(project):
    project.save(EXPOSURES.assign(exposed_at=in_zone(EXPOSURES.exposed_at, "UTC")), "exposures.csv")
    project.save(ORDERS.assign(ordered_at=in_zone(ORDERS.ordered_at).dt.tz_localize(None)), "orders.csv")
    assert "halts until you set `timezone`" in init(*FILES)
    assert "expected times on one clock" in project.pytest().failed()
    project.edit("plan.toml", '# timezone = "Area/City"', 'timezone = "Asia/Tokyo"')
    assert pytest.approx(cuped(by_user())) == project.recorded().estimates().estimate.H1


def test_a_column_that_mixes_offsets_with_none_takes_the_zone_from_a_flag(project):
    times = ORDERS.ordered_at.astype(str) + np.where(ORDERS.index % 2, "Z", "")
    project.save(ORDERS.assign(ordered_at=times), "orders.csv")
    assert "--timezone" in init(*FILES, "--into", "unsaid")
    assert "halts" not in init(*FILES, "--timezone", "UTC")
    assert sum(Study().gates.arms.values()) == USERS


def test_dated_events_need_same_day_and_the_remedy_works(project):
    dated = ORDERS.assign(ordered_at=ORDERS.ordered_at.dt.normalize())
    project.save(dated, "orders.csv")
    assert "--same-day" in init(*FILES, "--days", "7", "--metric", "total")
    assert "dates alone" in project.pytest().failed()
    project.edit("plan.toml", "# same_day", "same_day")
    users = by_user(EXPOSURES.assign(exposed_at=EXPOSURES.exposed_at.dt.normalize()), dated, days=7)
    assert pytest.approx(cuped(users)) == project.recorded().estimates().estimate.H1


def test_a_terminal_is_asked_for_the_zone_the_same_day_and_the_direction(project):
    project.save(EXPOSURES.assign(exposed_at=in_zone(EXPOSURES.exposed_at)), "exposures.csv")
    project.save(ORDERS.assign(ordered_at=ORDERS.ordered_at.dt.date), "orders.csv")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"equal\nAsia/Tokyo\nbefore\norders\nlowr\nlower\n")
    subprocess.run([sys.executable, "-m", "readout", "init", *FILES], stdin=terminal, check=True, timeout=120)
    os.close(keyboard), os.close(terminal)
    plan = Study().plan
    assert (plan.data.timezone, plan.events["orders"].same_day) == ("Asia/Tokyo", "before")
    assert {name: it.better for name, it in plan.metrics.items()} == {"orders": "lower"}


def test_faster_delivery_is_a_gain_and_an_order_without_a_delivery_is_left_out(project):
    orders = ORDERS.assign(delivery_minutes=ORDERS.delivery_minutes.where(ORDERS.index % 9 > 0))
    project.save(orders, "orders.csv")
    said = init(*FILES, "--metric", "delivery_minutes", "--allocation", "equal")
    assert 'Lower is taken to be better for "delivery_minutes". If not, use --higher-is-better' in said
    effect = ratio(by_user(orders=orders), "minutes", "deliveries")
    assert pytest.approx(effect) == project.recorded().estimates().estimate.H1
    assert effect < -5
    page = (project.record / "readout.md").read_text()
    assert "a gain" in page
    assert "a harm" not in page


@pytest.mark.parametrize(("since", "window"), [(-10, [-10, 0]), (0, None)])
def test_the_pre_period_is_as_long_as_the_export_allows(project, since, window):
    project.save(ORDERS[ORDERS.ordered_at >= START + since * DAY], "orders.csv")
    assert ("Too few precede the test" in init(*FILES)) == (window is None)
    assert draft(project)["events"]["orders"]["columns"].get("revenue_before", {}).get("days") == window
    assert ("cuped" in draft(project)["hypotheses"]["H1"]) == (window is not None)


def test_a_short_export_gets_a_short_window(project):
    project.save(ORDERS[ORDERS.ordered_at < START + 20 * DAY], "orders.csv")
    assert "in the 7 days from assignment" in init(*FILES)


def test_open_windows_are_said_and_the_suggested_tables_work(project):
    project.save(orders := ORDERS[ORDERS.ordered_at < START + 20 * DAY], "orders.csv")
    assert "for an interim look" in init(*FILES, "--days", "14")
    plan, mark, suggested = (project.folder / "plan.toml").read_text().partition("# [looks]")
    project.write("plan.toml", plan.replace("# balance", "balance") + re.sub("(?m)^# ", "", mark + suggested))
    found, users = project.recorded().estimates().estimate, by_user()
    mature = users[users.exposed_at + 14 * DAY <= orders.ordered_at.nlargest(2).min()]
    assert pytest.approx(cuped(mature)) == found.H1
    assert not project.section("effects")["look"]["final"]
    assert {"guardrail", "segment.new.device.mobile"} <= set(found.index)


def test_a_folder_a_glob_and_a_second_table_of_events(project):
    for name, table in (("exposures", EXPOSURES), ("orders", ORDERS)):
        (project.folder / name).mkdir()
        table[:100].to_parquet(f"{name}/0.parquet", index=False)
        table[100:].to_parquet(f"{name}/1.parquet", index=False)
    project.save(ORDERS[["user_id", "ordered_at", "total"]][::4], "refunds.csv")
    init("refunds.csv", "exposures", "orders/*.parquet")
    assert {name: it["better"] for name, it in draft(project)["metrics"].items()} == {
        **dict.fromkeys(["revenue", "conversion", "revenue_per_order"], "higher"),
        **dict.fromkeys(["refunds_total", "any_refunds"], "lower"),
    }
    assert sum(Study().gates.arms.values()) == USERS
    with pytest.raises(ReadoutError, match="name their folder"):
        init("exposures/0.parquet", "exposures/1.parquet", "--into", "parts")


def test_events_without_times_are_drafted_with_a_warning(project):
    project.save(ORDERS.drop(columns="ordered_at"), "orders.csv")
    assert "every event counts" in init(*FILES)
    assert sum(Study().gates.arms.values()) == USERS


def test_an_unreadable_time_is_said_with_its_line(project):
    project.save(ORDERS.assign(ordered_at=ORDERS.ordered_at.astype(str).where(ORDERS.index != 5, "soon")), "orders.csv")
    assert 'orders.csv, line 7, column "ordered_at"' in init(*FILES)
    project.save(ORDERS.assign(ordered_at=46_083 + (ORDERS.ordered_at - START) / DAY), "orders.csv")
    assert "Format the column as dates" in init(*FILES, "--into", "serial")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ordrs.csv", "ordrs.csv: expected a data file"),
        ("blank.csv", "blank.csv: expected rows"),
        ("products.csv", "expected ids that exposures.csv also has"),
        ("orders.csv --timezone Paris", 'Did you mean "Europe/Paris"'),
        ("orders.csv --metric convrsion", 'Did you mean "conversion"'),
        ("orders.csv --amount totl", 'Did you mean "total"'),
        ("orders.csv --assigned-at exposd", 'Did you mean "exposed_at"'),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(project, arguments, message):
    project.save(ORDERS[["order_id", "total"]], "products.csv")
    project.save(ORDERS[:0], "blank.csv")
    with pytest.raises(ReadoutError, match=message):
        init("exposures.csv", *arguments.split())
    assert not (project.folder / "plan.toml").exists()
