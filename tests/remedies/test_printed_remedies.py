"""For every error about data, a test follows the printed remedy and gets the right value.

The errors are not looked up in a list, which a new one could be left out of. Each call in the source that makes one
must be on the stack when some case's error is made.
"""

import ast
import inspect
import re
import traceback
from dataclasses import dataclass
from pathlib import Path

import pytest

import readout
from readout.commitments.gates import FIX, REMEDIES
from readout.errors import DataError, ReadoutError
from tests.remedies import of_analyses, of_commands, of_events, of_files, of_gates, of_holdouts, of_new_units

PACKAGE = Path(readout.__file__).parent
ERRORS = of_files.CASES + of_events.CASES + of_analyses.CASES + of_holdouts.CASES + of_commands.CASES
ERRORS += of_new_units.CASES
CASES = ERRORS + of_gates.CASES
# The errors themselves, and the functions that word one for their callers.
MAKES_AN_ERROR = re.compile(
    r"Data(Missing)?Error(\.at)?|fault\.at|column\.fault|empty|_own_data|require_moderate"
    r"|.*\.(needs_zone|unreadable|_past_limit|setting\.require)|setting\.require"
)
READING = "tests/reading/test_remedies.py"
FILE_LIMITS = "tests/reading/test_limits.py"
ON_A_SERVER = "tests/engines/test_logs_on_engines.py::test_an_engines_own_errors_have_remedies_that_work"
# By file and words of the call, those that no case reaches, each with the test that follows its remedy or the reason.
ELSEWHERE = {
    ("data/profile.py", "len(names)"): f"{READING}::test_a_file_too_wide_to_draft_from_is_read_by_a_plan_drafted_from…",
    ("data/reading/lines.py", "self._request.origin"): f"{FILE_LIMITS}::test_a_gzip_that_expands_too_far…",
    ("data/reading/csv_files.py", "{width:,}"): f"{FILE_LIMITS}::test_a_text_file_has_at_most_20_000_fields…",
    ("data/reading/workbooks.py", "{size:,}"): f"{FILE_LIMITS}::test_a_workbook_that_expands_too_far…",
    ("data/reading/workbooks.py", "stray cell"): f"{FILE_LIMITS}::test_a_stray_cell_far_from_a_sheets_table…",
    ("data/reading/workbooks.py", "never been calculated"): f"{READING}::test_a_formula_with_no_stored_value_is_not…",
    ("data/engines/remote.py", "all their digits"): "tests/engines/test_logs_on_engines.py::test_ids_that_single…",
    ("data/engines/remote.py", "one column"): ON_A_SERVER,
    ("data/engines/remote.py", "Cast it"): ON_A_SERVER,
    ("data/engines/remote.py", "an answer"): ON_A_SERVER,
    ("data/engines/warehouse.py", "it unset"): ON_A_SERVER,
    ("data/files.py", "is unset"): ON_A_SERVER,
    ("analysis/segments.py", "{count:,}"): "tests/limits/test_many_levels.py::test_too_many_levels_in_all…",
    ("analysis/balance.py", "len(terms)"): "tests/limits/test_many_levels.py::test_too_many_levels_in_all…",
    ("data/engines/spark.py", "refusal"): "it passes on another error from an executor",
    ("team/verifying.py", "was not read"): "it marks a command that reads no data, and is no fault",
    ("data/reading/csv_files.py", "unreadable"): "no file is known that Arrow refuses though every row has its width",
    ("data/stored_sample.py", "too large to sum"): "such an outcome or prediction is refused first",
    ("targeting/evaluation.py", "oracle"): "a plan with an oracle and no truth is refused first",
    ("targeting/features.py", "The units to score"): "a study scores only its own units, whose columns were read",
    ("targeting/features.py", "empty or infinite"): "the reader refuses an infinite score first, and the seal a gap",
}


@dataclass(frozen=True)
class Provoked:
    message: str
    stack: frozenset = frozenset()


@pytest.fixture(scope="session")
def provoked(bench_for):
    """A case's error, made once in each process by whichever test first asks for it."""
    known = {}

    def of(case):
        if case.name not in known:
            with bench_for(case) as bench:
                known[case.name] = Provoked(case.provoke(bench)) if case.provoke else _traced(case, bench)
        return known[case.name]

    return of


@pytest.fixture(scope="session")
def answers():
    """Many remedies lead back to the same files and plan, which are then analysed once."""
    return {}


def _traced(case, bench):
    stacks = {}

    def note(error, text):
        ReadoutError.__init__(error, text)
        frames = traceback.walk_stack(inspect.currentframe())
        stacks[text] = frozenset((frame.f_code.co_filename, line) for frame, line in frames)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DataError, "__init__", note)
        with pytest.raises(ReadoutError) as raised:
            case.ask(bench)
    shown = str(raised.value)
    made = [text for text in stacks if text.splitlines()[0] in shown]
    assert made, f"{case.name}: {shown}"
    return Provoked(shown, stacks[made[0]])


@pytest.mark.parametrize(
    ("case", "remedy"),
    [pytest.param(case, it, id=f"{case.name}-{at}") for case in CASES for at, it in enumerate(case.remedies, 1)],
)
def test_following_the_remedy_gives_the_right_value(bench_for, provoked, answers, case, remedy):
    message, ask = provoked(case).message, remedy.ask or case.ask
    with bench_for(case) as bench:
        bench.follow(case, remedy, message)
        question = ask, bench.contents(), str(case.patches)
        if question not in answers:
            answers[question] = ask(bench)
    assert answers[question] == pytest.approx(case.right if remedy.right is None else remedy.right)


def sites():
    for file in sorted(PACKAGE.rglob("*.py")):
        text = file.read_text(encoding="utf-8")
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Call) and MAKES_AN_ERROR.fullmatch(ast.unparse(node.func)):
                yield file, node


def test_every_error_about_data_has_a_case(provoked):
    reached = {frame for case in ERRORS for frame in provoked(case).stack}
    unreached = [
        (file.relative_to(PACKAGE).as_posix(), ast.unparse(call))
        for file, call in sites()
        if (str(file), call.lineno) not in reached
    ]
    excuses = {site: [it for it in ELSEWHERE if it[0] == site[0] and it[1] in site[1]] for site in unreached}
    assert [site for site, found in excuses.items() if not found] == []
    assert sorted(it for found in excuses.values() for it in found) == sorted(ELSEWHERE)


@pytest.mark.parametrize("printed", [*REMEDIES.values(), FIX], ids=[*REMEDIES, "other"])
def test_every_gates_remedy_has_a_case(printed):
    assert any(re.search(remedy.says, printed) for case in of_gates.CASES for remedy in case.remedies)


def test_no_two_cases_share_a_name():
    assert len({case.name for case in CASES}) == len(CASES)
