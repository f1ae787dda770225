"""Which differences between a record and its recomputation pass: wording, another machine's digits, a correction."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import readout
from fixtures import public_data, records
from fixtures.project import Project

FROZEN = Path(__file__).parents[1] / "format_1"
CORRECTION = """
from readout.record.corrections import CORRECTIONS, Correction

CORRECTIONS.append(Correction("wide-limits", "{release}", "limits were too wide", lambda plan, stage, path: {covers}))
"""
NAMED = 'Release 99 corrects "wide-limits": limits were too wide.'


def rewrite(project, old, new):
    """Leave a sound record, as it would be had its maker written `new` wherever this release writes `old`."""
    files = [project.record / name for name in ("effects.json", "decision.json", "estimates.csv")]
    assert any(old.encode() in file.read_bytes() for file in files)
    for file in files:
        file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))
    records.rechain(project)


def move_lower_limit(project, standard_errors):
    """Returns the line that shows the recorded and the recomputed value."""
    effect = project.section("effects")["hypotheses"][0]["main"]
    true, moved = effect["lower"], float(f"{effect['lower'] + standard_errors * effect['se']:.10g}")
    rewrite(project, str(true), str(moved))
    return f"H1.lower: {moved} → {true}"


def recorded_elsewhere(project, part="platform", **values):
    records.change_json(project, "manifest", lambda it: it[part].update(values or {"BLAS": "another kernel"}))
    records.rechain(project)


def corrected(project, covers='stage == "effects"', release="99"):
    project.write("../conftest.py", CORRECTION.format(covers=covers, release=release))
    return project.pytest("--confcutdir=..")


def test_a_release_that_says_confidence_interval_keeps_old_and_new_records_green(targeted, tmp_path):
    package = shutil.copytree(Path(readout.__file__).parent, tmp_path / "later" / "readout")
    for file in (package / "analysis").rglob("*.py"):
        text = file.read_text(encoding="utf-8")
        file.write_text(text.replace("} interval", "} confidence interval"), encoding="utf-8")
    release = {"PYTHONPATH": str(package.parent)}
    old = Project(shutil.copytree(FROZEN / "simple", tmp_path / "old"))
    before = records.files(targeted), records.results(old)

    assert "differed" not in targeted.run("pytest", ".", old.folder, **release).passed()

    assert (records.files(targeted), records.results(old)) == before
    script = (
        "import readout; study = readout.Study()\n"
        "print(study['H1'].estimand.interval, '|', study.variant(plan={'targeting': None})['H1'].estimand.interval)"
    )
    served, fresh = targeted.run("python", "-c", script, **release).passed().output.split("|")
    assert "confidence interval" in fresh
    assert "confidence interval" not in served


def test_reasons_and_the_messages_of_gates_and_cards_are_wording(tmp_path):
    plan = records.TARGETED + (
        "[targeting.card]\nseeds = 20\n"
        '[[exclusions]]\nname = "first"\nwhen = { column = "history", at_least = 300 }\n'
        '[metrics.flat]\nkind = "mean"\ncolumn = "flat"\n'
        '[hypotheses.H2]\nmetric = "flat"\ntreatment = "offer"\nfamily = "none"\n'
    )
    project = Project(tmp_path, plan, records.customers().assign(flat=1.0)).recorded()
    reason = project.section("effects")["hypotheses"][1]["main"]["reason"]
    rewrite(project, reason, "in other words")
    records.change_json(project, "gates", lambda it: it["flow"][0].update(rule="in other words"))
    records.change_json(project, "gates", lambda it: it["checks"][0].update(found="in other words"))
    records.change_json(project, "card", lambda it: it["checks"][0].update(found="in other words"))
    records.rechain(project)
    assert "differed" not in project.pytest().passed()
    assert readout.Study(project.folder)["H2"].reason == "in other words"


def test_a_lock_names_no_class(locked):
    assert not re.findall(r'"[A-Z][a-z]+(?:[A-Z][a-z]+)+"|"Estimate"', (locked.record / "lock.json").read_text())
    assert "fields" not in locked.section("lock")


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("H1.lift", "H1.gain", '"H1.gain" → "H1.lift"'),
        ('"rejected": true', '"rejected": false', "This changes a verdict: H1 is rejected."),
        ('"ship"', '"do not ship"', "This changes a verdict: the recommendation"),
    ],
)
def test_a_changed_id_or_verdict_is_red_even_on_another_machine(recorded, old, new, shown):
    recorded_elsewhere(recorded)
    rewrite(recorded, old, new)
    assert shown in recorded.readout("verify").failed()


def test_a_figure_that_was_recorded_as_not_estimable_is_red_even_on_another_machine(recorded):
    def withhold(effects):
        lift = effects["hypotheses"][0]["lift"]
        kept = {key: lift[key] for key in ("id", "metric", "treatment", "versus", "role")}
        effects["hypotheses"][0]["lift"] = kept | {"reason": "too few"}

    records.change_json(recorded, "effects", withhold)
    recorded_elsewhere(recorded)
    assert 'H1.lift.status: "not estimable" → "estimated"' in records.verified(recorded)["recomputes:effects"]["note"]


def test_in_the_recorded_environment_a_late_digit_is_red(recorded):
    both = move_lower_limit(recorded, 1e-8)
    for ran in (recorded.pytest(), recorded.readout("verify")):
        assert both in ran.failed()
        assert "patched code or a forged record" in ran
    with pytest.raises(readout.HaltError, match="does not recompute"):
        readout.Study(recorded.folder).summary()


def test_in_another_environment_a_small_difference_passes_and_is_counted_and_shown(recorded):
    both = move_lower_limit(recorded, 0.009)
    recorded_elsewhere(recorded)
    for ran in (recorded.pytest(), recorded.readout("verify")):
        assert both in ran.passed()
        assert "BLAS another kernel →" in ran
        assert "flagged" not in ran
        # The decision quotes the same limit.
        assert "2 recomputed values differed negligibly" in ran
    assert "differed negligibly" in (recorded.record / "readout.html").read_text(encoding="utf-8")
    assert records.verified(recorded)["recomputes:effects"]["negligible"] == 1
    assert readout.Study(recorded.folder)["H1"].lower == recorded.estimates().lower["H1"]


@pytest.mark.parametrize(("part", "name", "was"), [("platform", "BLAS", "another"), ("versions", "scipy", "1.0.0")])
def test_a_larger_difference_is_red_with_its_true_cause(recorded, part, name, was):
    both = move_lower_limit(recorded, 0.011)
    recorded_elsewhere(recorded, part, **{name: was})
    ran = recorded.readout("verify").failed()
    assert both in ran
    assert f"Likely cause: the environment ({name} {was} →" in ran
    assert "forged" not in ran


def test_changed_data_is_red_on_another_machine_however_small_the_change(recorded):
    recorded_elsewhere(recorded)
    recorded.save(records.customers().assign(spend=lambda it: it.spend + 1e-7))
    assert "Likely cause: the data" in recorded.readout("verify").failed()


def test_a_logistic_ranking_on_the_emails_unscaled_features_verifies_under_another_blas_kernel(tmp_path):
    """With scikit-learn's own solver, the scores of these rows move by 0.005 between two kernels."""
    plan = """
    format = 1
    title = "Visits"
    seed = 1
    data = { path = "customers.csv" }
    design = { arm = "segment", control = "No E-Mail", allocation = { "No E-Mail" = 1, "Mens E-Mail" = 1 } }
    metrics.visits = { kind = "proportion", column = "visit" }
    hypotheses.H1 = { metric = "visits", treatment = "Mens E-Mail" }
    [targeting]
    metric = "visits"
    features = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
    rankings.uplift = { learner = "sklearn.linear_model:LogisticRegression" }
    folds = 2
    resamples = 200
    """
    rows = pd.read_csv(public_data.find("hillstrom.csv")).query("segment != 'Womens E-Mail'")
    project = Project(tmp_path, plan, rows).recorded()
    kernel = "Prescott" if "x86" in project.section("manifest")["platform"]["system"] else "ARMV8"
    project.run("readout", "verify", "--recompute", OPENBLAS_CORETYPE=kernel).passed()


def test_a_logistic_ranking_verifies_under_another_blas_kernel(tmp_path):
    unrecorded = shutil.ignore_patterns("snapshots")
    project = Project(shutil.copytree(FROZEN / "logistic", tmp_path / "study", ignore=unrecorded)).recorded()
    here = project.section("manifest")["platform"]["BLAS"]
    # Kernels that every processor of its family can run.
    kernel = "Prescott" if "x86" in project.section("manifest")["platform"]["system"] else "ARMV8"

    found = json.loads(project.run("readout", "verify", "--json", OPENBLAS_CORETYPE=kernel).passed().output)

    assert found["state"] == "complete"
    # Whether any digit moves is up to the processor. The tests above move one on purpose.
    for outcome in (it for it in found["commitments"] if it["negligible"]):
        assert (outcome["status"], f"BLAS {here} →" in outcome["note"]) == ("kept", True)
    script = "from readout.record.manifest import this_environment as it; print(it().platform['BLAS'])"
    assert project.run("python", "-c", script, OPENBLAS_CORETYPE=kernel).passed().output.strip() != here


def test_a_correction_that_keeps_every_verdict_is_flagged_by_name_with_both_values(recorded):
    both = move_lower_limit(recorded, -1)
    before = records.results(recorded)
    ran = corrected(recorded).passed()
    assert all(text in ran for text in ("flagged", NAMED, both, "Recommendation: "))
    page = (recorded.record / "readout.html").read_text(encoding="utf-8")
    assert "wide-limits" in page
    assert both in page
    recorded.readout("report").passed()
    assert records.results(recorded) == before


def test_a_correction_that_changes_a_verdict_is_red_by_name_and_the_record_still_reports(recorded):
    both = move_lower_limit(recorded, -10)
    rewrite(recorded, '"ship"', '"do not ship"')
    ran = corrected(recorded).failed()
    assert all(text in ran for text in (NAMED, both, "This changes a verdict: the recommendation"))
    assert "forged" not in ran
    recorded.readout("report").passed()


@pytest.mark.parametrize("options", [{"covers": 'path == "H1.upper"'}, {"release": "0.1.0"}])
def test_a_correction_excuses_no_other_value_and_no_record_that_came_after_it(recorded, options):
    move_lower_limit(recorded, -1)
    assert "wide-limits" not in corrected(recorded, **options).failed()
