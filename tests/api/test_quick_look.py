"""`readout.analyze` and `Study.explore`. Expected values come from pandas, SciPy, statsmodels or a recorded study."""

import re
import tempfile
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.multitest import multipletests

from fixtures import offers
from fixtures.project import Project
from readout import HaltError, NotYetDueError, ReadoutError, Study, analyze

ROWS = offers.customers(400).assign(orders=np.random.default_rng(1).poisson(2, 400))
OFFERED = ROWS.group == "offer"
GAPS = ROWS.assign(spend=ROWS.spend.where(ROWS.index % 10 > 0))
UNEVEN = ROWS[OFFERED | (ROWS.index % 3 == 0)]
# The plan that `look(unit="customer_id", metrics=["spend", "bought"], adjust="history", segments="region")` means.
PLAN = (
    offers.PLAN.replace("seed = 7", "seed = 0").partition("[metrics")[0]
    + """
[metrics]
spend = { kind = "mean", column = "spend" }
bought = { kind = "proportion", column = "bought" }

[hypotheses]
H1 = { metric = "spend", treatment = "offer", adjust = ["history"] }
H2 = { metric = "bought", treatment = "offer", adjust = ["history"] }

[segments]
metric = ["spend", "bought"]
dimensions = ["region"]
adjust = ["history"]
"""
)


def look(data=ROWS, **arguments):
    return analyze(data, **{"arm": "group", "metrics": "spend"} | arguments)


def difference(values, rows=ROWS):
    means = values.groupby(rows.group).mean()
    return means.offer - means.control


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("recorded"), PLAN, ROWS).recorded()


@pytest.fixture(scope="module")
def quick():
    return look(unit="customer_id", metrics=["spend", "bought"], adjust="history", segments="region")


def test_every_figure_is_that_of_a_recorded_study_and_is_labelled_exploratory(quick, recorded):
    found, expected = quick.estimates(), Study(recorded.folder).estimates()
    expected = expected[~expected.index.str.startswith("decision.")]
    pd.testing.assert_frame_equal(found.drop(columns="role"), expected.drop(columns="role"))
    assert list(found.columns) == list(recorded.estimates().columns)
    assert set(found.role[~found.index.str.startswith("arm.")]) == {"exploratory"} == {quick["H1"].role}
    assert "(exploratory)" in repr(quick).splitlines()[0]
    fit = smf.ols("spend ~ group * center(history)", ROWS).fit(cov_type="HC2")
    assert (quick["H1"].estimate, quick["H1"].se) == pytest.approx((fit.params.iloc[1], fit.bse.iloc[1]))


@pytest.mark.parametrize("form", ["lazy", "arrow", "csv"])
def test_any_table_or_file_gives_the_same_effect_and_leaves_no_file(form, tmp_path, monkeypatch):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    tables = {"lazy": pl.from_pandas(ROWS).lazy(), "arrow": pa.Table.from_pandas(ROWS), "csv": "rows.csv"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    found = look(tables[form])
    assert found["H1"].estimate == pytest.approx(difference(ROWS.spend))
    assert [it.name for it in tmp_path.iterdir()] == ["rows.csv"]


def test_cuped_is_the_difference_in_what_the_pooled_slope_leaves():
    slope = ROWS.spend.cov(ROWS.history) / ROWS.history.var()
    found = look(metrics=["spend", "bought", "p90(spend)"], cuped="history", segments="region")
    assert found["H1"].estimate == pytest.approx(difference(ROWS.spend - slope * ROWS.history))
    assert (found.plan.segments.cuped, found.plan.hypotheses["H3"].cuped) == ("history", None)
    found = look(metrics=["spend", "bought"], cuped={"spend": "history"}, segments="region")
    assert found["H1"].estimate == pytest.approx(difference(ROWS.spend - slope * ROWS.history))
    assert found["H2"].estimate == pytest.approx(difference(ROWS.bought))
    assert any('on "spend" are adjusted for "history", and segments are not' in it for it in found.notes)
    with pytest.raises(ReadoutError, match=r'cuped: expected one of "spend", found "spent"'):
        look(cuped={"spent": "history"})
    with pytest.raises(ReadoutError, match=r"^cuped: expected a column fixed before assignment"):
        look(cuped="spend")


def test_a_metrics_kind_comes_from_its_formula_or_from_all_of_its_values():
    rows = offers.customers(1_200).assign(orders=2, flag=lambda it: it.bought == 1)
    rows["late"] = rows.bought.where(rows.index < 1_199, 2)
    rows["km/h"] = rows.spend
    kinds = {"bought": "proportion", "flag": "proportion", "late": "mean", "mean(bought)": "mean", "km/h": "mean"}
    kinds |= {"spend / history": "ratio", "median(spend)": "quantile", "p90(spend)": "quantile"}
    found = look(rows, metrics=list(kinds))
    assert {name: it.kind for name, it in found.plan.metrics.items()} == kinds
    effects, arms = found.summary().set_index("metric").estimate, rows.groupby("group")
    assert effects["flag"] == pytest.approx(difference(rows.bought, rows))
    assert effects["spend / history"] == pytest.approx((arms.spend.sum() / arms.history.sum()).diff().offer)
    assert effects["p90(spend)"] == pytest.approx(arms.spend.quantile(0.9).diff().offer)
    assert effects["median(spend)"] == pytest.approx(arms.spend.median().diff().offer)


def test_a_columns_direction_serves_its_ratios_and_quantiles_and_a_plain_name_says_it(recorded):
    rows = ROWS.assign(churned=ROWS.bought)
    found = look(rows, metrics=["spend / orders", "median(spend)", "churned", "bought"], lower_is_better="spend")
    assert [it.better for it in map(found.plan.metrics.get, found.plan.metrics)] == [
        "higher",
        "lower",
        "lower",
        "lower",
    ]
    study = Study(recorded.folder).variant(plan={"metrics": {"spend": {"better": "lower"}}})
    assert study.explore("p90(spend)").plan.metrics["p90(spend)"].better == "lower"


def test_a_dict_names_metrics_and_lower_can_be_better():
    capped = {"kind": "mean", "column": "spend", "cap": 30}
    found = look(metrics={"cost": "spend", "capped": capped}, lower_is_better="cost")
    assert found["H2"].estimate == pytest.approx(difference(ROWS.spend.clip(upper=30)))
    assert re.search(r"(?m)^cost .* worse\ncapped .* better$", repr(found))


@pytest.mark.parametrize(
    ("arms", "control", "sign"),
    [(OFFERED, None, 1), (OFFERED * 1.0, np.False_, 1), (OFFERED * 5 + 2, np.int64(7), -1)],
)
def test_arms_may_be_booleans_or_numbers(arms, control, sign):
    found = look(ROWS.assign(group=arms), control=control, allocation=dict.fromkeys(arms.unique(), np.int64(1)))
    assert found["H1"].estimate == pytest.approx(sign * difference(ROWS.spend))


def test_several_arms_are_each_compared_with_the_control_in_one_holm_family():
    found = look(pl.from_pandas(ROWS), arm="region", control="south", metrics=["spend", "orders"])
    table, means = found.estimates().loc[["H1", "H2", "H3", "H4"]], ROWS.groupby("region")[["spend", "orders"]].mean()
    assert table.estimate.tolist() == pytest.approx((means - means.loc["south"]).drop("south").unstack().tolist())
    assert table.p_adjusted.tolist() == pytest.approx(multipletests(table.p_value, method="holm")[1])


def test_clusters_and_blocks_reach_the_estimator():
    rows = ROWS.assign(store=ROWS.groupby("group").cumcount() // 10 * 2 + OFFERED)
    stores = rows.groupby(["group", "store"]).spend.mean()
    assert look(rows, cluster="store")["H1"].se == pytest.approx((stores.groupby("group").var() / 20).sum() ** 0.5)
    within = ROWS.groupby(["region", "group"]).spend.mean().unstack()
    weighted = (within.offer - within.control) @ ROWS.region.value_counts(normalize=True)
    assert look(block="region")["H1"].estimate == pytest.approx(weighted)


def test_a_stated_allocation_is_a_gate():
    with pytest.raises(HaltError, match="sample ratio mismatch"):
        look(UNEVEN, allocation="equal")
    ratio = look(UNEVEN, allocation={"offer": 3, "control": 1}).gates.sample_ratio
    expected = stats.chisquare(UNEVEN.group.value_counts().sort_index(), len(UNEVEN) * np.array([0.25, 0.75]))
    assert ratio.p_value == pytest.approx(expected.pvalue)


@pytest.mark.filterwarnings("error::UserWarning")
def test_an_unstated_allocation_warns_of_an_uneven_split_and_an_unknown_one_is_unchecked(quick):
    assert quick.notes[0].startswith("No sample ratio mismatch")
    with pytest.warns(UserWarning, match="if an equal split was planned") as caught:
        found = look(UNEVEN)
    assert __file__ in [it.filename for it in caught]
    assert repr(found).splitlines()[1].startswith("Sample ratio mismatch")
    assert found.plan.design.allocation == "unknown"
    assert found["H1"].estimate == pytest.approx(difference(UNEVEN.spend, UNEVEN))
    assert "the sample ratio is unchecked" in repr(look(UNEVEN, allocation="unknown"))


def test_missing_outcomes_are_dropped_and_counted_or_are_zero_as_asked():
    found = look(GAPS, metrics={"known": "spend", "all": "spend"}, missing={"known": "drop", "all": "zero"})
    expected = [difference(GAPS.spend), difference(GAPS.spend.fillna(0))]
    assert found.summary().estimate.tolist() == pytest.approx(expected)
    lost = GAPS.spend.isna().groupby(GAPS.group).sum()
    assert f"known missing, dropped: control {lost.control}, offer {lost.offer}." in found.notes


def test_a_gain_that_unequal_losses_could_explain_is_not_called_better():
    rows = ROWS.assign(spend=ROWS.history.where(~OFFERED | (ROWS.history > 80)))  # the offer has no effect on it
    assert re.search(r"(?s)< 0.0001  unclear\n.*Lee's", repr(look(rows, missing="drop")))


def test_a_remedy_for_a_cell_is_an_argument(tmp_path):
    GAPS.to_csv(file := tmp_path / "rows.csv", index=False, na_rep="?")
    with pytest.raises(ReadoutError, match=r'line 2, .*\n.*add "\?" to `missing_values` in the call'):
        look(file)
    assert look(file, missing_values=["?"], missing="drop")["H1"].estimate == pytest.approx(difference(GAPS.spend))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"metrics": "spnd"}, 'Did you mean "spend"'),
        ({"metrics": "spend/orders"}, "For a ratio"),
        ({"metrics": []}, "metrics: expected one or more"),
        ({"metrics": [ROWS.spend]}, "metrics: expected names"),
        ({"metrics": "p90(spend)", "adjust": "history"}, "adjust: .* a column of True and False"),
        ({"metrics": ["spend", "bought"], "adjust": "spend"}, r"\Aadjust: .*which is an outcome. Remove it.\Z"),
        ({"control": "ctl"}, 'control: .*\nDid you mean "control"'),
        ({"arm": "region"}, 'Name one of "north", "south", "west" with control='),
        ({"arm": "customer_id"}, "expected 2 to 100 arms, found more"),
        ({"allocation": {"control": 1}}, 'allocation: .* found none for "offer"'),
        ({"allocation": 0.5}, "allocation: expected"),
        ({"lower_is_better": "cost"}, "lower_is_better: expected one of"),
        ({"missing": "skip"}, "missing: expected one of"),
        ({"alpha": 5}, "For 5%, write 0.05"),
        ({"unit": "region"}, "expected one row for each unit"),
        ({"data": GAPS}, '40 empty in "spend".\n.*missing="zero"'),
        ({"data": ROWS[OFFERED]}, 'found only "offer"'),
        ({"data": ROWS.assign(group=["Offer", *ROWS.group[1:]])}, 'spelled one way, found "[Oo]ffer", "[Oo]ffer"'),
        ({"data": "absent.csv"}, "Check the path"),
        ({"data": {"spend": [1]}}, "Pass a path, a DataFrame"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_errors_speak_of_the_call(arguments, words):
    with pytest.raises(ReadoutError, match=words) as raised:
        look(**arguments)
    assert not re.search(r"toml|under \[|hypotheses", str(raised.value))


def test_a_misspelled_argument_is_named():
    with pytest.raises(TypeError, match='Did you mean "segments"'):
        look(segment="region")


def test_the_plot_draws_each_interval_to_scale_about_zero(quick):
    table = quick.estimates().query("metric == 'spend'").filter(regex=r"^H1$|^segment", axis=0)
    page = ElementTree.fromstring(quick._repr_html_())
    drawn = np.array([[float(it.get(end)) for end in ("x1", "x2")] for it in page.iter("line")])[: len(table)] - 80
    limits = table[["lower", "upper"]].to_numpy()
    assert drawn == pytest.approx(limits / limits.max() * drawn.max(), abs=0.1)
    assert f"{table.estimate.H1:+.1f}" in [it.text for it in page.iter("td")]


def test_cells_stay_text_and_levels_without_an_estimate_share_a_row():
    arm = "<b>\x1b[2J"
    found = look(
        ROWS.assign(group=ROWS.group.replace("offer", arm), n=ROWS.groupby("group").cumcount().clip(upper=3)),
        segments="n",
    )
    assert "<b>" not in found._repr_html_()
    assert "\x1b" not in repr(found)
    assert re.search(r"\(4 levels\) +not estimable", repr(found))


def test_a_recorded_study_gives_another_metric_and_a_cut_and_writes_nothing(recorded):
    def files():
        return {it: it.read_bytes() for it in recorded.folder.rglob("*") if it.is_file()}

    study, before = Study(recorded.folder), files()
    other = study.explore("mean(orders)", segments="region")
    table, north = other.estimates(), ROWS[ROWS.region == "north"]
    assert pytest.approx(difference(ROWS.orders)) == table.estimate.E1
    assert table.estimate["segment.offer.region.north"] == pytest.approx(difference(north.orders, north))
    assert (set(table.metric), set(table.role)) == ({"mean(orders)"}, {"exploratory", "descriptive"})
    assert repr(other).startswith("Spring offer (exploratory)")
    assert study.explore()["E1"].estimate == study["H1"].estimate
    assert study.explore(adjust=[])["E1"].estimate == pytest.approx(difference(ROWS.spend))
    with pytest.raises(ReadoutError, match=r'segments: .*"bought", which is an outcome'):
        study.explore("orders", segments="bought")
    assert files() == before


def test_exploring_keeps_the_studys_exclusions_and_derived_columns(recorded):
    rules = {"exclusions": [{"name": "west", "when": {"column": "region", "is": "west"}}]}
    rules["derived"] = {"big": {"when": {"column": "spend", "above": 30}}}
    found, kept = (
        Study(recorded.folder).variant(plan=rules | {"segments": None}).explore("big"),
        ROWS[ROWS.region != "west"],
    )
    assert found.plan.metrics["big"].kind == "proportion"
    assert found["E1"].estimate == pytest.approx(difference(kept.spend > 30, kept))


def test_exploring_refuses_data_that_is_not_the_recorded(recorded):
    recorded.save(ROWS.assign(spend=ROWS.spend + OFFERED))
    try:
        with pytest.raises(HaltError):
            Study(recorded.folder).explore("orders")
    finally:
        recorded.save(ROWS)


def test_a_study_with_no_record_of_effects_refuses_to_be_explored(project):
    with pytest.raises(NotYetDueError):
        Study(project.folder).explore("bought")


@pytest.mark.parametrize("table", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
@pytest.mark.parametrize("levels", [["1", "2", "3", "4+"], ["2.1", "2.9", "2.10", "3"], ["1", "2", "3", "4"]])
def test_a_categorical_dtype_holds_levels_though_they_look_like_numbers(table, levels):
    codes = np.random.default_rng(2).integers(0, 4, len(ROWS))
    rows = ROWS.assign(tier=pd.Categorical.from_codes(codes, levels), spend=ROWS.spend + 9 * (codes == 1))
    dummies = pd.get_dummies(codes, prefix="is", drop_first=True, dtype=float)
    centred = (dummies - dummies.mean()).assign(spend=rows.spend, offered=OFFERED * 1)
    lin = smf.ols("spend ~ offered * (is_1 + is_2 + is_3)", centred).fit()
    assert look(table(rows), adjust="tier").estimates().estimate["H1"] == pytest.approx(lin.params["offered"])
    found = look(table(rows), segments="tier").estimates().index
    assert {f"segment.offer.tier.{it}" for it in levels} <= set(found)


def test_a_column_that_is_named_like_a_ratio_gets_a_remedy_that_works():
    rows = ROWS.rename(columns={"spend": "Revenue / user"})
    with pytest.raises(ReadoutError, match=re.escape('metrics={"NAME": {"column": "Revenue / user"}}')):
        look(rows, metrics="Revenue / user")
    found = look(rows, metrics={"NAME": {"column": "Revenue / user"}}).estimates().estimate["H1"]
    assert found == pytest.approx(ROWS.spend[OFFERED].mean() - ROWS.spend[~OFFERED].mean())


def test_a_mistyped_covariate_with_brackets_gets_its_nearest_name():
    with pytest.raises(ReadoutError, match=re.escape('Did you mean "Past spend (USD)"?')):
        look(ROWS.rename(columns={"history": "Past spend (USD)"}), adjust="Past spend (US)")


def test_durations_are_not_called_missing_values():
    with pytest.raises(ReadoutError, match="Convert these times to numbers") as error:
        look(ROWS.assign(spend=pd.to_timedelta(ROWS.spend, "s")))
    assert "missing_values" not in str(error.value)
