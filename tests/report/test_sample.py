"""What the readout says of its sample."""

from fixtures import offers, pages
from readout.report import page


def test_the_sample_and_the_level_are_stated():
    rows = offers.customers(400)
    rows.loc[:9, "spend"] = None
    tables = """
    metrics.revenue.missing = "drop"
    exclusions = [{ name = "west", when = { column = "region", is = "west" } }]
    """
    _, markdown, text = pages.renderings(pages.computed(rows, tables))
    kept = rows[rows.region != "west"]
    assert f"400 rows, {400 - len(kept)} excluded, leaving {sum(kept.group == 'control')} in control" in markdown
    assert f"{kept.spend.isna().sum()} have no revenue" in markdown
    assert "Effect (95% interval)" in markdown
    assert "After exclusions" in text
    assert "Analysed" not in text.partition("tested across the arms")[2].partition("Tables")[0]


def test_a_training_sample_and_buckets_are_stated_where_they_were_used(run_of):
    tables = "hypotheses.H1.bootstrap = true\nbootstrap = { resamples = 1000, buckets = 200 }" + offers.TARGETING
    tables = tables.replace("folds = 2", "folds = 2\ntraining_units = 1_000\nbuckets = 250")
    run = pages.computed(offers.customers(3_000), tables)
    found = pages.Page(page.render(run)).sections
    for section in ("rankings", "policies"):
        assert f"a seeded sample of 1,000 of the {3_000 - run.shown.holdout.units:,} training" in found[section]
        assert "a bucketed bootstrap, which resamples the sums of 250 hashed buckets" in found[section]
    assert "bucketed bootstrap" in found["estimates"]
    plain = pages.Page(page.render(run_of("email"))).text
    assert "seeded sample" not in plain
    assert "bucketed" not in plain
