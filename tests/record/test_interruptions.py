"""Kills, a full disk, and two runs at once."""

import errno
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from fixtures import records
from readout import commitments
from readout.errors import RecordError
from readout.lifecycle import concluding, locking
from readout.record.store import Record
from readout.workflow.runner import open_study

KILLER = """
import os, signal

replace = os.replace


def replace_and_die(source, target):
    replace(source, target)
    if os.path.basename(target) == "ledger.jsonl" and b'"opening"' in open(target, "rb").read():
        os.kill(os.getpid(), signal.SIGKILL)


os.replace = replace_and_die
"""


@pytest.fixture(scope="module")
def computed():
    return {}


@pytest.fixture
def record(computed):
    """`pytest --record` without pytest, and with each stage computed once: these tests make a hundred runs."""

    def run(project):
        runner = open_study(project.folder, record_through="decision")
        if computation := computed.get(runner.plan.model_dump_json()):
            runner.computation = computation
        else:
            computed[runner.plan.model_dump_json()] = computation = runner.computation
            compute, done = computation.stage, {}
            computation.stage = lambda stage, before: done.get(stage) or done.setdefault(stage, compute(stage, before))
        return concluding.conclude(runner, [it.run(runner) for it in commitments.of_study(runner)], 0)

    return run


def states_during(action, project, folder):
    """A copy of the study before each rename and removal, which is what a kill at that moment would leave."""
    copies = []

    def copying(real):
        def step(path, *arguments, **options):
            # An earlier study's working files may be collected at any moment, even during a copy.
            if Path(path).is_relative_to(project.folder) and Path(path).exists():
                copies.append(records.copy(project, folder / str(len(copies))))
            return real(path, *arguments, **options)

        return step

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink", "rmdir"):
            patch.setattr(os, name, copying(getattr(os, name)))
        action(project)
    return copies


def test_a_kill_at_each_write_leaves_a_record_that_the_next_run_completes(locked_targeting, targeted, record, tmp_path):
    states = states_during(record, locked_targeting, tmp_path)
    assert len(states) > 50
    for state in states:
        assert Record(state.record).faults() == []
        assert record(state).state == "complete"
        assert records.results(state) == records.results(targeted)
        assert records.events(state) == records.events(targeted)
        assert not (state.record / ".pending").exists()


@pytest.mark.parametrize("step", [locking.amend, locking.supersede])
def test_a_kill_leaves_an_amendment_or_a_fresh_start_whole_or_not_begun(recorded, record, tmp_path, step):
    effects = records.results(recorded)["effects.json"]
    for state in states_during(lambda it: step(open_study(it.folder), "Why."), recorded, tmp_path):
        assert Record(state.record).faults() == []
        assert record(state).state == "complete"
        copies = [content for name, content in records.results(state).items() if name.endswith("effects.json")]
        assert copies == [effects] * (1 + any(entry.get("why") for entry in state.ledger()))


def test_a_real_kill_after_the_opening_does_not_open_the_holdout_twice(locked_targeting, targeted):
    locked_targeting.write("../conftest.py", KILLER)
    assert locked_targeting.pytest("--record", "--confcutdir=..").code == -signal.SIGKILL
    assert records.events(locked_targeting)[-1] == "opening"
    locked_targeting.pytest("--record", "--noconftest").passed()
    assert records.events(locked_targeting) == records.events(targeted)
    assert records.results(locked_targeting) == records.results(targeted)


def test_a_disk_that_fills_at_each_write_is_reported_and_the_next_run_completes(
    locked_targeting, targeted, record, tmp_path
):
    for room in count():
        state, writes = records.copy(locked_targeting, tmp_path / str(room)), count()

        def fsync(descriptor, room=room, writes=writes):
            if next(writes) == room:
                raise OSError(errno.ENOSPC, "No space left on device")

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            run = record(state)
        if run.state == "complete":
            break
        assert "No space left on device" in run.audit.having("broken")[0].note
        assert record(state).state == "complete"
        assert records.results(state) == records.results(targeted)
        assert records.events(state) == records.events(targeted)
    assert room > 25


LIMIT = "resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))"
LIMITS = {
    "the working copy": LIMIT,
    "the record": f"writing = Record.writing\nRecord.writing = lambda it: {LIMIT} or writing(it)",
}


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_a_write_that_the_system_refuses_turns_pytest_red_without_a_traceback(locked, limit):
    locked.write("limiting.py", f"import resource\nfrom readout.record.store import Record\n{limit}\n")
    ran = locked.run("python", "-B", "-m", "pytest", "-p", "limiting", "-p", "no:cacheprovider", "--record").failed()
    assert "Nothing was lost" in ran
    locked.pytest("--record").passed()
    assert records.events(locked) == ["lock", "gates", "calibration", "effects", "decision"]


def test_two_runs_at_once_write_one_record(locked_targeting, targeted):
    with ThreadPoolExecutor() as pool:
        for ran in pool.map(lambda _: locked_targeting.pytest("--record"), range(2)):
            ran.passed()
    assert records.events(locked_targeting) == records.events(targeted)
    assert records.results(locked_targeting) == records.results(targeted)


def test_a_run_overtaken_by_an_amendment_records_nothing_more(locked):
    runner = open_study(locked.folder, record_through="decision")
    runner.result("calibration")
    locked.readout("amend", "--why", "Meanwhile.").passed()
    with pytest.raises(RecordError, match="changed the record during this run"):
        runner.settle("effects")
    assert records.events(locked)[-1] == "amendment"
