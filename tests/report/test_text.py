"""Users' text stays text, and numbers read well."""

import csv
import io
import subprocess
import sys
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fixtures import offers, pages
from readout.record.export import estimates_csv
from readout.report import markdown, numbers, page, terminal
from readout.report.charts import Axis
from readout.results.audit import Audit, Outcome

NASTY = [
    "=SUM(A1) <script>alert(1)</script>",
    "\"'><img src=x> &amp; {{ 7 }} {} %s",
    "$5 | $6 *b* _c_ `d` [e](f) ~~g~~ \\",
]
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def markdown_page(run):
    return pages.Page(GITHUB.render(markdown.render(run)))


def markup(found):
    """A longer name takes more lines of the diagram."""
    tags = [(tag, *attributes) for tag, attributes in found.tags]
    return set(tags), sorted(it for it in tags if it[0] != "text")


@cache
def named(title, arm, level):
    rows = offers.customers(300).replace({"offer": arm, "north": level})
    tables = {
        "title": title,
        "limitations": [title],
        "design": {"allocation": {"control": 1, arm: 1}},
        "hypotheses": {"H1": {"treatment": arm}},
        "gates": {"balance": ["region"]},
        "segments": {"metric": "revenue", "dimensions": ["region"]},
        "decision": {"cost": 1},
        "targeting": {
            "metric": "revenue",
            "resamples": 200,
            "value": "hajek",
            "rankings": {level: {"method": "column", "column": "history"}},
        },
    }
    outcome = Outcome(key="k", section="gates", sentence=title, status="flagged", note=level)
    return pages.computed(rows, tables, audit=Audit(outcomes=[outcome]))


@pytest.mark.parametrize("turn", range(3))
def test_markup_in_titles_arms_and_levels_stays_text(turn):
    title, arm, level = NASTY[turn:] + NASTY[:turn]
    run, tame = named(title, arm, level), named("Title", "arm", "level")
    for read in (lambda it: pages.Page(page.render(it)), markdown_page):
        found, expected = read(run), read(tame)
        assert markup(found) == markup(expected)
        assert all(text in found.text for text in NASTY)
    assert all(text in pages.screen(run) for text in NASTY)
    assert "$" not in markdown.render(run).replace("\\$", "")
    cells = [
        cell
        for row in csv.reader(io.StringIO(estimates_csv(run.contents.plan, run.shown, {}).decode()))
        for cell in row
    ]
    assert any(cell.lstrip("'") == arm for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(text=st.text("a1 .)-+=#>*_`[]()<>|$&~\\!:/@", min_size=1, max_size=8).filter(str.strip))
def test_any_limitation_reads_back_from_the_markdown(run_of, text):
    run = run_of("minimal")
    plan = run.contents.plan.model_copy(update={"limitations": [text]})
    found = markdown_page(replace(run, contents=replace(run.contents, plan=plan)))
    assert f"Limitations {' '.join(text.split())} The sample" in found.text


def test_no_escape_or_line_break_reaches_the_terminal(run_of):
    outcome = Outcome(key="k", section="gates", sentence="a\x1b[2Jb\nRecommendation: c\u202e", status="flagged")
    lines = terminal.lines(replace(run_of("minimal"), audit=Audit(outcomes=[outcome])), verbose=True)
    assert all(text.isprintable() for text, _ in lines)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (numbers.money("$")(-1234.5), "−$1,234"),
        (numbers.money("$").exact(0.1), "$0.10"),
        (numbers.money("$").exact(0.0025), "$0.0025"),
        (numbers.money("CHF")(2.5), "CHF\u00a02.50"),
        (numbers.money("$")(-0.001, 2, signed=True), "$0.00"),
        (numbers.POINTS(0.0068, 2, signed=True), "+0.68 pp"),
        (numbers.share(0.9999), "> 99.9%"),
        (numbers.p_value(0.0), "< 0.0001"),
        (numbers.p_value(0.00113), "0.0011"),
        (numbers.p_value(0.04996), "0.04996"),
    ],
)
def test_numbers_read_as_people_write_them(found, expected):
    assert found == expected


def test_a_limit_is_not_rounded_onto_the_line_that_judges_it():
    dollars = numbers.money("$")
    assert dollars(0.1004, dollars.interval_decimals(0.1004, 0.9, line=0.1)) == "$0.1004"


@settings(derandomize=True, deadline=None)
@given(st.floats(-1, 1), st.integers(-9, 12))
def test_an_axis_has_distinct_ticks_within_it(value, power):
    ticks = Axis.over([0, round(value, 3) * 10.0**power], numbers.PLAIN).ticks
    assert len({text for _, text in ticks}) == len(ticks) > 0
    assert all(0 <= at <= 100 for at, _ in ticks)


def test_a_small_study_lists_every_commitment_and_ends_with_the_decision_and_the_page(run_of):
    run = run_of("minimal")
    *audit, decision, path = pages.screen(run).splitlines()
    assert all(it.sentence in "\n".join(audit) for it in run.audit.outcomes)
    assert decision == "Recommendation: ship offer."
    assert path.endswith("readout.html")


def test_readout_md_is_what_the_record_alone_gives(run_of):
    run = run_of("amended")
    assert (run.folder / "readout.md").read_text(encoding="utf-8") == markdown.render(run)


def test_rendering_loads_no_numpy():
    script = (
        "import sys, pathlib; from readout.record.contents import Contents; from readout.record.store import Record;"
        "from readout.report import markdown, page, run; folder = pathlib.Path(sys.argv[1]);"
        "it = run.Run.of_record(Contents.of(Record(folder)), folder); page.render(it); markdown.render(it);"
        "sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, pages.SNAPSHOTS / "email"], check=True)
