def test_the_quartiles_of_spend_are_as_recorded(study, snapshot):
    assert study.rows().groupby("group").spend.describe() == snapshot
