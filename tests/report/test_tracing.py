"""Every number on the page is in the record, and nothing of a unit's row is."""

import re
from collections import Counter
from html import unescape

import pytest

from fixtures import offers, pages
from fixtures.project import Project
from readout.report import page

DIGITS = re.compile(r"\d+")


def texts_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in texts_in(item)]
    return [value] if isinstance(value, str) else []


def is_recorded(source):
    """Derived numbers are checked in test_answers.py."""
    return source != "counted" and not source.startswith("derived: ")


def test_each_number_is_the_value_at_the_field_that_it_names(run):
    files = pages.files_of(run)
    html = page.render(run)
    assert len(html.encode()) < 1_000_000
    cited = [(text, source) for text, source in pages.Page(html).numbers if is_recorded(source)]
    assert cited
    assert [it for it in cited if not pages.reads_as(it[0], pages.value_at(files, it[1]), it[1])] == []


@pytest.mark.parametrize("text", ["+$0.78", "−$0.77", "$0.771", "76%", "< 0.5"])
def test_a_wrong_number_would_be_caught(text):
    assert pages.reads_as("+$0.77", 0.7698, "effects.json#/estimate")
    assert not pages.reads_as(text, 0.7698, "effects.json#/estimate")


def test_any_other_digit_is_part_of_a_name_a_sentence_or_a_hash_that_the_record_holds(run):
    held = {text for text in texts_in(pages.files_of(run)) if DIGITS.search(text)}
    held |= {line for text in held for line in text.splitlines()}
    held |= {it.sentence for it in run.audit.outcomes} | {it.note or "" for it in run.audit.outcomes}
    held |= {it.supersedes[:12] for it in run.contents.entries if it.supersedes}
    held |= set(run.contents.post_hoc.values())  # as estimates.csv has them
    held |= {it.note for it in run.contents.plan.metrics.values()} - {""}
    whole = "\n".join(held).replace("T", " ")
    longest_first = sorted((text for text in held if not text.isdigit()), key=len, reverse=True)

    def unexplained(prose):
        if prose.strip().replace("T", " ") in whole:
            return False
        for text in longest_first:
            prose = prose.replace(text, " ")
        return any(digits not in held for digits in DIGITS.findall(prose))

    found = {prose for prose in pages.Page(page.render(run)).prose if DIGITS.search(prose)}
    assert [prose for prose in found if unexplained(prose)] == []


def test_the_counts_of_commitments_are_those_of_the_record(run_of):
    run = run_of("email")
    counts = Counter(it["status"] for it in pages.files_of(run)["commitments.json"]["outcomes"])
    found = pages.Page(page.render(run)).sections
    assert f"{counts['kept']} of {counts.total()} checks passed" in found["header"]
    assert all(re.search(rf"\b{count} {status}", found["plan"]) for status, count in counts.items())


@pytest.mark.parametrize("name", ["email", "audience", "amended"])
def test_the_index_has_every_number_with_its_value(run_of, name):
    html = page.render(run_of(name))
    rows = re.findall(r"<code>([^<]+)</code><span>([^<]+)</span><span>", html)
    index = {unescape(source): unescape(values) for source, values in rows}

    def listed(text, source):
        holders = [it for it in index if source.startswith(f"{it}/")]
        return text in index.get(source, "") or any(f"{source[len(it) + 1 :]} = {text}" in index[it] for it in holders)

    assert [it for it in pages.Page(html).numbers if it[1] != "counted" and not listed(*it)] == []


def test_each_estimate_on_the_page_is_listed_with_its_estimand_and_a_commitment(run_of):
    run = run_of("email")
    html = page.render(run)
    listed = dict(
        re.findall(r"<code>([^<]+)</code><span>[^<]+</span><span>The change in [^<]+</span><i>([^<]+)</i>", html)
    )
    shown = {source.removesuffix("/estimate") for _, source in pages.Page(html).numbers if source.endswith("/estimate")}
    assert len(shown) > 50
    assert shown <= set(listed)
    assert "agrees with a second computation" in listed["effects.json#/hypotheses/0/main"]
    assert "bootstrap of 10,000 resamples" in listed["effects.json#/hypotheses/0/bootstrap"]


def test_no_id_or_value_of_a_unit_is_in_the_page_or_the_record(tmp_path):
    rows = offers.customers(400)
    rows = rows.assign(
        customer_id=[f"person-{at}" for at in range(400)], spend=rows.spend + 0.000731, history=rows.history + 0.000731
    )
    project = Project(tmp_path, offers.PLAN + offers.TARGETING, rows).recorded()
    written = "\n".join(file.read_text(encoding="utf-8") for file in project.record.rglob("*") if file.is_file())
    assert "Qini" in written
    assert "person-" not in written
    assert not set(re.findall(r"\d+\.\d+", written)) & {f"{value:.6f}" for value in [*rows.spend, *rows.history]}
