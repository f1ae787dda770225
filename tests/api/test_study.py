"""`readout.Study` and the `study` fixture, under the lock and the blinding."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fixtures import offers
from fixtures.project import Project
from readout import HaltError, NotYetDueError, ReadoutError, Study

ROWS = offers.customers()
EFFECT = ROWS.groupby("group").spend.mean().diff().offer
PLAN = offers.PLAN + '[gates]\nbalance = ["history", "region"]\n'
REVEALING = {
    "effects": lambda study: study.effects,
    "decision": lambda study: study.decision,
    "an estimate": lambda study: study["H1"],
    "an arm's mean": lambda study: study["arm.revenue.offer"],
    "estimates": Study.estimates,
    "summary": Study.summary,
    "rows": Study.rows,
    "another metric": lambda study: study.explore("bought"),
    "a cut": lambda study: study.explore(segments="region"),
    "a variant": lambda study: study.variant(plan={"seed": 8}),
}


@pytest.fixture(scope="module")
def blind(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("blind"), PLAN.replace("Spring", "<b>"), ROWS)
    project.readout("lock").passed()
    return Study(project.folder)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("recorded"), PLAN, ROWS).recorded()


@pytest.mark.parametrize("name", REVEALING)
def test_a_blind_study_shows_no_outcome(blind, name):
    with pytest.raises(NotYetDueError):
        REVEALING[name](blind)


def test_a_blind_study_shows_its_flow_and_balance(blind):
    assert blind.flow().loc["analysed", ["control", "offer"]].tolist() == [500, 500]
    history = ROWS.groupby("group").history
    smd = history.mean().diff().offer / history.var().mean() ** 0.5
    assert blind.balance().smd["offer", "history"] == pytest.approx(smd)
    assert blind._repr_html_().startswith("<strong>&lt;b&gt; offer</strong><p>No results: ")


def test_a_recorded_study_gives_the_rows_of_its_csv_and_writes_nothing(recorded):
    before = {file: file.read_bytes() for file in recorded.record.iterdir()}
    study = Study(recorded.folder)
    numbers = study.estimates().select_dtypes(float)
    assert {"estimate", "p_value", "truth"} <= set(numbers)
    pd.testing.assert_frame_equal(numbers, recorded.estimates()[numbers.columns].astype(float))
    assert study.summary().loc["H1", ["estimate", "lift"]].tolist() == pytest.approx(
        [EFFECT, EFFECT / ROWS.spend[ROWS.group == "control"].mean()]
    )
    assert f"<td>{EFFECT:.4g}</td>" in study._repr_html_()
    assert study.rows().spend.tolist() == ROWS.spend.tolist()
    with pytest.raises(ReadoutError, match=r'Did you mean "H1\.lift"'):
        study["H1.lif"]
    assert {file: file.read_bytes() for file in recorded.record.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "old", "new"), [("plan.toml", "seed = 7", "seed = 8"), ("customers.csv", "west", "north")]
)
def test_a_changed_plan_or_cell_halts(recorded, tmp_path, name, old, new):
    recorded.run("cp", "-R", ".", str(tmp_path)).passed()
    Project(tmp_path).edit(name, old, new)
    with pytest.raises(HaltError):
        Study(tmp_path).summary()


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_variant_on_other_data_is_allowed_while_blind(blind, convert):
    assert blind.variant(convert(ROWS.assign(spend=2 * ROWS.spend)))["H1"].estimate == pytest.approx(2 * EFFECT)


def test_a_halted_variant_can_be_varied_again(blind):
    halted = blind.variant(pd.concat([ROWS, ROWS[:1]]))
    with pytest.raises(HaltError, match="more than one row"):
        halted.flow()
    mended = halted.variant(plan={"exclusions": [{"name": "again", "repeats": "keep-first"}]})
    assert mended["H1"].estimate == pytest.approx(EFFECT)
    with pytest.raises(ReadoutError, match='no table "spend"'):
        blind.variant({"spend": [1, 2]})


def test_an_error_in_the_data_keeps_its_remedy(blind):
    with pytest.raises(ReadoutError, match="`missing_values`"):
        blind.variant(ROWS.assign(spend="n/a")).flow()


OWN = """
def test_the_largest_spend(study):
    study.snapshot("largest", study.rows().nlargest(int(open("top").read()), "spend"))
"""


def test_an_own_test_waits_while_blind_and_its_snapshot_then_holds(project):
    project.write("test_own.py", OWN)
    project.write("top", "2")
    project.readout("lock").passed()
    assert "NOT YET DUE" in project.pytest("-v", "test_own.py").passed()
    project.pytest("--record").passed()
    project.write("top", "3")
    assert 'The snapshot "largest" changed' in project.pytest().failed()


def test_a_p_value_that_underflows_is_written_as_a_bound(project):
    project.save(ROWS.assign(spend=ROWS.spend + 1e4 * (ROWS.group == "offer")))
    for table in (project.recorded().estimates(), Study(project.folder).estimates()):
        assert table.p_value.H1 == table.p_adjusted.H1 == 1e-300
        assert "upper bound" in table.reason.H1
        assert not (table.p_value == 0).any()
