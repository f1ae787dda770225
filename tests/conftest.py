import os

import pytest

from fixtures import offers
from fixtures.project import Project

os.environ["READOUT_PROGRESS"] = "off"


@pytest.fixture
def project(tmp_path):
    """The design's smallest plan and its data, not yet locked."""
    return Project(tmp_path / "study", offers.PLAN, offers.customers())
