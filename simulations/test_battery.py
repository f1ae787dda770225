"""Each simulation meets its pass marks and matches its table. `--regen-all` rewrites the tables that meet them."""

import numpy as np
import pandas as pd
import pytest

from readout.plan.estimators import ESTIMATORS, PROCEDURES
from simulations import battery, marks, page

# The seeds are fixed, so only the last digits of exp and log can move a figure.
TOLERANCE = {"atol": 2e-4, "rtol": 0}


def must_exist(path, config):
    """pytest-regressions would write a missing file, and the next run would pass on it."""
    if not (path.is_file() or config.getoption("regen_all")):
        pytest.fail(f"{path} is missing. Restore it, or write it on purpose with --regen-all.", pytrace=False)


@pytest.mark.parametrize("name", battery.SIMULATIONS)
def test_the_methods_meet_their_marks(name, pytestconfig, dataframe_regression):
    deep, table = pytestconfig.getoption("deep"), battery.TABLES / f"{name}.csv"
    must_exist(table, pytestconfig)
    figures = list(battery.SIMULATIONS[name](battery.DEEP if deep else 1))
    assert not (missed := battery.unexpected(figures)), "\n".join(map(str, missed))
    if not deep:
        dataframe_regression.check(battery.table_of(figures), fullpath=table, default_tolerance=TOLERANCE)


@pytest.fixture
def figures():
    return pd.concat(map(battery.recorded, battery.SIMULATIONS))


@pytest.mark.parametrize("method", sorted(ESTIMATORS | PROCEDURES))
def test_each_registered_method_has_a_simulation_in_which_it_holds(method, figures):
    own = figures[(figures.method == method) & ~figures.known_to_fail]
    marked = set(own.name[np.isfinite(own.least) | np.isfinite(own.most)])
    assert marked >= {"bias", "above", "below"} if method in ESTIMATORS else marked, f"no simulation marks {method}"


def test_the_marks_are_no_more_than_their_error_was_shared_among(figures):
    assert np.isfinite(figures[["least", "most"]]).sum().sum() <= marks.MOST_MARKS


def test_every_table_has_its_simulation():
    assert {path.stem for path in battery.TABLES.iterdir()} == set(battery.SIMULATIONS)


def test_the_page_of_figures_shows_the_tables(pytestconfig, file_regression):
    must_exist(page.PATH, pytestconfig)
    file_regression.check(page.refreshed(), fullpath=page.PATH, extension=".md", encoding="utf-8")
