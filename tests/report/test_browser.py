"""The page in headless Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from fixtures import designs, offers, pages
from readout.report import page

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# Whatever reaches past the window or out of its own box, and tick labels that run into each other.
OVERFLOWING = """() => {
  document.querySelectorAll("details").forEach((fold) => (fold.open = true));
  const width = document.documentElement.clientWidth;
  const outside = [...document.querySelectorAll("body *")].filter((it) => {
    const box = it.getBoundingClientRect();
    return box.width && !it.closest("nav a") && (box.left < 0 || box.right > width);
  });
  const spilling = [...document.querySelectorAll("td, th, dt, dd, .name, .value, p, h1, h2")].filter(
    (it) => it.clientWidth && it.scrollWidth > it.clientWidth + 1);
  const colliding = [...document.querySelectorAll(".ticks.left span + span")].filter(
    (it) => it.getBoundingClientRect().left < it.previousSibling.getBoundingClientRect().right);
  return [...outside, ...spilling, ...colliding].slice(0, 5).map((it) => it.outerHTML.slice(0, 200));
}"""
# Each answer's words, whether it ends below the fold, and the least contrast of its text by WCAG 2's formula.
FIRST_SCREEN = """() => ["action", "worth", "sure", "audit"].map((id) => {
  const answer = document.getElementById(id);
  const luminance = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce(
    (sum, it, at) => sum + [0.2126, 0.7152, 0.0722][at] * ((it / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const paper = luminance(getComputedStyle(id === "action" ? document.body : answer).backgroundColor);
  const inks = [...answer.querySelectorAll("*")].map((it) => luminance(getComputedStyle(it).color));
  const contrast = Math.min(...inks.map((ink) => Math.max(ink / paper, paper / ink)));
  return [answer.textContent, answer.getBoundingClientRect().bottom > innerHeight, contrast];
})"""
SET_COST = """(costs) => costs.map((cost) => {
  const field = document.querySelector("[name=cost]");
  field.value = cost;
  field.dispatchEvent(new Event("input"));
  return Object.fromEntries([...document.querySelectorAll("#control tbody tr")].map(
    (row) => [row.cells[0].textContent.split(" to ")[0].toLowerCase(), row.cells[1].textContent]));
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need `chromium` on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE.split(), "--disable-sync"])


@pytest.fixture(scope="module")
def window(browser):
    return browser.new_context(viewport={"width": 1280, "height": 800})


@pytest.fixture
def opened(browser, window, tmp_path):
    """Opens a run's page from a file, and fails the test on any other request or any message."""
    file, noise, tabs = tmp_path / "readout.html", [], []

    def open_page(run, **options):
        file.write_text(page.render(run), encoding="utf-8")
        tabs.append(tab := browser.new_page(**options) if options else window.new_page())
        tab.on("request", lambda request: request.url == file.as_uri() or noise.append(request.url))
        tab.on("console", lambda message: noise.append(message.text))
        tab.on("pageerror", lambda error: noise.append(error))
        tab.goto(file.as_uri())
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert noise == []


def views(tab):
    """A phone, less its browser's bars, and a desk, each in light and dark."""
    for width, height in ((390, 750), (1280, 800)):
        tab.set_viewport_size({"width": width, "height": height})
        for scheme in ("light", "dark"):
            tab.emulate_media(color_scheme=scheme)
            yield scheme


def test_the_page_loads_offline_and_fits_a_phone_and_a_desk_in_light_and_dark(run, opened):
    tab, papers = opened(run), set()
    for scheme in views(tab):
        # A theme changes colours alone.
        assert scheme == "dark" or tab.evaluate(OVERFLOWING) == []
        papers.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(papers) == 2


@pytest.mark.parametrize(
    ("study", "answers"),
    [
        ("email", ["Send Mens E-Mail to every", "+$0.67 per customer, net of cost", "covers its cost", "Yes, some"]),
        ("audience", ["Send ads to the top 20%", "+$0.139 per user, net of cost", "covers its cost", "Yes, some"]),
        ("minimal", ["Ship offer.", "In total about +3,220", "Confident that it helps", "None in the checks"]),
        ("amended", ["Do not ship offer.", "would be worth", "Confident that it does harm", "after results had"]),
        ("interim", ["Continue to the next look", "a rollout to 100,000", "Not sure that it covers", "no check is"]),
        ("trial", ["recommends nothing", "in mean days without the event", "that it is real", "no check is"]),
    ],
)
def test_the_first_screen_has_the_four_answers_and_they_can_be_read(study, answers, run_of, opened):
    tab = opened(run_of(study))
    for _ in views(tab):
        for (text, below_the_fold, contrast), answer in zip(tab.evaluate(FIRST_SCREEN), answers, strict=True):
            assert answer in " ".join(text.split())
            assert not below_the_fold
            assert contrast >= 4.5


def test_the_email_page_is_six_screens_before_its_appendix_and_its_navigation_stays_in_view(run_of, opened):
    tab = opened(run_of("email"))
    assert tab.evaluate("document.getElementById('appendix').offsetTop") <= 6 * 800
    for _ in views(tab):
        tab.evaluate("document.getElementById('ledger').scrollIntoView()")
        assert 0 <= tab.locator("nav a.part").bounding_box()["y"] < 400


def test_charts_have_words_and_tones_differ_in_shape(run_of, opened):
    tab = opened(run_of("email"))
    labels = tab.eval_on_selector_all("svg:not([aria-hidden])", "all => all.map((it) => it.role && it.ariaLabel)")
    assert labels
    assert all(labels)
    rows = ".row:has(.point)", "all => all.map((it) => it.querySelector('.value').textContent)"
    assert all(tab.eval_on_selector_all(*rows))
    shape = (
        "it => { const s = getComputedStyle(it); return `${s.borderRadius} ${s.backgroundColor === s.borderColor}` }"
    )
    shapes = {tab.eval_on_selector(f".row.{tone} .point", shape) for tone in ("gain", "unclear")}
    assert len(shapes | {opened(run_of("amended")).eval_on_selector(".row.harm .point", shape)}) == 3


def test_without_javascript_only_the_control_is_missing(run_of, opened):
    scripted, plain = opened(run_of("email")), opened(run_of("email"), java_script_enabled=False)
    assert scripted.is_visible("#control")
    assert not plain.is_visible("#control")
    scripted.evaluate("document.getElementById('control').hidden = true")
    assert plain.inner_text("body") == scripted.inner_text("body")


GRID = "decision = { cost = 1, value = 2, margin = 0.25, cost_grid = { low = 0, high = 3, step = 0.05 } }\n"
WAIT = 'metrics.wait = { kind = "mean", column = "wait", better = "%s" }\n'
LOOKS = "looks = { units = 4000, at = [0.5, 1] }\n"
GUARDED = 'hypotheses.G1 = { metric = "wait", treatment = "offer", harm_margin = 0.1 }\n'


@pytest.mark.parametrize(
    ("study", "verdicts"),
    [
        ("email", {"send", "promising", "do not send"}),
        ("every design", {"promising", "do not send"}),
        (GRID + WAIT % "lower" + 'hypotheses.H1.metric = "wait"', {"send", "promising", "do not send"}),
        (GRID + WAIT % "higher" + GUARDED, {"do not send"}),
        (GRID + LOOKS, {"send", "continue", "do not send"}),
        (GRID + LOOKS + WAIT % "higher" + GUARDED.replace("0.1", "2"), {"continue", "do not send"}),
    ],
    ids=["email", "guardrail in doubt", "lower is better", "harmful guardrail", "interim look", "both"],
)
def test_the_control_agrees_with_the_recorded_cost_grid(study, verdicts, run_of, opened):
    run = pages.computed(designs.trial(), study) if "=" in study else run_of(study)
    decision = run.shown.decision
    recorded = [{it.treatment.lower(): it.by_cost[at] for it in decision.options} for at in range(len(decision.costs))]
    assert {verdict for row in recorded for verdict in row.values()} == verdicts
    shown = opened(run).evaluate(SET_COST, decision.costs)
    assert all(list(row.values()).count("send") <= 1 for row in shown)
    assert [{arm: it.replace("passes, but not chosen", "send") for arm, it in row.items()} for row in shown] == recorded


FOUR = designs.factorial(designs.trial(), np.random.default_rng(1))
FOUR_ARMS = "design.allocation = { control = 1, offer = 1, reminder = 1, both = 1 }\n"
IN_REGION = 'hypotheses.H2 = { metric = "revenue", treatment = "reminder", where = { column = "region", is = "%s" } }'
FACTORS = """
hypotheses.H1.contrast = { offer = 0.5, both = 0.5, reminder = -0.5, control = -0.5 }
hypotheses.H2.metric = "revenue"
hypotheses.H2.treatment = "reminder"
hypotheses.H2.contrast = { reminder = 0.5, both = 0.5, offer = -0.5, control = -0.5 }
"""
REMINDED = FOUR.assign(spend=FOUR.spend + 5 * FOUR.group.isin(["reminder", "both"]))


def advice_at(tab, cost):
    tab.fill("[name=cost]", str(cost))
    return tab.inner_text("[name=advice]").removeprefix("At these values: ")


@pytest.mark.parametrize(
    ("rows", "tables", "advice"),
    [
        # The offer adds 3 for everyone, and the reminder 6 for the third who are in the north.
        (REMINDED, IN_REGION % "north", {0.5: "send offer to every unit.", 3.5: "send reminder to units whose"}),
        (REMINDED, FACTORS, {0.5: "send reminder to every unit and offer to", 4: "send reminder to every unit."}),
        (FOUR, IN_REGION % "nowhere", {0.5: "send offer to every unit.", 9: "withheld, as the estimate"}),
    ],
    ids=["a subgroup counts by its share", "factors go together", "an estimate is withheld"],
)
def test_the_control_recommends_what_a_plan_with_that_cost_would(rows, tables, advice, opened):
    def at(cost):
        return pages.computed(rows, f"{FOUR_ARMS}decision.cost = {cost}\n{tables}")

    tab = opened(at(1))
    for cost, words in advice.items():
        chosen = at(cost).shown.decision.recommendation
        assert advice_at(tab, cost).startswith(words)
        assert words.startswith(chosen.verdict)
        assert {arm for arm in ("offer", "reminder") if arm in words} == set(chosen.treatments)


def test_the_control_judges_the_treatments_that_it_has_no_row_for(opened, monkeypatch):
    monkeypatch.setattr("readout.report.sections.costs.MOST_OPTIONS", 1)
    tables = "decision.cost = { offer = 1, reminder = 9, both = 1 }\n"
    tables += 'hypotheses.H2 = { metric = "revenue", treatment = "reminder" }'
    tab = opened(pages.computed(REMINDED, FOUR_ARMS + tables))
    assert tab.locator("#control tbody th").all_inner_texts() == ["Offer to every unit"]
    assert advice_at(tab, 1) == "send reminder to every unit."


@pytest.mark.parametrize(
    ("lost_in_the_holdout", "advice"),
    [({"offer": 4}, "send reminder"), ({"offer": 7, "reminder": 5}, "send nothing")],
)
def test_next_to_the_recorded_cost_the_control_keeps_the_holdouts_choice(lost_in_the_holdout, advice, opened):
    """The offer adds 9 and the reminder 7, less what each loses in the holdout. On all units the offer passes."""
    tables = """
    hypotheses.H2 = { metric = "revenue", treatment = "reminder" }
    design.allocation = { control = 1, offer = 1, reminder = 1 }
    decision.cost = 4
    [targeting]
    metric = "revenue"
    holdout = { column = "held" }
    winner = "highest-value"
    policies.all = { rule = "everyone", arm = "offer" }
    """
    rows = FOUR[FOUR.group != "both"].assign(held=lambda it: (it.customer_id % 4 == 0).astype(int))
    lost = rows.held * rows.group.map(lost_in_the_holdout).fillna(0)
    rows = rows.assign(spend=rows.spend + 6 * (rows.group != "control") - lost)
    run = pages.computed(rows, tables, offers.PLAN + offers.TARGETING)
    assert run.shown.decision["offer"].verdict == "send"
    assert list(run.shown.decision.recommendation.treatments) == (["reminder"] if "reminder" in advice else [])
    tab = opened(run)
    assert advice_at(tab, 4.0001).startswith(advice)
    assert advice_at(tab, 0) != "send nothing."


def test_the_margin_turns_the_status_at_the_recorded_break_evens_and_leaves_the_decision_in_view(run_of, opened):
    tab, even = opened(run_of("email")), run_of("email").shown.decision["Mens E-Mail"].break_even_margin
    row = tab.locator("#control tbody tr").first
    for margin, verdict in (
        (even.at_bound + 0.001, "send"),
        (even.at_bound - 0.001, "promising"),
        (even.at_estimate + 0.001, "promising"),
        (even.at_estimate - 0.001, "do not send"),
        (1.5, ""),
    ):
        tab.fill("[name=margin]", str(margin * 100))
        assert row.locator("output").first.text_content() == verdict
    assert "stays: send Mens E-Mail to every customer." in tab.inner_text("#control")
    tab.click("#control button")
    tab.locator("[name=costDial]").fill("0.6")
    assert row.locator("output").all_inner_texts() == ["promising", "$0.17 (−$0.11 to $0.45)"]


def test_the_answer_follows_the_fields_after_back(run_of, opened):
    tab = opened(run_of("email"))
    tab.fill("[name=cost]", "0.30")
    tab.fill("[name=margin]", "40")
    for _ in views(tab):
        tab.goto("about:blank")
        tab.go_back()
        expect(tab.locator("[name=advice]")).to_contain_text("promising, but not proven: test Mens E-Mail")
        assert [tab.input_value(f"[name={it}]") for it in ("cost", "margin")] == ["0.30", "40"]
        assert tab.locator("output.net").first.inner_text().startswith("$0.01 ")  # 0.77 * 0.4 - 0.30


def test_the_cost_steps_by_a_cent_and_takes_a_decimal_comma(run_of, opened):
    tab = opened(run_of("email"))
    tab.press("[name=cost]", "ArrowUp")
    assert tab.input_value("[name=cost]") == "0.11"
    tab.fill("[name=cost]", "0,30")
    assert tab.locator("output.net").first.inner_text().startswith("$0.47 ")
    tab.fill("[name=cost]", "1,000")
    assert tab.inner_text("[name=advice]").startswith("Enter a cost")


def test_the_recommended_targeted_policy_can_be_tested(run_of, opened):
    tab = opened(run_of("audience"))
    # A fifth are treated, so each dollar of cost takes $0.20 off the recorded $0.139.
    for cost, net, advice in (
        ("0.5", "$0.10", "send ads to the top 20% by uplift."),
        ("0.72", "$0.05", "promising, but not proven: test ads to the top 20%"),
        ("1.3", "−$0.06", "send nothing."),
    ):
        tab.fill("[name=cost]", cost)
        assert tab.locator("output.net").first.inner_text().startswith(net)
        assert advice in tab.inner_text("[name=advice]")


def traced(tab):
    return dict(zip(*(tab.locator(f"#tracer {it}").all_inner_texts() for it in ("dt", "dd")), strict=True))


def test_a_number_is_traced_by_keyboard_or_by_a_click(run_of, opened):
    tab = opened(run_of("email"))
    tab.keyboard.press("Tab")
    for _ in views(tab):
        tab.keyboard.press("Enter")
        facts = traced(tab)
        assert (facts["Id"], facts["File"], facts["Field"]) == ("H1", "decision.json", "/options/0/effect/estimate")
        assert facts["Estimand"].startswith("The change in revenue per customer from Mens E-Mail rather than No E-Mail")
        assert facts["Checked by"].endswith("agrees with a second computation (kept)")
        tab.keyboard.press("ArrowRight")
        assert (traced(tab)["Number"], traced(tab)["Field"]) == ("$0.10", "/options/0/cost")
        tab.keyboard.press("Escape")
        tab.keyboard.press("ArrowLeft")
        assert not tab.is_visible("#tracer")
    tab.click("#worth .short + p .n")
    assert traced(tab)["Worked out as"].startswith(
        "decision.json#/options/0/net/estimate × the sum of gates.json#/arms"
    )


def test_paper_has_the_grounds_but_no_list_of_the_checks_that_passed(run_of, opened):
    tab = opened(run_of("email"))
    tab.emulate_media(media="print")
    tab.evaluate("dispatchEvent(new Event('beforeprint'))")
    printed = tab.inner_text("body")
    assert "Even the low end of the gain covers" in printed
    assert "rules of the analysis were set after results had been seen" in printed
    assert "agrees with a second computation" not in printed


def test_a_rehearsal_is_watermarked_on_paper_too(run_of, opened):
    tab = opened(run_of("rehearsal"))
    tab.emulate_media(media="print")
    assert tab.title().startswith("Rehearsal: simulated data, not a result")
    assert tab.eval_on_selector(".watermark", "it => getComputedStyle(it).position") == "fixed"
