"""The files beside a plan: its prose, its own tests and the code that it names. All are read, and none is run."""

import ast
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from readout.errors import PlanError
from readout.plan.code import local_file
from readout.plan.roles import named_code
from readout.plan.schema import Plan

PROSE_FILE = "plan.md"
CLAUSE = re.compile(r"^[ \t>*_#-]*(\d+(?:\.\d+)+[a-z]?)[.)*_:]*[ \t]+(\S.*)", re.MULTILINE)
HEADING = re.compile(r"^#+[ \t]+(\d+)[.)]?[ \t]+(\S.*)", re.MULTILINE)
SQL_TOKEN = re.compile(r"""--.*|'[^']*'|"[^"]*"|\w+|\S""")


@dataclass(frozen=True)
class OwnTest:
    file: str
    name: str
    clauses: tuple[str, ...]
    docstring: str | None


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


@lru_cache(maxsize=256)
def _parsed(source: bytes) -> ast.Module:
    """From bytes, as Python runs it: a comment may declare an encoding that turns other comments into code."""
    return ast.parse(source)


def _syntax(file: Path) -> ast.Module:
    try:
        text_of(file)  # refuses what is not UTF-8
        return _parsed(file.read_bytes())
    except SyntaxError as error:
        where = f"{file.name}, line {error.lineno}"
        raise PlanError.at(where, expected="Python", found=f"this: {error.msg}", remedy="Fix the line.") from None


def syntax_of(file: Path) -> str:
    """What is left of a file without its layout: Python's syntax tree, SQL's tokens, or the words of prose."""
    if file.suffix == ".py":
        return ascii(_tree(_syntax(file)))
    return ascii(SQL_TOKEN.findall(text_of(file)) if file.suffix == ".sql" else text_of(file).split())


def _tree(node: object) -> object:
    """Unlike `ast.dump`, the same in every version of Python: a field that is empty is left out."""
    if isinstance(node, list):
        return [_tree(item) for item in node]
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
        return node.value.value.split()  # formatters indent docstrings
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _tree(value) for name, value in ast.iter_fields(node) if value is not None and value != []}
        return type(node).__name__, fields
    return node


def own_test_files(folder: Path) -> list[Path]:
    return sorted({*folder.glob("test_*.py"), *folder.glob("*_test.py")})


def own_tests(folder: Path) -> list[OwnTest]:
    tests = []
    for file in own_test_files(folder):
        body = _syntax(file).body
        groups = [node for node in body if isinstance(node, ast.ClassDef) and node.name.startswith("Test")]
        for prefix, nodes, shared in [("", body, ()), *((f"{it.name}::", it.body, _claims(it)) for it in groups)]:
            for node in nodes:
                if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
                    tests.append(
                        OwnTest(file.name, prefix + node.name, shared + _claims(node), ast.get_docstring(node))
                    )
    return tests


def _claims(test: ast.FunctionDef | ast.ClassDef) -> tuple[str, ...]:
    calls = [mark for mark in test.decorator_list if isinstance(mark, ast.Call)]
    marks = [call for call in calls if ast.unparse(call.func).endswith("mark.clause")]
    return tuple(str(number.value) for mark in marks for number in mark.args if isinstance(number, ast.Constant))


def locked_files(plan: Plan, folder: Path) -> list[Path]:
    """The prose, the tests and the named code, with every module beside the plan that they import."""
    pending = [file for file in (*own_test_files(folder), folder / "conftest.py") if file.is_file()]
    pending += [file for reference in named_code(plan) for file in _modules(reference, folder)]
    texts = [PROSE_FILE, *(source.query for source in (plan.data, *plan.events.values()) if source.query)]
    found = {folder / name for name in texts if (folder / name).is_file()}
    while pending:
        if (file := pending.pop()) not in found:
            found |= {file, *_queries(file, folder)}
            pending += [
                it for name in _imports(_syntax(file)) for base in (folder, file.parent) for it in _modules(name, base)
            ]
    return sorted(found)


def _modules(reference: str, folder: Path) -> list[Path]:
    """The files beside the plan that importing this runs: the module's, and its packages'."""
    parts = reference.partition(":")[0].split(".")
    return [file for depth in range(len(parts)) if (file := local_file(".".join(parts[: depth + 1]), folder))]


def _queries(file: Path, folder: Path) -> list[Path]:
    """The SQL files under the plan's folder that a module names."""
    texts = [node.value for node in ast.walk(_syntax(file)) if isinstance(node, ast.Constant)]
    names = {Path(text).name for text in texts if isinstance(text, str) and text.endswith(".sql")}
    found = [query for query in folder.rglob("*.sql") if query.name in names] if names else []
    return [query for query in found if not any(part.startswith(".") for part in query.relative_to(folder).parts)]


@lru_cache(maxsize=256)
def _imports(module: ast.Module) -> list[str]:
    names = []
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = [node.module] if node.module else []
            names += package + [".".join([*package, alias.name]) for alias in node.names]
    return names
