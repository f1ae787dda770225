import shutil
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from fixtures import offers
from fixtures.project import Project
from readout import Study
from tests.remedies.following import ROWS, Bench


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def bench_for(tmp_path_factory):
    """Sets up a case, and clears it away. One recorded study serves all, and a loopback server offers its files."""
    project = Project(tmp_path_factory.mktemp("remedies"), offers.PLAN.replace("customers.csv", "recorded.csv"))
    project.save(ROWS, "recorded.csv")
    recorded, own = Study(project.recorded().folder), set(project.folder.iterdir())

    @contextmanager
    def opened(case):
        bench = Bench(recorded, project.folder, f"http://127.0.0.1:{server.server_port}")
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("no_proxy", "127.0.0.1")
                for name, value in case.patches.items():
                    patch.setattr(name, value)
                bench.set_up(case)
                yield bench
        finally:
            for path in set(project.folder.iterdir()) - own:
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=project.folder)) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield opened
        server.shutdown()
