"""Each simulation meets its pass marks and matches its table. `--regen-all` rewrites the tables that meet them.

The deep tables are written by `--deep --regen-all`, which is too slow for every run. These tests read them too.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from readout.plan.estimators import ESTIMATORS, PROCEDURES
from simulations import battery, email_aa, marks, page

# The seeds are fixed, so only the last digits of exp and log can move a figure.
TOLERANCE = {"atol": 2e-4, "rtol": 0}


def must_exist(path, config):
    """pytest-regressions would write a missing file, and the next run would pass on it."""
    if not (path.is_file() or config.getoption("regen_all")):
        pytest.fail(f"{path} is missing. Restore it, or write it on purpose with --regen-all.", pytrace=False)


@pytest.mark.parametrize("name", battery.SIMULATIONS)
def test_the_methods_meet_their_marks(name, pytestconfig, dataframe_regression):
    deep = pytestconfig.getoption("deep")
    must_exist(table := battery.path(name, deep), pytestconfig)
    figures = list(battery.SIMULATIONS[name](marks.DEEP if deep else 1))
    assert not (missed := battery.unexpected(figures)), "\n".join(map(str, missed))
    dataframe_regression.check(battery.table_of(figures), fullpath=table, default_tolerance=TOLERANCE)


@pytest.fixture
def figures():
    return battery.every_figure(deep=True)


@pytest.mark.parametrize("method", sorted(ESTIMATORS | PROCEDURES))
def test_each_registered_method_has_a_simulation_in_which_it_holds(method, figures):
    own = figures[(figures.method == method) & ~figures.known_to_fail]
    marked = set(own.name[np.isfinite(own.least) | np.isfinite(own.most)])
    assert marked >= {"bias", "above", "below"} if method in ESTIMATORS else marked, f"no simulation marks {method}"


def test_the_marks_are_no_more_than_their_error_was_shared_among(figures):
    assert np.isfinite(figures[["least", "most"]]).sum().sum() <= marks.MOST_MARKS


def test_every_table_has_its_simulation():
    for depth in ("quick", "deep"):
        assert {path.stem for path in (battery.TABLES / depth).iterdir()} == set(battery.SIMULATIONS)


def test_the_deep_tables_are_of_the_same_cases_and_agree_with_the_quick_ones(figures):
    """So a change that outdates them shows. Rates may differ by their Monte Carlo error."""
    keys = ["simulation", "world", "method", "name"]
    quick, deep = (it[it.nominal.notna()].set_index(keys) for it in (battery.every_figure(deep=False), figures))
    assert quick.index.equals(deep.index)
    assert figures.value.between(figures.least, figures.most).all()
    chance = np.maximum(deep.value, deep.nominal)
    error = np.sqrt(chance * (1 / quick.replications + 1 / deep.replications))
    assert (abs(quick.value - deep.value) <= stats.norm.isf(marks.CHANCE) * error).all()


def test_every_mark_on_an_error_rate_would_catch_it_doubled_nine_times_in_ten(figures):
    rates = figures[figures.nominal.notna() & ~figures.known_to_fail]
    caught = stats.binom.sf(np.rint(rates.most * rates.replications), rates.replications, 2 * rates.nominal)
    assert rates[caught < 0.9].empty


def test_at_most_five_worlds_are_excepted_for_a_default_and_each_has_a_ceiling(figures):
    excepted = battery.of_defaults(figures[figures.known_to_fail])
    assert excepted.world.nunique() <= 5
    assert (figures.most[figures.known_to_fail] < 0.7).all()


def test_the_page_of_figures_shows_the_tables(pytestconfig, file_regression):
    must_exist(page.PATH, pytestconfig)
    file_regression.check(page.refreshed(), fullpath=page.PATH, extension=".md", encoding="utf-8")


def test_whole_studies_with_no_effect_act_no_more_often_than_is_due():
    """The recorded runs. One is made again, so that the script cannot rot."""
    table = pd.read_csv(email_aa.TABLE, index_col=0)
    assert table.index.tolist() == list(email_aa.TREATED_PERCENT)
    for column, nominal in {"blanket": 0.025, "policy": 0.025, "interaction": 0.05}.items():
        assert (stats.binom.sf(table[column] - 1, table.runs, nominal) > 0.01).all(), column
    assert email_aa.one_run(email_aa.customers(), 90, 0).keys() == set(table.columns[1:])
