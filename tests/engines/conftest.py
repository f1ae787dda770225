import shutil

import pytest

from fixtures import servers
from readout.plan.load import from_tables
from readout.workflow.runner import Runner


@pytest.fixture(scope="package")
def database():
    with servers.postgresql() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("READOUT_DATABASE", address)
        yield address


@pytest.fixture(scope="package")
def spark():
    servers.needs("Java", shutil.which("java"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in servers.SPARK_ENVIRONMENT.items():
            patch.setenv(name, value)
        yield
        from pyspark.sql import SparkSession

        if session := SparkSession.getActiveSession():
            session.stop()


@pytest.fixture(params=["spark", "sql"])
def engine(request):
    request.getfixturevalue("spark" if request.param == "spark" else "database")
    return request.param


@pytest.fixture
def study_on(tmp_path, request):
    def opened(engine, plan, rows, **events):
        def source(name, frame):
            if engine == "sql":
                servers.upload(request.getfixturevalue("database"), name, frame)
                return {"table": name}
            frame.to_parquet(tmp_path / f"{name}.parquet")
            return {"path": f"{name}.parquet"}

        data = _placed(plan["data"], source("units", rows)) | {"engine": engine}
        logs = {name: _placed(plan["events"][name], source(name, frame)) for name, frame in events.items()}
        return Runner(
            from_tables(plan | {"data": data, "events": logs}),
            tmp_path,
            None,
        )

    return opened


def _placed(table, source):
    return {key: value for key, value in table.items() if key not in ("path", "url", "sha256")} | source
