"""The page in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from fixtures import designs, pages
from readout.report import page

OFFLINE = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
# Whatever reaches past the window or out of its own box, and tick labels that run into each other.
OVERFLOWING = """() => {
  document.querySelectorAll("details").forEach((fold) => (fold.open = true));
  const width = document.documentElement.clientWidth;
  const outside = [...document.querySelectorAll("body *")].filter((it) => {
    const box = it.getBoundingClientRect();
    return box.width && (box.left < 0 || box.right > width);
  });
  const spilling = [...document.querySelectorAll("td, th, dt, dd, .name, .value, p, h1, h2")].filter(
    (it) => it.clientWidth && it.scrollWidth > it.clientWidth + 1);
  const colliding = [...document.querySelectorAll(".ticks.left span + span")].filter(
    (it) => it.getBoundingClientRect().left < it.previousSibling.getBoundingClientRect().right);
  return [...outside, ...spilling, ...colliding].slice(0, 5).map((it) => it.outerHTML.slice(0, 200));
}"""
SET_COST = """(costs) => costs.map((cost) => {
  const field = document.querySelector("[name=cost]");
  field.value = cost;
  field.dispatchEvent(new Event("input"));
  return Object.fromEntries([...document.querySelectorAll("#control tbody tr")].map(
    (row) => [row.cells[0].textContent, row.cells[2].textContent]));
})"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need `chromium` on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE.split(), "--disable-sync"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a run's page from a file, and fails the test on any other request or any message."""
    file, noise, tabs = tmp_path / "readout.html", [], []

    def open_page(run, **options):
        file.write_text(page.render(run), encoding="utf-8")
        tabs.append(tab := browser.new_page(**options))
        tab.on("request", lambda request: request.url == file.as_uri() or noise.append(request.url))
        tab.on("console", lambda message: noise.append(message.text))
        tab.on("pageerror", lambda error: noise.append(error))
        tab.goto(file.as_uri())
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert noise == []


def test_the_page_loads_offline_and_fits_a_phone_and_a_desk_in_light_and_dark(run, opened):
    tab, papers = opened(run), set()
    for width in (390, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        for scheme in ("light", "dark"):
            tab.emulate_media(color_scheme=scheme)
            assert tab.evaluate(OVERFLOWING) == []
            papers.add(tab.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(papers) == 2


def test_charts_have_words_and_tones_differ_in_shape(run_of, opened):
    tab = opened(run_of("email"))
    labels = tab.eval_on_selector_all("svg", "all => all.map((it) => it.role === 'img' && it.ariaLabel)")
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
    recorded = [{it.treatment: it.by_cost[at] for it in decision.options} for at in range(len(decision.costs))]
    assert {verdict for row in recorded for verdict in row.values()} == verdicts
    assert opened(run).evaluate(SET_COST, decision.costs) == recorded


def test_the_margin_turns_the_status_at_the_recorded_break_evens_and_leaves_the_decision_in_view(run_of, opened):
    tab, even = opened(run_of("email")), run_of("email").shown.decision["Mens E-Mail"].break_even_margin
    row = tab.locator("#control tbody tr").first
    for margin, verdict in (
        (even.at_bound + 0.001, "send"),
        (even.at_bound - 0.001, "promising"),
        (even.at_estimate + 0.001, "promising"),
        (even.at_estimate - 0.001, "do not send"),
        (1.5, "out of range"),
    ):
        tab.fill("[name=margin]", str(margin * 100))
        assert row.locator("td").all_inner_texts()[:2] == ["send", verdict]
    assert "sensitivity" in tab.inner_text("#control h3")
    tab.click("#control button")
    tab.locator("[name=costDial]").fill("0.6")
    assert row.locator("output").all_inner_texts() == ["promising", "$0.17 (−$0.11 to $0.45)"]


def test_a_click_on_a_number_traces_it(run_of, opened):
    tab = opened(run_of("email"))
    tab.click(".figure .n")
    facts = dict(zip(*(tab.locator(f"#tracer {it}").all_inner_texts() for it in ("dt", "dd")), strict=True))
    assert (facts["Id"], facts["File"], facts["Field"]) == ("H1", "decision.json", "/options/0/effect/estimate")
    assert facts["Estimand"].startswith("The change in revenue per customer from Mens E-Mail rather than No E-Mail")
    assert facts["Checked by"].endswith("agrees with a second computation (kept)")


def test_a_rehearsal_is_watermarked_on_paper_too(run_of, opened):
    tab = opened(run_of("rehearsal"))
    tab.emulate_media(media="print")
    assert tab.title().startswith("Rehearsal: simulated data, not a result")
    assert tab.eval_on_selector(".watermark", "it => getComputedStyle(it).position") == "fixed"
