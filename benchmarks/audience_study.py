"""The audience study's standard run, model card included, against a script on NumPy and scikit-learn.

Usage: python benchmarks/audience_study.py [ROUNDS]
"""

import sys
from pathlib import Path

from measure import PYTEST, compare, measure

SCRIPT = Path(__file__).with_name("audience_baseline.py").resolve()

compare(
    "The audience study",
    int(sys.argv[1]) if len(sys.argv) > 1 else 3,
    readout=lambda: measure(*PYTEST, "spec_tests/audience/plan.toml"),
    **{
        "script, the whole study": lambda: measure(sys.executable, SCRIPT, "--whole"),
        "script, the source's readouts only": lambda: measure(sys.executable, SCRIPT),
    },
)
