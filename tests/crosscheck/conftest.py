import pytest

from fixtures import offers
from readout import Study, commitments


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scratch")
    (folder / "plan.toml").write_text(offers.PLAN)
    return Study(folder)


@pytest.fixture(scope="session")
def crosschecked():
    """From a study to the outcomes of its second computation, by commitment key."""

    def outcomes(study):
        runner = study._runner
        runner.order.remove("calibration")  # the slowest stage, on which no estimate depends
        return {it.key: it.run(runner) for it in commitments.of_study(runner) if it.kind.endswith("second")}

    return outcomes
