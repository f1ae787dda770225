"""A check that cannot fail shows nothing. Each commitment fails, or flags, on a study built for that."""

from functools import cache

import pytest

from fixtures.breaking import CASES, bench
from fixtures.project import Project


@pytest.fixture(scope="module")
def recorded_once(tmp_path_factory):
    @cache
    def folder():
        project = Project(tmp_path_factory.mktemp("sound"), bench.WHOLE, bench.customers())
        bench.record(project)
        project.commit("Record")
        return project.folder

    folder()  # before any case plants a fault
    return folder


def test_the_study_that_the_cases_damage_keeps_every_commitment(recorded_once):
    assert {it.key: it.note for it in bench.verify(Project(recorded_once())) if it.status != "kept"} == {}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.key} is {case.status}")
def test_a_study_built_to_break_one_commitment_breaks_just_that(case, tmp_path, monkeypatch, recorded_once):
    found = case.run(bench.Bench(tmp_path / "study", monkeypatch, recorded_once))
    raised = {it.key: it for it in found if it.status in ("broken", "flagged")}
    assert raised.keys() == {case.key, *case.also}, raised
    assert raised[case.key].status == case.status
    assert case.says in raised[case.key].note
