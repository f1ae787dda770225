"""Among many arms or metrics, what matters stays in view and the rest is folded or named."""

import re
from dataclasses import replace
from functools import cache
from math import ceil

import numpy as np
import pandas as pd
import pytest

from fixtures import pages
from readout.report import markdown, page, terminal
from readout.results.audit import HEADINGS, Audit, Outcome


def wide(arms, metrics, shifts, **tables):
    """Every arm has the same values, but for `shifts` by (metric, arm)."""
    names, values = ["control", "offer", *(f"v{at}" for at in range(2, arms))], np.linspace(-1, 1, 40)
    columns = {
        f"y{at}": np.concatenate([values + shifts.get((f"y{at}", arm), 0) for arm in names]) for at in range(metrics)
    }
    rows = pd.DataFrame({"customer_id": range(40 * arms), "group": np.repeat(names, 40), **columns})
    tables |= {
        "design": {"allocation": dict.fromkeys(names, 1)},
        "metrics": {name: {"kind": "mean", "column": name} for name in columns},
        "hypotheses": {f"{y} {arm}": {"metric": y, "treatment": arm} for y in columns for arm in names[1:]},
        "decision": {"metric": "y0"} | tables.get("decision", {}),
    }
    return pages.computed(rows.assign(spend=rows.y0, region=["north", "south"] * 20 * arms), tables)


@cache
def many_metrics():
    return wide(2, 110, {("y108", "offer"): -1, ("y109", "offer"): 1})


def unfolded(run):
    return pages.Page(re.sub(r"<details>.*?</details>", "", page.render(run), flags=re.DOTALL)).sections


def test_a_harm_and_a_gain_stay_in_view_past_the_hypotheses_that_a_page_draws():
    run = many_metrics()
    found = unfolded(run)
    assert {"y0", "y108", "y109"} <= set(drawn := re.findall(r"(y\d+) offer", found["effects"]))
    assert len(drawn) < 10
    assert "11 more hypotheses are in estimates.csv" in found["effects"]
    assert "holds" not in found["calibration"].replace("interval holds", "")
    assert "y50 offer" in pages.Page(page.render(run)).sections["calibration"]


def test_many_arms_open_with_the_best_and_name_every_other():
    shifts = {("y0", f"v{at}"): at / 8 for at in range(5, 12)}
    run = wide(12, 1, shifts, segments={"metric": "y0", "dimensions": ["region"]})
    _, written, text = pages.renderings(run)
    for told in (written, text):
        assert "Ranked lower, with the verdict “passes, but not chosen”: v6 and v5." in told
        assert "Ranked lower, with the verdict “do not ship”: offer, v2, v3 and v4." in told
    assert "v11 was picked as the best of 11 treatments" in text
    assert re.findall(r"(v\d\d?): effect on", unfolded(run)["segments"]) == ["v10", "v11"]


def test_flags_for_one_reason_are_told_once(run_of):
    notes = ["the signs differ"] * 20 + ["another reason"]
    flags = [
        Outcome(key=str(at), section="effects", sentence=f"check {at}", status="flagged", note=note)
        for at, note in enumerate(notes)
    ]
    for told in pages.renderings(replace(run_of("minimal"), audit=Audit(outcomes=flags)))[1:]:
        assert "check 0, and 19 more for the same reason" in told
        assert "check 20" in told.partition("Appendix")[0]


def test_an_effect_that_the_correction_takes_away_is_not_drawn_as_clear():
    run = wide(2, 10, {("y3", "offer"): -0.3})
    assert run.shown.effects["y3 offer"].main.sign < 0
    assert not run.shown.effects["y3 offer"].rejected
    assert not re.search(r'class="row\s+harm', page.render(run))


def test_a_long_rehearsal_folds_its_tables_and_loses_no_row(run_of):
    run = run_of("rehearsal")
    many = [run.rehearsal.hypotheses[0].model_copy(update={"hypothesis": f"test-{at}"}) for at in range(30)]
    many[-1] = run.rehearsal.hypotheses[0]
    run = replace(run, rehearsal=run.rehearsal.model_copy(update={"hypotheses": many}))
    assert re.findall(r"H1|test-\d+?(?=0\.8)", unfolded(run)["rehearsal"])[:2] == ["H1", "test-0"]
    assert "test-28" not in unfolded(run)["rehearsal"]
    assert "test-28" in pages.Page(page.render(run)).text


@pytest.mark.parametrize("shape", ["metrics", "arms"])
def test_a_large_study_fits_a_screen_a_pull_request_and_a_megabyte(shape):
    statuses = ["kept", "flagged", "kept", "not checked"]
    audit = [
        Outcome(
            key=str(at), section=list(HEADINGS)[at % 7], sentence=f"check {at}", status=statuses[at % 4], note="a\nb"
        )
        for at in range(400)
    ]
    run = replace(
        many_metrics() if shape == "metrics" else wide(20, 6, {}, decision={"cost": 0.1}), audit=Audit(outcomes=audit)
    )
    assert sum(max(ceil(len(line) / terminal.COLUMNS), 1) for line in pages.screen(run).splitlines()) <= terminal.ROWS
    verbose = pages.screen(run, verbose=True)
    assert all(f"check {at}\n" in verbose for at in (0, 399))
    assert len(markdown.render(run).splitlines()) < 80
    assert len(page.render(run).encode()) < 1_000_000
