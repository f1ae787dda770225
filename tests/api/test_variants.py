"""A variant evaluates a holdout on any experiment but the study's own."""

import numpy as np
import pandas as pd
import pytest

from fixtures import offers, records
from fixtures.project import Project
from readout import HaltError, NotYetDueError, ReadoutError, Study

ROWS = records.customers()
NO_IDS = {"data": {"unit": None}}
ORDERS = {"path": "customers.csv", "columns": {"orders": {"take": "count"}}}
DISGUISES = {
    "as they are": (ROWS, {}),
    "under another seed": (ROWS, {"seed": 8}),
    "some of them": (ROWS[ROWS.history > 50], {}),
    "renumbered and shuffled": (ROWS.sample(frac=1, random_state=0).assign(customer_id=ROWS.index), {}),
    "without ids, and rescaled": (ROWS[::-1].assign(spend=2 * ROWS.spend), NO_IDS),
    "with nothing left but their ids": (ROWS.assign(spend=2 * ROWS.spend, history=np.log(ROWS.history)), {}),
    "among others": (pd.concat([ROWS, offers.customers(seed=1).assign(customer_id=lambda it: -it.customer_id)]), {}),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(Project(tmp_path_factory.mktemp("targeted"), records.TARGETED, ROWS).recorded().folder)


@pytest.mark.parametrize("name", DISGUISES)
def test_the_studys_own_units_get_no_second_holdout(study, name):
    variant = study.variant(*DISGUISES[name])
    assert variant["H1"].estimate > 0
    for read in (lambda: variant.holdout, lambda: variant.decision, lambda: variant["ranking.uplift.top20"]):
        with pytest.raises(HaltError, match="cannot open the study's holdout again"):
            read()


def test_nor_do_they_through_a_variant_of_a_variant(study):
    targeting = {"targeting": study.plan.as_written["targeting"]}
    for variant in (study, study.variant(plan={"targeting": None})):
        with pytest.raises(ReadoutError, match="holdout again"):
            variant.variant(plan=targeting)
    with pytest.raises(HaltError, match="holdout again"):
        _ = study.variant(study.rows(), {"targeting": None}).variant(plan=targeting).holdout


def test_a_variant_of_a_variant_reads_none_of_a_blind_studys_files(project):
    project.readout("lock").passed()
    with pytest.raises(NotYetDueError):
        Study(project.folder).variant(ROWS).variant(plan={"events": {"orders": ORDERS}})


def test_a_world_with_the_same_ids_and_the_same_customers_dealt_afresh_have_holdouts_of_their_own(study):
    dealt = ROWS.assign(group=np.random.default_rng(1).permutation(ROWS.group))
    for rows in (offers.customers(records.UNITS, seed=1), dealt):
        assert study.variant(rows).holdout != study.holdout


def test_a_broken_copy_halts_at_its_gate(study):
    with pytest.raises(HaltError, match="broken gate"):
        _ = study.variant(pd.concat([ROWS, ROWS[:1]])).holdout
