"""Broken copies of the real file, worlds of the same shape whose truth is known, and the readout as it is rendered."""

import html
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ARMS = ["No E-Mail", "Mens E-Mail", "Womens E-Mail"]
# One quick model in place of the tuned one, for tests of the rules around it.
QUICK = {
    "resamples": 400,
    "rankings": {"uplift": {"learner": "sklearn.linear_model:LinearRegression", "settings": None, "grid": None}},
}


@pytest.fixture
def rendered(study, tmp_path):
    """The words of readout.md and of the page, as `readout report` makes them from a copy of the record."""
    record = shutil.copytree(
        Path(__file__).parent / study.plan.record, tmp_path / "record", ignore=shutil.ignore_patterns("readout.*")
    )
    subprocess.run([sys.executable, "-m", "readout", "report", record], check=True, capture_output=True)
    markdown, page = ((record / name).read_text(encoding="utf-8") for name in ("readout.md", "readout.html"))
    return {"markdown": markdown, "page": html.unescape(re.sub(r"(?s)<(style|script)\b.*?</\1>|<[^>]*>", "", page))}


@pytest.fixture
def rows(study):
    return study.rows()


@pytest.fixture
def copy(study):
    """The plan, without its targeting, on other rows."""
    return lambda rows: study.variant(rows, {"targeting": None})


@pytest.fixture
def world(study):
    """The plan on 6,000 simulated customers. Each e-mail's true effect is a number, or a function of the customers."""

    def simulate(mens=0.0, womens=0.0, *, targeting=False, edit=None, **changes):
        rng, n = np.random.default_rng(0), 6_000
        kind = rng.integers(0, 3, n)
        customers = pd.DataFrame(
            {
                "recency": rng.integers(1, 13, n),
                "history": rng.uniform(30, 100, n).round(2),
                "history_segment": "1) $0 - $100",
                "mens": (kind != 0).astype(int),
                "womens": (kind != 1).astype(int),
                "newbie": rng.integers(0, 2, n),
                "zip_code": rng.choice(["Urban", "Surburban", "Rural"], n),
                "channel": rng.choice(["Phone", "Web", "Multichannel"], n),
                "segment": rng.permutation(ARMS * (n // 3)),
                "visit": 1,
                "conversion": 1,
                "spend": rng.uniform(3, 5, n),
            }
        )
        for arm, effect in zip(ARMS[1:], (mens, womens), strict=True):
            customers["spend"] += (customers.segment == arm) * (effect(customers) if callable(effect) else effect)
        plan = {"targeting": QUICK if targeting else None, "gates": {"rows": n}, "bootstrap": {"resamples": 1_000}}
        return study.variant(edit(customers) if edit else customers, plan | changes)

    return simulate
