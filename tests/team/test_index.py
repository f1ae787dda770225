"""`readout index`, on a folder with a study in every state."""

import csv
import html
import re
import shutil
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scipy import optimize, stats

from fixtures.project import Project
from fixtures.public_data import ROOT
from readout.team.pooling import random_effects


@pytest.fixture(scope="module")
def index(team, tmp_path_factory):
    """Of a copy without the data."""
    root = Project(tmp_path_factory.mktemp("index"))
    shutil.copytree(team.folder, root.folder / "team", ignore=shutil.ignore_patterns("customers.csv"))
    (root.folder / "team/lift-2/plan.toml").unlink()
    ran = root.readout("index", "team", "--csv", "out/index.csv", "--html", "out/index.html").passed()
    with (root.folder / "out/index.csv").open(encoding="utf-8", newline="") as stream:
        rows = {it["study"].removeprefix("team/"): it for it in csv.DictReader(stream)}
    file = root.folder / "out/index.html"
    return SimpleNamespace(root=root, output=ran.output, rows=rows, file=file, page=file.read_text(encoding="utf-8"))


def plots(index):
    """Each forest plot's rows, as text."""
    figures = re.findall(r"(?s)<figure.*?</figure>", index.page)
    return [[html.unescape(re.sub(r"<[^>]*>", "", row)) for row in it.split('<div class="row')[1:-1]] for it in figures]


def paule_mandel(effects, errors):
    """Paule and Mandel's (1982) estimating equation, solved by bisection."""
    effects, variances = np.array(effects), np.square(errors)

    def excess(tau2):
        weights = 1 / (variances + tau2)
        return weights @ (effects - np.average(effects, weights=weights)) ** 2 - (len(effects) - 1)

    tau2 = optimize.brentq(excess, 0, 10 * effects.var(), xtol=1e-30) if excess(0) > 0 else 0
    weights = 1 / (variances + tau2)
    mean, half = np.average(effects, weights=weights), stats.t.isf(0.025, len(effects) - 1) / np.sqrt(weights.sum())
    return mean, mean - half, mean + half


def test_every_study_is_listed_in_its_state_and_a_broken_one_hides_no_other(index):
    complete = ["won", "won-again", "null", "web/two arms", "capped", "lift-1", "lift-2/snapshots", "subgroup"]
    assert {name: it["state"] for name, it in index.rows.items()} == {
        **dict.fromkeys([*complete, "interaction", "churn"], "complete"),
        **dict.fromkeys(["tampered", "a-typo"], "broken"),
        **{"interim": "interim", "given-up": "abandoned", "blind": "blind", "draft": "unlocked"},
    }
    for name, it in index.rows.items():
        assert re.search(rf"^team/{name} +{it['state']}", index.output, re.MULTILINE)
        assert f"team/{name}" in index.page
    assert "effects.json was changed" in index.rows["tampered"]["notes"]
    assert "line 3" in index.rows["a-typo"]["notes"]
    assert index.rows["given-up"]["notes"] == "The offer was withdrawn"
    assert index.rows["lift-2/snapshots"]["flags"] == "No plan names this record"


def test_the_main_effect_is_the_difference_of_the_arms_means(index, team):
    for name, arm in {"won": "offer", "null": "offer", "given-up": "offer", "web/two arms": "gift"}.items():
        means = pd.read_csv(team.folder / name / "customers.csv").groupby("group").spend.mean()
        assert float(index.rows[name]["estimate"]) == pytest.approx(means[arm] - means["control"])
    won, day = index.rows["won"], Project(team.folder / "won").ledger()[-1]["time"][:10]
    assert (won["owner"], won["decision"], won["decided"]) == ("Growth", "ship offer", day)
    assert index.rows["null"]["decision"].startswith("do not ship")
    assert (index.rows["given-up"]["decision"], index.rows["interim"]["decided"]) == ("", "")


def test_each_kind_of_effect_says_what_it_is(index):
    said = {name: it["main_effect"] for name, it in index.rows.items()}
    assert re.fullmatch(r"revenue, offer vs control: \+[\d.]+% \([\d.]+% to [\d.]+%\) lift", said["lift-1"])
    assert "where region is north" in said["subgroup"]
    assert index.rows["subgroup"]["decision"] == "ship offer among units whose region is north"
    assert "interaction with history" in said["interaction"]
    assert said["interim"].endswith("interim look")
    assert re.match(r"churn, .* in mean days without the event, up to 30", said["churn"])
    assert index.rows["churn"]["decision"] == index.rows["interaction"]["decision"] == "no recommendation"


def test_a_blind_or_tampered_study_shows_no_effect(index):
    for name in ("blind", "tampered"):
        assert not any(index.rows[name][key] for key in ("decision", "main_effect", "estimate", "lower", "upper"))
        assert " vs " not in re.search(rf"^team/{name} .*", index.output, re.MULTILINE)[0]
        assert " vs " not in next(row for row in index.page.split("<tr>") if f"team/{name}" in row).split("</tr>")[0]
        assert f"team/{name}" not in str(plots(index))


def test_only_comparable_estimates_are_pooled_and_each_study_gives_its_first(index, team):
    differences, _ = plots(index)
    fold = re.search(r"(?s)<details.*?</details>", index.page)[0]
    left_out = dict(re.findall(r'team/(\S+) ·.*data-head="Why"><span>([^<]*)', fold))
    assert left_out == {
        "won-again": "the same data as team/won",
        "subgroup": "a subgroup",
        "interaction": "an interaction",
        "interim": "interim look",
        "given-up": "abandoned",
    }
    assert {re.search(r"team/(.+) ·", it)[1] for it in differences[:-1]} == {"won", "null", "web/two arms"}
    effects, errors = [], []
    for name in ("won", "null", "web/two arms"):
        arms = pd.read_csv(team.folder / name / "customers.csv").groupby("group").spend
        effects.append(arms.mean()["offer"] - arms.mean()["control"])
        errors.append(np.hypot(arms.sem()["offer"], arms.sem()["control"]))
    shown = re.search(r"of 3 studies(\S+) \((\S+) to (\S+)\)", differences[-1].replace("−", "-")).groups()
    assert list(map(float, shown)) == pytest.approx(paule_mandel(effects, errors), abs=0.051)


def test_lifts_are_pooled_apart_as_log_ratios(index, team):
    _, lifts = plots(index)
    logs, errors = [], []
    for name in ("lift-1", "lift-2"):
        arms = pd.read_csv(team.folder / name / "customers.csv").groupby("group").spend
        logs.append(np.log(arms.mean()["offer"] / arms.mean()["control"]))
        errors.append(np.hypot(*(arms.sem() / arms.mean())))
    shown = re.search(r"of 2 studies\+(\S+)% ", lifts[-1])[1]
    assert float(shown) == pytest.approx(100 * np.expm1(paule_mandel(logs, errors)[0]), abs=0.51)


@pytest.mark.parametrize(("studies", "tau"), [(2, 0), (3, 2), (12, 1)])
def test_the_mean_solves_its_equation_in_any_unit_and_covers_the_truth(studies, tau):
    rng, covered, rounds = np.random.default_rng(0), 0, 200
    for _ in range(rounds):
        unit = 10.0 ** rng.integers(-6, 7)
        errors = rng.uniform(0.5, 2, studies) * unit
        effects = rng.normal(unit, np.hypot(tau * unit, errors))
        mean = random_effects(effects, errors)
        assert (mean.estimate, mean.lower, mean.upper) == pytest.approx(paule_mandel(effects, errors), abs=1e-3 * unit)
        covered += mean.lower <= unit <= mean.upper
    assert stats.binomtest(covered, rounds, 0.95, alternative="less").pvalue > 0.001


def test_records_of_release_0_1_are_listed_and_a_withheld_or_post_hoc_estimate_is_not_pooled(tmp_path):
    for name in ("miscalibrated", "interim"):
        for copy in "ab":
            shutil.copytree(ROOT / "tests/format_1" / name, tmp_path / f"{name}-{copy}")
    ran = Project(tmp_path).readout("index", "--html", "index.html").passed()
    assert "revenue, a vs control: withheld\n" in ran
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert "post hoc" in re.findall(r'data-head="Why"><span>([^<]*)', page)
    # In its estimates.csv H1 is withheld and H2 is flagged, both with an upper limit of 0.025. H3's is 9.07.
    (row,) = [it for plot in plots(SimpleNamespace(page=page)) for it in plot if "miscalibrated-a" in it]
    assert float(re.search(r"to \$([\d.]+)\)", row)[1]) == pytest.approx(9.07, abs=0.5)
    assert "Random-effects mean" not in page


def test_a_folder_of_records_finds_their_plans(team):
    ran = team.readout("index", "won/snapshots").passed()
    assert re.search(r"^won +complete", ran.output, re.MULTILINE)


def test_users_text_stays_text(index):
    assert index.rows["null"]["owner"].startswith("'=HYPERLINK")
    assert "\x1b" not in index.output
    assert "<script" not in index.page
    assert "&lt;script&gt;" in index.page


def test_every_link_leads_to_something(index):
    links = [unquote(it) for it in re.findall(r'<a href="([^#][^"]*)"', index.page)]
    assert sorted(links) == sorted(it["link"] for it in index.rows.values())
    assert all((index.file.parent / it).exists() for it in links)
    assert index.rows["won"]["link"] == "../team/won/snapshots/readout.html"


def test_the_page_fits_a_phone_and_a_desktop_and_asks_for_nothing(index):
    requests = []
    with sync_playwright() as playwright:
        options = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=options).new_page()
        tab.on("request", lambda it: requests.append(it.url))
        tab.goto(index.file.as_uri())
        for width in (390, 1280):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert tab.locator(".mean .span").first.bounding_box()["width"] > 100
    assert requests == [index.file.as_uri()]


def test_mistaken_arguments_are_refused(index):
    assert "expected a folder, found none" in index.root.readout("index", "nowhere").failed()
    assert "expected studies, found none" in index.root.readout("index", "out").failed()
    assert "outside any record" in index.root.readout("index", "--csv", "team/won/snapshots/all.csv").failed()
    data = index.root.folder / "team/won/plan.toml"
    before = data.read_bytes()
    for command in (("index", "--csv"), ("index", "--html"), ("verify", "--markdown")):
        assert "one that this command wrote" in index.root.readout(*command, data).failed()
    assert data.read_bytes() == before
