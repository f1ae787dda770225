"""What the readout says of its sample."""

from fixtures import offers, pages


def test_the_sample_and_the_level_are_stated():
    rows = offers.customers(400)
    rows.loc[:9, "spend"] = None
    tables = """
    metrics.revenue.missing = "drop"
    exclusions = [{ name = "west", when = { column = "region", is = "west" } }]
    """
    _, markdown, page = pages.renderings(pages.computed(rows, tables))
    kept = rows[rows.region != "west"]
    assert f"400 rows, {400 - len(kept)} excluded, leaving {sum(kept.group == 'control')} in control" in markdown
    assert f"{kept.spend.isna().sum()} have no revenue" in markdown
    assert "Effect (95% interval)" in markdown
    assert "After exclusions" in page
    assert "Analysed" not in page
