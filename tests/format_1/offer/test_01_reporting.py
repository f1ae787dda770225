import pytest


@pytest.mark.clause("1.1")
def test_the_quartiles_of_spend_are_as_recorded(study):
    study.snapshot("quartiles", study.rows().spend.quantile([0.25, 0.5, 0.75]).tolist())
