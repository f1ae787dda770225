import pytest

from fixtures import offers, records
from fixtures.project import Project


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Each study is locked or recorded once, and each test gets a copy."""
    made = {}

    def original(plan, recorded):
        if (plan, recorded) not in made:
            folder = tmp_path_factory.mktemp("original") / "study"
            if recorded:
                project = records.copy(original(plan, False), folder)
                project.pytest("--record").passed()
            else:
                project = Project(folder, plan, records.customers())
                project.readout("lock").passed()
            made[plan, recorded] = project
        return made[plan, recorded]

    return original


def _copy_of(name, plan, recorded):
    @pytest.fixture(name=name)
    def copy(originals, tmp_path):
        return records.copy(originals(plan, recorded), tmp_path / name)

    return copy


locked = _copy_of("locked", offers.PLAN, False)
recorded = _copy_of("recorded", offers.PLAN, True)
locked_targeting = _copy_of("locked_targeting", records.TARGETED, False)
targeted = _copy_of("targeted", records.TARGETED, True)
