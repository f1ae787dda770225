"""The files beside a plan: its prose, its own tests and the code that it names. All are read, and none is run."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from readout.errors import PlanError
from readout.plan.code import local_file
from readout.plan.roles import named_code
from readout.plan.schema import Plan

PROSE_FILE = "plan.md"
CLAUSE = re.compile(r"^[ \t>*_#-]*(\d+(?:\.\d+)+[a-z]?)[.)*_:]*[ \t]+(\S.*)", re.MULTILINE)
HEADING = re.compile(r"^#+[ \t]+(\d+)[.)]?[ \t]+(\S.*)", re.MULTILINE)


@dataclass(frozen=True)
class OwnTest:
    file: str
    name: str
    clauses: tuple[str, ...]


def text_of(file: Path) -> str:
    """With any line ends read as one, so that a checkout on Windows is the same text."""
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        remedy = "Save it as UTF-8."
        raise PlanError.at(file.name, expected="UTF-8 text", found="other bytes", remedy=remedy) from None


def _prose(folder: Path) -> str:
    return text_of(folder / PROSE_FILE) if (folder / PROSE_FILE).is_file() else ""


def clauses(folder: Path) -> list[str]:
    """The numbers of plan.md's clauses: lines that begin with a number such as 5.3."""
    return [number for number, _ in CLAUSE.findall(_prose(folder))]


def headings(folder: Path) -> dict[int, str]:
    return {int(number): title.strip() for number, title in HEADING.findall(_prose(folder))}


def _syntax(file: Path) -> ast.Module:
    try:
        return ast.parse(text_of(file))
    except SyntaxError as error:
        where = f"{file.name}, line {error.lineno}"
        raise PlanError.at(where, expected="Python", found=f"this: {error.msg}", remedy="Fix the line.") from None


def own_test_files(folder: Path) -> list[Path]:
    return sorted({*folder.glob("test_*.py"), *folder.glob("*_test.py")})


def own_tests(folder: Path) -> list[OwnTest]:
    tests = []
    for file in own_test_files(folder):
        body = _syntax(file).body
        groups = [node for node in body if isinstance(node, ast.ClassDef) and node.name.startswith("Test")]
        for prefix, nodes in [("", body), *((f"{group.name}::", group.body) for group in groups)]:
            for node in nodes:
                if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
                    tests.append(OwnTest(file.name, prefix + node.name, _claims(node)))
    return tests


def _claims(test: ast.FunctionDef) -> tuple[str, ...]:
    calls = [mark for mark in test.decorator_list if isinstance(mark, ast.Call)]
    marks = [call for call in calls if ast.unparse(call.func).endswith("mark.clause")]
    return tuple(str(number.value) for mark in marks for number in mark.args if isinstance(number, ast.Constant))


def locked_files(plan: Plan, folder: Path) -> list[Path]:
    """The prose, the tests and the named code, with every module beside the plan that they import."""
    named = [local_file(reference, folder) for reference in named_code(plan)]
    pending = [file for file in (*own_test_files(folder), folder / "conftest.py", *named) if file and file.is_file()]
    found = {folder / PROSE_FILE} if (folder / PROSE_FILE).is_file() else set()
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            imported = [local_file(name, base) for name in _imports(file) for base in (folder, file.parent)]
            pending += [module for module in imported if module]
            if file.suffix == ".py":
                found.update(query for query in folder.glob("*.sql") if query.name in text_of(file))
    return sorted(found)


def _imports(file: Path) -> list[str]:
    names = []
    for node in ast.walk(_syntax(file)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = [node.module] if node.module else []
            names += package + [".".join([*package, alias.name]) for alias in node.names]
    return names
