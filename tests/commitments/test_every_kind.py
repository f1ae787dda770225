"""No kind of commitment lacks a breaking case.

Kinds are not looked up in a list, which a new one could be left out of. The cases' plans are put to the code that makes
commitments, and they must reach all of it: a kind that only some other plan would get leaves a line unreached.
"""

import ast
import dis
import inspect
import sys
from collections import defaultdict
from pathlib import Path
from types import CodeType, SimpleNamespace

import pytest

import readout
from fixtures.breaking import CASES, bench, on_record
from fixtures.project import Project
from readout import commitments
from readout.commitments.commitment import KEPT, Commitment
from readout.lifecycle import assigning, locking
from readout.workflow.runner import Runner, open_study

PACKAGE = Path(readout.__file__).parent
COVERED = {case.kind for case in CASES}
# Plans that only word a sentence differently.
WORDINGS = [
    "decision = { cost = 1, margin = 0.5 }",
    "columns.spend.max = 9",
    'hypotheses.H1.interaction = "region"\ndecision.rule = "interaction"',
    'hypotheses.H2 = { metric = "revenue", contrast = { offer = 1, control = -1 }, scale = "relative" }',
]
# A lock from a later release may list commitments that this one lacks. They keep that release's kinds.
NOT_KINDS = {"held_to"}


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    found = [Runner(bench.plain_plan_with(it), Path("absent"), None) for it in (*(c.plan for c in CASES), *WORDINGS)]
    for plan in (bench.WHOLE, bench.LOOKS, on_record.CARDED):
        project = Project(tmp_path_factory.mktemp("listed"), plan)
        project.write("plan.md", "1.1 A clause.\n")
        found.append(open_study(project.folder))
    drawn = Project(tmp_path_factory.mktemp("drawn"), bench.LOOKS, bench.customers())
    locking.lock(open_study(drawn.folder))
    assigning.assign(open_study(drawn.folder), drawn.folder / "customers.csv")
    return [*found, open_study(drawn.folder)]


def listing(studies, folders=(PACKAGE / "commitments",)):
    """The kinds made for these studies; the functions that ran; and their lines that never ran or never yielded."""
    ran, yielded = defaultdict(set), defaultdict(set)

    def trace(frame, event, value):
        if event == "call" and Path(frame.f_code.co_filename).parent not in folders:
            return None
        ran[frame.f_code].add(frame.f_lineno)
        if event == "return" and value is not None:
            yielded[frame.f_code].add(frame.f_lineno)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        kinds = {it.kind for runner in studies for it in commitments.of_plan(runner)}
    finally:
        sys.settrace(before)
    unreached = set()
    for code, lines in ran.items():
        steps = [(it.opname, it.positions.lineno) for it in dis.get_instructions(code) if it.positions.lineno]
        missed = {line for _, line in steps} - lines - {code.co_firstlineno}
        missed |= {line for name, line in steps if name == "YIELD_VALUE"} - yielded[code]
        missed |= {it.co_firstlineno for it in code.co_consts if _is_loop(it) and it not in ran}
        unreached |= {f"{Path(code.co_filename).name}:{line}" for line in missed}
    return kinds, {(code.co_filename, code.co_name) for code in ran}, unreached


def _is_loop(constant):
    return isinstance(constant, CodeType) and bool(constant.co_flags & inspect.CO_GENERATOR)


def calls(name):
    """Each call of this name in readout, with its file and the function that it is in."""
    for file in PACKAGE.rglob("*.py"):
        for function in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            for node in ast.walk(function) if isinstance(function, ast.FunctionDef) else ():
                if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == name:
                    yield str(file), function.name, node


def reported_directly():
    """Kinds that a command reports as outcomes of its own."""
    keys = [it.value for *_, call in calls("Outcome") for it in call.keywords if it.arg == "key"]
    starts = [key.values[0] if isinstance(key, ast.JoinedStr) else key for key in keys]
    return {start.value.partition(":")[0] for start in starts if isinstance(start, ast.Constant)}


def test_every_kind_has_a_breaking_case_and_every_case_a_kind(studies):
    kinds, _, _ = listing(studies)
    assert kinds | reported_directly() == COVERED, "Add a case to fixtures/breaking/."


def test_the_cases_plans_reach_all_the_code_that_makes_commitments(studies):
    _, functions, unreached = listing(studies)
    assert unreached == set(), "No case's plan reaches these lines. Add a case to fixtures/breaking/."
    makers = {(file, function) for file, function, _ in calls("Commitment") if function not in NOT_KINDS}
    assert makers <= functions


def _always(runner):
    yield Commitment("new", "gates", "something new", lambda: KEPT)


def _behind_an_option(runner):
    if runner.plan.question:
        yield Commitment("new", "gates", "something new", lambda: KEPT)


def _behind_an_empty_loop(runner):
    yield from (Commitment(f"new:{it}", "gates", "something new", lambda: KEPT) for it in runner.plan.credits)


@pytest.mark.parametrize("added", [_always, _behind_an_option, _behind_an_empty_loop])
def test_a_kind_added_later_cannot_escape(added, studies, monkeypatch):
    monkeypatch.setattr(commitments, "SECTIONS", (*commitments.SECTIONS, SimpleNamespace(commitments=added)))
    kinds, _, unreached = listing(studies, (Path(__file__).parent,))
    assert kinds - COVERED == {"new"} if added is _always else unreached
