"""A plan as a module of tests."""

import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import pytest

from readout import commitments
from readout.commitments.commitment import Commitment
from readout.errors import ReadoutError
from readout.plugin import session_of
from readout.plugin.snapshots import assert_stage
from readout.results.audit import Outcome
from readout.workflow.runner import Runner

OUTCOME = pytest.StashKey[Outcome]()


class CommitmentItem(pytest.Function):
    def __init__(self, *, commitment: Commitment, runner: Runner, **arguments: Any) -> None:
        def check() -> None:
            self.stash[OUTCOME] = outcome = commitment.run(runner)
            if commitment.stage in runner.recomputed:
                try:
                    assert_stage(self, runner, commitment.stage)
                except ReadoutError as error:
                    pytest.fail(str(error), pytrace=False)
            if outcome.status == "broken":
                pytest.fail(outcome.note or "", pytrace=False)
            if outcome.status not in ("kept", "flagged"):
                pytest.skip(f"{outcome.status}: {outcome.note}")

        super().__init__(callobj=check, **arguments)
        self.commitment = commitment

    def reportinfo(self) -> tuple[Any, int, str]:
        # Where a test's id ends with this text, `pytest -v` prints each "." in it as "::".
        return self.path, 0, f"[{self.commitment.section}] {self.name}"

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        # Never with locals or arguments, whatever the options: they could hold rows of a blind study.
        return str(excinfo.value) if excinfo.errisinstance(pytest.fail.Exception) else excinfo.getrepr(style="native")


class PlanFile(pytest.Module):
    """A Module rather than a File, so that module-scoped fixtures work."""

    def _getobj(self) -> ModuleType:
        return ModuleType("plan")

    def collect(self) -> Iterator[pytest.Item]:
        try:
            runner = session_of(self.config).runner(self.path.parent)
            made = commitments.of_study(runner)
        except ReadoutError as error:
            raise self.CollectError(str(error)) from None
        names: set[str] = set()
        for commitment in made:
            # pytest reads "::" and "[" in a name as the start of another part of its id.
            name = re.sub(r":(?=:)|[\x00-\x1f\x7f-\x9f]", " ", commitment.sentence).replace("[", "(").replace("]", ")")
            name = f"{name} ({commitment.key})" if name in names else name
            names.add(name)
            yield CommitmentItem.from_parent(self, name=name, commitment=commitment, runner=runner)
