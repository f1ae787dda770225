import pytest

from fixtures import designs


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    return designs.scratch(tmp_path_factory.mktemp("scratch"))
