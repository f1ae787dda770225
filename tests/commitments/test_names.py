"""A commitment's sentence is its test's name."""

from fixtures import offers
from fixtures.project import Project


def test_pytest_prints_a_name_with_its_decimal_points(tmp_path):
    ran = Project(tmp_path, offers.PLAN, offers.customers(100)).pytest("-v", "-k", "halting").passed()
    assert "halting below p = 0.001 PASSED" in ran
