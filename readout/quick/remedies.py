"""Errors that were worded for plan.toml, as the caller of a function needs them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from readout.commitments.gates import remedy_for
from readout.errors import DataError, HaltError, PlanError, ReadoutError
from readout.plan.schema import Plan
from readout.results.gates import Check, Gates

# In order. The first four turn a place in the plan into the argument that filled it.
REWORDINGS = {
    r"(?m)^plan\.toml, (?:hypotheses\.\w+|segments)\.(adjust|cuped)\S*:": r"\1:",
    r"(?m)^plan\.toml, segments\S*:": "segments:",
    r"(?m)^plan\.toml, hypotheses\S*:": "metrics:",
    r"(?m)^plan\.toml, (?:data\.|design\.)?": "",
    r'set `type = "text"` under \[columns\..*?\]': "put a letter before each of its values",
    r"with `cases` under \[derived\]": "in a new column",
    r"a proportion of a `when` column under \[derived\]": "a column of True and False",
    r'`type = "number"` there': '`decimal = ","`',
    r"under \[data\] in plan\.toml": "in the call",
    r"(in|throughout) plan\.toml": r"\1 the call",
    r"Put the file there, or fix `path` in the call": "Check the path",
    r"Return a DataFrame": "Pass a path, a DataFrame",
    r'Did you mean "([^"\n]*(?: / |\()[^"\n]*)"\?': r'\g<0> As a metric, pass metrics={"NAME": {"column": "\1"}}.',
    r'(?m)(a column named "[^"\n]*\S/\S[^"\n]*", found none\.\n.*)': r"\1 For a ratio, write a / b, with spaces.",
}
ONE_ROW_EACH = "Make one row for each unit. Or, if its rows are one cluster, name its column as cluster=, not unit=."
# By gate: what was expected, and what to do.
GATES = {
    "one-arm": ("each unit in one arm", "Find the fault in assignment or logging, or leave those units out."),
    "unique": ("one row for each unit", ONE_ROW_EACH),
    "whole-clusters": ("clusters that were assigned whole", "Name the column that was randomized, or no cluster."),
    "complete": (
        "no empty cell",
        'For an outcome, pass missing="zero" if empty means none, or missing="drop" if it means unknown. '
        "Fill in any other column, or leave those rows out.",
    ),
    "binary": ("only 0 and 1", "Recode the column, or ask for its mean."),
    "times": ("no negative time, and one for each event", "Mend those rows."),
    "sample-ratio": (
        "arm sizes that fit the allocation",
        "That is a sample ratio mismatch (SRM): find the fault in assignment or logging, since no effect can be "
        'trusted until then. To look regardless, pass allocation="unknown".',
    ),
}


@contextmanager
def for_a_caller() -> Iterator[None]:
    try:
        yield
    except (PlanError, DataError) as error:
        text = str(error)
        for pattern, words in REWORDINGS.items():
            text = re.sub(pattern, words, text)
        # One argument fills many hypotheses, each of which has its mistake.
        raise type(error)("\n".join(dict.fromkeys(text.splitlines()))) from None


def halt(plan: Plan, gates: Gates) -> ReadoutError:
    def told(check: Check) -> str:
        kind, _, subject = check.key.partition(":")
        expected, remedy = GATES.get(kind) or (f'the gate "{kind}" to hold', remedy_for(plan, check))
        return f"{subject or 'The data'}: expected {expected}, found {check.found}.\n{remedy}"

    return HaltError("\n".join(map(told, gates.failed)))
