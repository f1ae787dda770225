import json
from pathlib import Path

import pytest


@pytest.fixture
def exported(study):
    """Reads a file of the record, or the ledger's last line, once the effects are recorded."""
    assert study.effects.hypotheses

    def read(name):
        text = (Path(__file__).parent / study.plan.record / name).read_text(encoding="utf-8")
        return json.loads(text.splitlines()[-1] if name.endswith(".jsonl") else text)

    return read


@pytest.mark.clause("11.1")
def test_every_estimate_has_an_interval_and_null_results_are_listed_with_the_rest(study):
    estimates = study.estimates().query("status == 'estimated'")
    assert estimates[["lower", "upper"]].notna().all(axis=None)
    assert {effect.main.id for effect in study.effects.hypotheses} <= set(estimates.index)
    assert ((estimates.lower < 0) & (estimates.upper > 0)).any()


@pytest.mark.clause("11.2")
def test_numbers_are_exported_as_json_beside_a_manifest_of_commit_data_hash_and_seed(study, exported):
    assert exported("effects.json")["hypotheses"][0]["main"]["estimate"] == study["H1"].estimate
    manifest = exported("manifest.json")
    assert (manifest["seed"], manifest["data_sha256"]["data"]) == (20260923, study.plan.data.sha256)
    assert manifest.get("commit") == exported("ledger.jsonl").get("commit")


@pytest.mark.clause("11.3")
def test_the_readout_states_its_four_limitations(rendered):
    for text in rendered.values():
        limitations = text.rpartition("Limitations")[2]
        assert [
            it for it in ("two weeks only", "2008", "no guardrail", "no gross margin") if it not in limitations
        ] == []
