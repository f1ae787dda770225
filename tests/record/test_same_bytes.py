"""The same plan and values give the same bytes, wherever and however they are run."""

import os

import numpy as np
import pytest

from fixtures import offers, records
from fixtures.project import Project

# The default learner, which uses threads, and each kind of resampling.
PLAN = (
    offers.PLAN
    + 'bootstrap = true\ncuped = "history"\n'
    + """
[bootstrap]
resamples = 200

[segments]
metric = "revenue"
dimensions = ["region"]

[targeting]
metric = "revenue"
features = ["history", "region"]
folds = 2
resamples = 200

[targeting.rankings.uplift]
learner = "sklearn.ensemble:HistGradientBoostingRegressor"
settings = { max_iter = 5 }

[decision]
cost = 1.0
"""
)
OWN = """
import pytest


@pytest.mark.parametrize("name", ["b", "a", "c"])
def test_a_snapshot(study, name):
    study.snapshot(name, study["H1"].estimate)


def test_the_gates(study):
    assert not study.gates.failed
"""
SHUFFLING = """
import random


def pytest_collection_modifyitems(items):
    random.Random(0).shuffle(items)
"""


@pytest.fixture(scope="module")
def unrecorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("unrecorded"), PLAN, records.customers())
    project.write("test_own.py", OWN)
    project.readout("lock").passed()
    return project


@pytest.fixture(scope="module")
def expected(unrecorded, tmp_path_factory):
    project = records.copy(unrecorded, tmp_path_factory.mktemp("expected") / "study")
    project.pytest("--record").passed()
    return records.results(project)


@pytest.fixture
def again(unrecorded, tmp_path):
    return records.copy(unrecorded, tmp_path / "study")


def _threads(count):
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
    return dict.fromkeys(names, str(count))


def test_two_threads_under_two_xdist_workers(again, expected):
    again.run("pytest", "--record", "-n", "2", **_threads(2)).passed()
    assert records.results(again) == expected
    assert records.events(again).count("opening") == 1


def test_one_thread_on_a_plain_processor_in_another_locale_and_time_zone(again, expected):
    features = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    # Without UTF-8 mode the C locale makes ASCII the default encoding, and every system has it.
    elsewhere = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "NPT-5:45", "PYTHONHASHSEED": "1"}
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if hasattr(os, "sched_getaffinity") else []
    again.run(*one_core, "pytest", "--record", NPY_DISABLE_CPU_FEATURES=features, **elsewhere, **_threads(1)).passed()
    assert records.results(again) == expected


def test_shuffled_tests(again, expected):
    again.write("../conftest.py", SHUFFLING)
    again.pytest("--record", "--confcutdir=..").passed()
    assert records.results(again) == expected


def test_shuffled_rows(again, expected):
    again.save(records.customers().sample(frac=1, random_state=0))
    again.pytest("--record").passed()
    assert records.results(again) == expected


def test_the_holdouts_outcomes_do_not_reach_the_training_results(again, expected):
    from readout.workflow.runner import open_study

    rows = records.customers()
    held = rows.history.isin(open_study(again.folder).computation.split.holdout().covariates.history)
    held &= ~rows.history.duplicated(keep=False)
    assert held.sum() > 100
    rows.loc[held, "spend"] = np.random.default_rng(0).normal(90, 30, held.sum()).round(2)
    again.save(rows)
    again.pytest("--record").passed()
    found = records.results(again)
    assert [name for name in ("seal.json", "selection.json", "holdout.json") if found[name] != expected[name]] == [
        "holdout.json"
    ]
