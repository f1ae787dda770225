"""A paper's tables and diagram. Expected values come from pandas on the rows, and text is read back from real PDFs."""

import csv
import io
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fixtures import designs, offers, pages, studies
from fixtures.project import Project
from readout.data.units import Units
from readout.record.export import estimates_csv
from readout.report import paper
from readout.report.blocks import Table
from readout.report.formatting import Formatter
from readout.report.paper import files
from readout.report.phrases import Number, Phrase, Small
from readout.results.sections import Sections

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
OLD = sorted(it.parent for it in (Path(__file__).parents[1] / "format_1").glob("*/snapshots/gates.json"))
TRIAL = """
design.cluster = "store"
gates.balance = ["history", "region"]
exclusions = [
    { name = "closed stores", when = { column = "store_number", below = 3 } },
    { name = "staff", when = { column = "staff", is = 1 } },
]
metrics.orders = { kind = "mean", column = "orders", missing = "drop" }
metrics.opens = { kind = "proportion", column = "left" }
metrics.churn = { kind = "time-to-event", time = "days", event = "left", horizon = 100 }
metrics.engagement = { kind = "index", columns = ["spend", "wait"] }
hypotheses.H2 = { metric = "churn", treatment = "offer" }
hypotheses.H3 = { metric = "revenue", treatment = "offer", where = { column = "region", is = "north" } }
hypotheses.H4 = { metric = "revenue", treatment = "offer", interaction = "member" }
hypotheses.H5 = { metric = "opens", treatment = "offer", scale = "relative", family = "none", alternative = "better" }
hypotheses.H6 = { metric = "engagement", treatment = "offer", adjust = ["age"] }
hypotheses.H7 = { metric = "orders", treatment = "offer" }
"""
ASCII = [
    r"[1pt] # $x$ % & _ { ~ ^^5c ^^M \input{x} }",
    "* <b>\"q\"</b> 'a' `b` | --- ,, << !` &amp; ]]>",
    "two\n\nlines \\\\ \\end{longtable}",
    "é − € ≥ 5",
]
CJK = "中文の腕"
ARMS = ["control", *ASCII, CJK, "a very long name for an arm, " * 3 + "W" * 40]


@pytest.fixture(scope="module")
def trial():
    """Its rows, those that are analysed, and its run."""
    rows, rng = designs.trial(1_200, assign=designs.by_store), np.random.default_rng(1)
    rows = rows.assign(
        store_number=rows.store,
        staff=(rng.random(1_200) < 0.05).astype(int),
        history=rows.history.mask(rng.random(1_200) < 0.1),
        orders=rows.orders.mask(rng.random(1_200) < 0.05),
        age=rng.integers(18, 80, 1_200),
        member=rng.integers(0, 2, 1_200),
        days=rng.exponential(np.where(rows.group == "offer", 150, 75)).round(),
        left=rng.integers(0, 2, 1_200),
    )
    return rows, rows.query("store >= 3 and staff == 0"), pages.computed(rows, TRIAL)


@pytest.fixture(scope="module")
def awkward():
    rows = offers.customers(420).assign(group=np.resize(ARMS, 420), region=np.repeat(ASCII, 105), staff=0)
    tables = {
        "title": ASCII[0],
        "design": {"allocation": dict.fromkeys(ARMS, 1)},
        "gates": {"balance": ["region"]},
        "exclusions": [{"name": ASCII[1], "when": {"column": "staff", "is": 1}}],
        "hypotheses": {
            "H1": {"treatment": ARMS[1]},
            "H2": {"metric": "revenue", "contrast": {ARMS[2]: 0.5, CJK: 0.5, "control": -1}, "treatment": "either"},
        },
        "display": {"currency": "€"},
        "metrics": {"revenue": {"money": True}},
    }
    return rows, pages.computed(rows, tables)


def tables_of(run):
    """Each table of the Markdown as GitHub shows it: its rows of cells."""
    html = GITHUB.render(files.contents(run)["tables.md"])
    found = map(ElementTree.fromstring, re.findall(r"(?s)<table>.*?</table>", html))
    return [[["".join(cell.itertext()).strip() for cell in row] for row in it.iter("tr")] for it in found]


def under_hypothesis(run, name):
    """Its rows of the effects table by their first cells, with "" for its own."""
    head, *rows = tables_of(run)[-1]
    start = next(at for at, row in enumerate(rows) if row[0].startswith(f"{name}: "))
    end = next((at for at, row in enumerate(rows) if at > start and re.match(r"H\d: ", row[0])), len(rows))
    return {row[0] if at else "": dict(zip(head, row, strict=True)) for at, row in enumerate(rows[start:end])}


def boxes_of(svg):
    groups = ElementTree.fromstring(svg).findall("{*}g")
    return [" ".join(" ".join("".join(line.itertext()) for line in it.findall("{*}text")).split()) for it in groups]


def squeezed(text):
    return "".join(text.split())


def reads(text, value):
    return pages.reads_as(text, value, "")


def baseline(rows, **tables):
    return studies.computation(studies.plan_of(**tables), rows).stage("gates", Sections()).baseline


def two_arms(**columns):
    rows = pd.DataFrame(columns)
    return rows.assign(arm=np.resize(["control", "offer"], len(rows)), y=np.arange(len(rows)) % 7)


def test_the_baseline_table_is_what_pandas_finds(trial):
    _, kept, run = trial
    arms = [kept[kept.group == arm] for arm in ("control", "offer")]

    def share(test):
        return [f"{test(it).sum()} ({test(it).mean():.1%})" for it in arms]

    assert tables_of(run)[0] == [
        ["Characteristic", "control", "offer"],
        ["Units, N", *(str(len(it)) for it in arms)],
        ["Clusters (store)", *(str(it.store.nunique()) for it in arms)],
        ["history, mean (SD)", *(f"{it.history.mean():.1f} ({it.history.std():.1f})" for it in arms)],
        ["Missing", *share(lambda it: it.history.isna())],
        ["region, n (%)", "", ""],
        *([level, *share(lambda it, level=level: it.region == level)] for level in ("north", "south", "west")),
        ["member = 1, n (%)", *share(lambda it: it.member == 1)],
        ["age, mean (SD)", *(f"{it.age.mean():.1f} ({it.age.std():.1f})" for it in arms)],
    ]


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**16), st.sampled_from([-3, 0, 1e9]), st.sampled_from([0, 0.3, 0.7]), st.booleans())
def test_a_mean_and_its_deviation_leave_out_the_empty_cells(seed, centre, empty, balanced):
    rng = np.random.default_rng(seed)
    rows = two_arms(x=np.where(rng.random(200) < empty, np.nan, rng.normal(centre + np.arange(200) % 2, 2)))
    adjusted = {"hypotheses": {"H1": {"metric": "y", "treatment": "offer", "adjust": ["x"]}}}
    found = baseline(rows, **({"gates": {"balance": ["x"]}} if balanced else adjusted)).characteristics[0]
    by_arm = (rows.x - centre).groupby(rows.arm)
    assert np.subtract(found.means, centre) == pytest.approx(by_arm.mean().to_numpy(), abs=1e-6)
    assert found.deviations == pytest.approx(by_arm.std().to_numpy(), rel=1e-6)


def test_the_balance_gates_moments_serve_the_table_too(monkeypatch):
    scans, moments = [], Units.moments

    def counting(units, groups, *keys, **options):
        scans.extend(group for group in groups if group)
        return moments(units, groups, *keys, **options)

    monkeypatch.setattr(Units, "moments", counting)
    rows = two_arms(x=np.arange(200) // 2, kind=np.repeat(["a", "b"], 100))
    assert len(baseline(rows, gates={"balance": ["x", "kind"]}).characteristics) == 3
    assert len(scans) == 1


def test_no_count_under_the_floor_is_recorded_or_left_by_subtraction():
    few = np.arange(200) < 4
    rows = two_arms(
        town=np.repeat(["hamlet", "village", "city"], [4, 40, 156]),
        flag=few.astype(int),
        grade=1 + few,
        score=np.where(few, np.nan, np.arange(200)),
        sparse=np.where(few, np.arange(200), np.nan),
    )
    gates = {"balance": ["town", "flag", "grade", "score", "sparse"]}
    found = baseline(rows, gates=gates).characteristics
    assert [(it.column, it.level or it.kind, it.counts or it.means) for it in found] == [
        ("town", "city", [78, 78]),
        ("town", "pooled", [22, 22]),
        ("flag", "pooled", None),
        ("grade", "mean", None),
        ("score", "mean", [101, 102]),
        ("score", "missing", None),
        ("sparse", "mean", None),
        ("sparse", "missing", None),
    ]
    assert all(it.counts or it.means for it in baseline(rows, gates=gates, floor=1).characteristics)


def test_the_table_does_not_fill_the_gaps_in_the_segments():
    # In control and offer the rare level goes with "b", and over all three arms it would go with "c".
    sizes = {"control": [2, 10, 12, 40], "offer": [9, 10, 12, 40], "third": [9, 30, 6, 40]}
    rows = pd.DataFrame(
        [(arm, at) for arm, it in sizes.items() for at in np.repeat(range(4), it)], columns=["arm", "n"]
    )
    rows = rows.assign(y=np.arange(len(rows)) % 7, kind=np.array([*"abcd"])[rows.n])
    design = {"allocation": "unknown", "arms": list(sizes)}
    found = baseline(rows, design=design, segments={"metric": "y", "dimensions": ["kind", "n"]}).characteristics
    assert [(it.level or it.kind, it.counts or it.means) for it in found] == [
        ("d", [40, 40, 40]),
        ("pooled", [24, 31, 45]),
        ("mean", None),
    ]


def test_a_subgroups_column_of_ids_is_not_listed():
    rows = two_arms(code=[f"id{at}" for at in range(1_200)])
    hypotheses = {"H1": {"metric": "y", "treatment": "offer", "where": {"column": "code", "missing": False}}}
    assert [(it.kind, it.level) for it in baseline(rows, hypotheses=hypotheses).characteristics] == [("unlisted", None)]


def test_each_arm_has_its_own_count_and_level(trial):
    _, kept, run = trial
    expected = {"H1": kept.spend, "H3": kept.spend[kept.region == "north"], "H5": kept.left, "H7": kept.orders.dropna()}
    for name, values in expected.items():
        for arm, own in values.groupby(kept.group):
            row = under_hypothesis(run, name)[arm]
            assert row["N"] == str(len(own))
            assert reads(row["Level"], own.mean())
    assert "where region is north" in under_hypothesis(run, "H3")[""]["Outcome and arm"]
    assert float(under_hypothesis(run, "H6")["control"]["Level"]) == 0


def test_a_lift_and_an_interaction_are_named_and_on_their_own_scales(trial):
    _, kept, run = trial
    rates, rows = kept.groupby("group").left.mean(), under_hypothesis(run, "H5")
    assert "relative change" in rows[""]["Outcome and arm"]
    assert reads(rows[""]["Estimate"], rates.offer / rates.control - 1)
    assert rows[""]["95% CI"].endswith("% (90%)")
    assert reads(rows["Absolute difference"]["Estimate"], rates.offer - rates.control)
    cells, rows = kept.groupby(["member", "group"]).spend, under_hypothesis(run, "H4")
    effects, sizes = cells.mean().unstack().eval("offer - control"), cells.size()
    assert "interaction with member" in rows[""]["Outcome and arm"]
    assert reads(rows[""]["Estimate"], effects[1] - effects[0])
    for level in (0, 1):
        row = next(it for name, it in rows.items() if f"member is {level}" in name)
        assert reads(row["Estimate"], effects[level])
        assert row["N"] == f"{sizes[level, 'offer']} vs {sizes[level, 'control']}"


def test_a_hazard_ratio_stands_with_its_test(trial):
    run = trial[2]
    rows, effect = under_hypothesis(run, "H2"), run.shown.effects["H2"]
    lower, upper = map(float, rows["Hazard ratio"]["95% CI"].split(" to "))
    assert lower < 75 / 150 < upper < 1
    assert rows["Hazard ratio"]["Estimate"].startswith("0.")
    assert reads(rows["Hazard ratio"]["SE"], effect.hazard_ratio.se)
    assert rows["Event-free at the horizon"]["Estimate"].endswith(" pp")
    assert reads(rows[f"Log-rank test, chi-square {effect.log_rank.chi2:.2f}"]["p"], effect.log_rank.p_value)
    assert "its SE is that of its logarithm" in files.contents(run)["tables.md"]


def test_a_contrast_lists_its_arms_with_their_weights(awkward):
    rows, run = awkward
    found, means = under_hypothesis(run, "H2"), rows.groupby("group").spend.mean()
    assert list(found)[1:] == [f"{ARMS[2]}, weight 0.5", f"{CJK}, weight 0.5", "control, weight −1"]
    assert "contrast “either”" in found[""]["Outcome and arm"]
    assert reads(found[""]["Estimate"], (means[ARMS[2]] + means[CJK]) / 2 - means["control"])


def test_a_subgroup_under_the_floor_does_not_borrow_the_whole_arms_figures():
    rows = offers.customers(200).assign(rare=lambda it: (it.index < 4).astype(int))
    subgroup = 'hypotheses.H2 = { metric = "revenue", treatment = "offer", where = { column = "rare", is = 1 } }'
    found = under_hypothesis(pages.computed(rows, subgroup), "H2")
    assert found[""]["95% CI"] == "not estimable"
    assert [(found[arm]["N"], found[arm]["Level"]) for arm in ("offer", "control")] == [("withheld", "")] * 2


def test_the_diagram_counts_every_unit_and_cluster(trial):
    rows, kept, run = trial
    boxes = boxes_of(paper.flow_svg(Formatter(run)))
    assert boxes[0] == "Assigned (n = 1,200) Clusters: 40"
    for at, arm in enumerate(("control", "offer")):
        given, left = rows[rows.group == arm], kept[kept.group == arm]
        closed, staff = (given.store < 3).sum(), given.query("store >= 3").staff.sum()
        assert boxes[1 + at :: 2] == [
            f"Assigned to {arm} (n = {len(given)}) Clusters: 20",
            f"Excluded (n = {closed + staff}) closed stores (n = {closed}) staff (n = {staff})",
            f"Missing outcome orders (n = {left.orders.isna().sum()})",
            f"Analysed (n = {len(left)}) Clusters: {left.store.nunique()} For orders (n = {left.orders.count()})",
        ]


def numbers_in(value):
    if isinstance(value, Number):
        return [(value.text, value.source)]
    inner = {Phrase: lambda: value.parts, Small: lambda: [value.text], list: lambda: value}.get(type(value), tuple)
    return [number for part in inner() for number in numbers_in(part)]


def assert_traceable(run):
    fmt, held = Formatter(run), pages.files_of(run)
    cited = numbers_in([[it.head, it.rows] if isinstance(it, Table) else it.text for it in paper.blocks(fmt)])
    drawn = [it for it in pages.Page(paper.flow_svg(fmt)).numbers if it[1] != "counted"]
    assert cited
    assert drawn
    assert [it for it in cited + drawn if not pages.reads_as(it[0], pages.value_at(held, it[1]), it[1])] == []


def test_each_number_is_the_value_at_the_field_that_it_names(trial, awkward):
    assert_traceable(trial[2])
    assert_traceable(awkward[1])


@pytest.mark.parametrize("record", [*OLD, pages.SNAPSHOTS / "email"], ids=lambda it: f"{it.parent.name}/{it.name}")
def test_a_record_of_an_earlier_release_gives_what_it_has(record):
    run = pages.recorded(record)
    assert_traceable(run)
    tables = tables_of(run)
    assert tables[0][1][1:] == [f"{count:,}" for count in run.gates.arms.values()]
    assert len(tables) == 1 + (run.state == "complete")
    assert any(row[0].startswith("Clusters") for row in tables[0]) >= bool(run.contents.plan.design.cluster)


def test_a_baseline_that_the_record_lacks_is_not_cited_from_it(trial):
    run = trial[2]
    older = run.shown.model_copy(update={"gates": run.gates.model_copy(update={"baseline": None})})
    assert_traceable(replace(run, contents=replace(run.contents, sections=older)))


def test_users_text_stays_text_in_the_markdown_and_the_diagram(awkward):
    run = awkward[1]
    first, second, _ = tables_of(run)
    assert [squeezed(it) for it in first[0][1:] + second[0][1:]] == list(map(squeezed, ARMS))
    assert {squeezed(row[0]) for row in first[3:]} == set(map(squeezed, ASCII))
    svg = files.contents(run)["flow.svg"]
    assert {it.tag.partition("}")[2] for it in ElementTree.fromstring(svg).iter()} == {
        "svg",
        "path",
        "g",
        "rect",
        "text",
        "tspan",
    }
    boxes = list(map(squeezed, boxes_of(svg)))
    assert all(squeezed(f"Assigned to {arm} (n = 60)") in boxes for arm in ARMS)
    assert boxes.count(squeezed(f"Excluded (n = 0) {ASCII[1]} (n = 0)")) == len(ARMS)


def compiled(run, folder, engine):
    """The PDF's text, and the log."""
    if not (os.environ.get("CI") or all(map(shutil.which, (engine, "pdftotext")))):
        pytest.skip(f"needs {engine} and pdftotext")
    files.write(run, folder)
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "tables.tex"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
    if "luaotfload-main" in ran.stdout and "not found" in ran.stdout and not os.environ.get("CI"):
        pytest.skip("needs luaotfload")
    assert ran.returncode == 0, ran.stdout
    text = subprocess.check_output(["pdftotext", "-raw", "tables.pdf", "-"], cwd=folder, encoding="utf-8")
    return squeezed(text), (folder / "tables.log").read_text(errors="replace")


@pytest.mark.parametrize("engine", ["pdflatex", "lualatex"])
def test_users_text_stays_text_in_the_pdf(awkward, tmp_path, engine):
    text, log = compiled(awkward[1], tmp_path, engine)
    assert [it for it in ARMS if it != CJK and squeezed(it) not in text] == []
    assert "Missing character" not in log
    # Without a font for them, their code points stand in.
    has_font = engine == "lualatex" and (os.environ.get("CI") or "No font has" not in log)
    assert (CJK if has_font else "[U+4E2D][U+6587][U+306E][U+8155]") in text


def test_every_cell_reaches_the_pdf_and_fits_its_column(trial, tmp_path):
    text, log = compiled(trial[2], tmp_path, "pdflatex")
    assert [cell for it in tables_of(trial[2]) for row in it for cell in row if squeezed(cell) not in text] == []
    assert "Overfull" not in log


def test_estimates_csv_has_the_units_on_each_side():
    rows = offers.customers(300).query("group == 'control' or customer_id % 10 > 0")
    run = pages.computed(rows, 'segments = { metric = "revenue", dimensions = ["region"] }')
    table = csv.DictReader(io.StringIO(estimates_csv(run.contents.plan, run.shown, {}).decode()))
    assert table.fieldnames[-2:] == ["n_treatment", "n_versus"]
    found = {it["id"]: [it["n_treatment"], it["n_versus"]] for it in table}
    whole, north = (it.group.value_counts().astype(str) for it in (rows, rows[rows.region == "north"]))
    assert found["H1"] == [whole.offer, whole.control]
    assert found["segment.offer.region.north"] == [north.offer, north.control]
    assert found["arm.revenue.offer"] == [whole.offer, ""]


def test_the_command_from_a_blind_study_to_a_recorded_one(tmp_path):
    rows = offers.customers(400)
    rows.loc[rows.index[:30], "spend"] = np.nan
    plan = (
        offers.PLAN + 'adjust = ["history"]\n[[exclusions]]\nname = "lost"\nwhen = { column = "spend", missing = true }'
    )
    project, folder = Project(tmp_path, plan, rows), tmp_path / "paper"
    project.readout("lock").passed()
    assert "--record-through gates" in project.readout("paper").failed()
    project.pytest("--record-through", "gates").passed()
    assert "blind, so there is no table of effects" in project.readout("paper").passed()
    assert {it.name for it in folder.iterdir()} == set(files.NAMES) - {"effects.tex"}
    # How many an exclusion by outcome leaves in each arm is an outcome.
    blind = (folder / "tables.md").read_text(encoding="utf-8")
    assert "| Units, N | 200 | 200 |" in blind
    assert "Effects" not in blind
    svg = (folder / "flow.svg").read_text(encoding="utf-8")
    assert set(re.findall(r"n = (\d+)", " ".join(boxes_of(svg)))) == {"400", "200"}

    project.pytest("--record").passed()
    (tmp_path / "customers.csv").unlink()
    (folder / "effects.tex").write_text("mine")
    assert "Nothing was written" in project.readout("paper").failed()
    assert (folder / "effects.tex").read_text() == "mine"
    assert (folder / "tables.md").read_text(encoding="utf-8") == blind
    assert "outside the record" in project.readout("paper", "--out", "snapshots/paper").failed()
    (folder / "effects.tex").unlink()
    project.readout("paper").passed()
    left = rows.dropna().group.value_counts()
    assert f"offer | {left.offer} |" in (folder / "tables.md").read_text(encoding="utf-8")
    assert f"Analysed (n = {left.offer})" in boxes_of((folder / "flow.svg").read_text(encoding="utf-8"))


def test_effects_that_no_longer_stand_are_removed(trial, tmp_path):
    assert tmp_path / "effects.tex" in files.write(trial[2], tmp_path)
    files.write(replace(trial[2], state="blind"), tmp_path)
    assert not (tmp_path / "effects.tex").exists()
