"""The e-mail study's standard run against a script of the same plan on scipy, statsmodels and scikit-learn.

Usage: python benchmarks/email_study.py TEXTBOOK_SCRIPT DATA.csv [ROUNDS]
"""

import sys
from pathlib import Path

from measure import PYTEST, compare, measure

script, data = (Path(argument).resolve() for argument in sys.argv[1:3])
compare(
    "The e-mail study",
    int(sys.argv[3]) if len(sys.argv) > 3 else 3,
    readout=lambda: measure(*PYTEST, "spec_tests/email/plan.toml"),
    textbook=lambda: measure(sys.executable, script, data),
)
