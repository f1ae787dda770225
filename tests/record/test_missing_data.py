"""A data file that is not there, and `readout fetch` against a loopback server."""

import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from fixtures import offers, records
from fixtures.project import Project

OPTIONAL = "[pytest]\nreadout_optional_data = .\n"


@pytest.fixture
def served(tmp_path):
    """The publisher's folder, its address, and the requests that it has had."""
    publisher, requests = Project(tmp_path / "publisher", data=records.customers()), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=publisher.folder)) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publisher, f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.fixture
def pinned(served, tmp_path):
    publisher, address, _ = served
    digest = hashlib.sha256((publisher.folder / "customers.csv").read_bytes()).hexdigest()
    plan = offers.PLAN.replace("[data]", f'[data]\nsha256 = "{digest}"\nurl = "{address}/customers.csv"')
    return Project(tmp_path / "study", plan)


def fetch(project):
    return project.run("readout", "fetch", no_proxy="127.0.0.1")


def test_only_fetch_downloads_and_only_once(pinned, served):
    _, _, requests = served
    pinned.write("pytest.ini", "[pytest]\nreadout_data_folders = cache\n")
    assert "Run `readout fetch`" in pinned.pytest().failed()
    assert requests == []
    for _ in range(2):
        assert "cache/customers.csv" in fetch(pinned).passed()
    assert requests == ["/customers.csv"]
    pinned.recorded()


def test_a_download_that_is_not_the_pinned_file_is_not_kept(pinned, served):
    publisher, _, _ = served
    publisher.save(records.customers()[1:])
    assert "nothing was kept" in fetch(pinned).failed()
    (publisher.folder / "customers.csv").unlink()
    assert "HTTP 404" in fetch(pinned).failed()
    assert [it.name for it in pinned.folder.iterdir()] == ["plan.toml"]


def test_a_plan_cannot_send_a_download_outside_its_folder(pinned, served):
    pinned.edit("plan.toml", '"customers.csv"', '"../customers.csv"')
    assert "a path in the plan's folder" in fetch(pinned).failed()
    assert served[2] == []


def test_the_pin_binds_the_first_recording_and_the_values_bind_the_rest(pinned):
    resaved = records.customers()[::-1]
    pinned.save(resaved)
    assert "expected SHA-256" in pinned.pytest().failed()
    pinned.save(records.customers())
    pinned.recorded().save(resaved)
    pinned.readout("verify").passed()


def test_missing_data_fails_a_users_study_and_logs_no_halt(recorded, locked):
    for project, options in ((recorded, []), (locked, ["--record"])):
        (project.folder / "customers.csv").unlink()
        project.write("pytest.ini", OPTIONAL if options else "[pytest]\n")
        before = project.ledger()
        assert "customers.csv: expected a data file" in project.pytest(*options).failed()
        assert project.ledger() == before


def test_a_study_with_optional_data_checks_its_record_and_skips_what_needs_rows(project):
    own = "def test_rows(study): study.rows()\ndef test_effect(study): assert study['H1'].lower > 0\n"
    project.write("test_own.py", own)
    project.write("pytest.ini", OPTIONAL)
    (project.recorded().folder / "customers.csv").unlink()
    before = records.files(project)
    ran = project.pytest("-v").passed()
    assert "not recomputed" in ran
    assert "it needs the data. customers.csv: expected a data file" in ran
    assert "test_rows SKIPPED" in ran
    assert "test_effect PASSED" in ran
    assert records.files(project) == before
    records.change_a_digit(project)
    assert "H1.estimate" in project.pytest().failed()
