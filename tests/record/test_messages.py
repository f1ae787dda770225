"""A red run names what changed, and shows no number that the ledger has not seen."""

import pytest

from fixtures import offers, records


def _difference(rows):
    means = rows.groupby("group").spend.mean()
    return f"{means['offer'] - means['control']:.10g}"


def test_a_changed_cell_names_the_column_the_estimate_and_the_cause(recorded):
    rows = records.customers()
    old = _difference(rows)
    rows.loc[17, "spend"] += 1
    recorded.save(rows)
    ran = recorded.pytest().failed()
    assert 'column "spend" changed' in ran
    assert f"H1.estimate: {old} → {_difference(rows)}" in ran
    assert 'The decision would stay "ship offer"' in ran
    assert "Likely cause: the data" in ran
    assert "no effect is shown" not in ran


def test_a_changed_threshold_names_the_key_and_the_changed_decision(recorded):
    recorded.write("plan.toml", offers.PLAN + "[decision]\ncost = 9.0\n")
    ran = recorded.pytest().failed()
    assert "decision.cost: nothing → 9.0" in ran
    assert 'The decision would change from "ship offer" to "do not send"' in ran
    assert "Likely cause: the plan" in ran
    # It follows from the record alone.
    (recorded.folder / "customers.csv").unlink()
    assert 'would change from "ship offer" to "do not send"' in recorded.readout("verify").failed()


@pytest.mark.parametrize("file", ["effects.json", "estimates.csv"])
def test_a_changed_digit_names_the_estimate_with_or_without_the_data(recorded, file):
    old, new = records.change_a_digit(recorded, file)
    for ran in (recorded.pytest(), recorded.readout("verify", "--no-recompute")):
        assert f"H1.estimate: {old} → {new}" in ran.failed().output.replace('"', "")


def test_a_library_that_moved_is_named_as_the_likely_cause(recorded):
    records.change_a_digit(recorded)
    records.change_json(recorded, "manifest", lambda it: it["versions"].update(scipy="0.1"))
    records.rechain(recorded)
    assert "Likely cause: the environment (scipy 0.1 → " in recorded.readout("verify").failed()


def _more_units(project):
    project.save(offers.customers(600))


def _another_experiment(project):
    project.save(offers.customers(records.UNITS, seed=1))


def _a_cap(project):
    project.edit("plan.toml", 'column = "spend"', 'column = "spend"\ncap = 25')


def _a_cap_and_a_cost(project):
    project.write("plan.toml", offers.PLAN + "[decision]\ncost = 2.0\n")
    _a_cap(project)


def _another_alpha(project):
    project.edit("plan.toml", "seed = 7", "seed = 7\nalpha = 0.2")


@pytest.mark.parametrize("change", [_more_units, _another_experiment, _a_cap, _a_cap_and_a_cost, _another_alpha])
def test_the_explanation_is_no_look_at_unseen_outcomes(recorded, change):
    change(recorded)
    ran = recorded.pytest().failed()
    assert "readout amend" in ran
    for shown in (
        ran.output,
        recorded.readout("verify").failed().output,
        (recorded.record / "readout.html").read_text(),
    ):
        assert "Recorded → " not in shown
        assert "The decision would" not in shown


def test_the_explanation_shows_nothing_of_a_study_that_is_still_blind(locked):
    locked.pytest("--record-through", "calibration").passed()
    locked.edit("plan.toml", "seed = 7", "seed = 8")
    assert "H1.estimate" not in locked.pytest().failed()
