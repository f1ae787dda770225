"""The text of a first plan.toml."""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import PurePosixPath

from readout.drafting.choices import Choices
from readout.plan.spellings import toml_key, toml_text

MOST_COLUMNS_SUGGESTED = 6


def _list(values: list[str]) -> str:
    return f"[{', '.join(map(toml_text, values))}]"


def plan_text(choices: Choices, path: str, sheet: str | None, title: str | None, seed: int) -> str:
    title = title or re.sub(r"[_\s-]+", " ", PurePosixPath(path).name.partition(".")[0]).strip().capitalize()
    head = [
        "# A draft. Check every line, read it back with `readout plan`, and then run `readout lock`.",
        "format = 1",
        f"title = {toml_text(title or 'Experiment')}",
        f"seed = {seed}",
    ]
    tables = [head, _data(choices, path, sheet), _design(choices), _gates(choices)]
    tables += [_metric(choices, name) for name in dict.fromkeys(choices.metrics)]
    treatments = [arm for arm in choices.arms if arm != choices.control]
    for number, (metric, treatment) in enumerate(product(dict.fromkeys(choices.metrics), treatments), 1):
        lines = [f"[hypotheses.H{number}]", f"metric = {toml_text(metric)}", f"treatment = {toml_text(treatment)}"]
        tables.append(lines if metric == choices.metrics[0] else [*lines, 'family = "secondary"'])
    decision = ["[decision]", f"metric = {toml_text(choices.metrics[0])}" + "  # a guess: check it" * choices.guessed]
    tables.append([*decision, "# cost = 0.10  # of treating one unit; without it the decision is to ship or not"])
    return "\n\n".join("\n".join(table) for table in tables) + "\n"


def _data(choices: Choices, path: str, sheet: str | None) -> Iterator[str]:
    yield from ("[data]", f"path = {toml_text(path)}")
    if sheet:
        yield f"sheet = {toml_text(sheet)}"
    yield (
        f"unit = {toml_text(choices.unit)}" if choices.unit else '# unit = "id"  # lets the gates catch repeated units'
    )


def _design(choices: Choices) -> Iterator[str]:
    yield from ("[design]", f"arm = {toml_text(choices.arm)}", f"control = {toml_text(choices.control)}")
    for name in choices.clusters:
        question = "each value lies within one arm: was it assigned whole? Then keep this line"
        yield f"# cluster = {toml_text(name)}  # {question}"
    weights = choices.weights or dict.fromkeys(choices.arms, 1.0)
    allocation = "allocation = { " + ", ".join(f"{toml_key(arm)} = {it:.15g}" for arm, it in weights.items()) + " }"
    if choices.weights:
        yield f"{allocation}  # as planned, not as counted"
        return
    yield "# The sample ratio is unchecked until the planned weights, not the counts, replace the next two lines."
    yield from ('allocation = "unknown"', f"arms = {_list(choices.arms)}", f"# {allocation}")


def _gates(choices: Choices) -> Iterator[str]:
    yield from ("[gates]", "sample_ratio_p = 0.001  # halt if the arms' sizes fit the allocation worse than this")
    if not (survey := choices.survey):
        yield "# min_units = 10000  # the planned sample: nothing is recorded before it is reached"
        return
    yield f"# rows = {survey.rows}  # if this export is final"
    used = {choices.arm, choices.unit, *choices.metrics}
    others = [name for name, it in survey.columns.items() if name not in used and (it.numeric or it.levels)]
    # Where the metric is a guess, the real outcome may be among the others.
    if others and not choices.guessed:
        # Left as a comment, because the balance of an outcome is its effect.
        yield "# Listing an outcome under `balance` unblinds it."
        yield f"# balance = {_list(others[:MOST_COLUMNS_SUGGESTED])}  # keep only what was fixed before assignment"
    elif others:
        yield "# balance = []  # columns fixed before assignment; listing an outcome here unblinds it"


def _metric(choices: Choices, name: str) -> Iterator[str]:
    profile = choices.survey.columns[name] if choices.survey else None
    yield f"[metrics.{toml_key(name)}]"
    if profile:
        yield f'kind = "{"proportion" if profile.binary else "mean"}"'
    else:
        yield 'kind = "mean"  # or "proportion", for a column of 0 and 1'
    yield f"column = {toml_text(name)}"
    if re.search(r"(?i)churn|unsub|cancel|complain|bounce|refund|error|latency", name):
        yield 'better = "lower"'
    if profile and profile.empty:
        yield f'# missing = "drop"  # or "zero": {profile.empty:,} empty cells halt the study until you choose'
