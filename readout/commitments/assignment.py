"""That the analysis is of the draw. A study has this commitment from its first `readout assign`."""

from collections.abc import Iterator
from functools import partial

from readout.commitments.commitment import Commitment, Finding, flagged_if
from readout.commitments.gates import check_of, failure
from readout.record.draws import DRAWN
from readout.record.ledger import Entry
from readout.workflow.runner import Runner

REMEDY = (
    "Give each drawn unit a row, with the arm, block and cluster that it has in assigned/, whatever it then received. "
    "One that dropped out keeps its row, and an [[exclusions]] rule counts it, as it does any unit that was not drawn."
)
RESTORE = "Copy assigned/ from where the draws were made, or run `readout assign` again on each list, in order."


def commitments(runner: Runner) -> Iterator[Commitment]:
    if runner.record and (entries := runner.record.logged("assignment")):
        sentence = f"the {runner.plan.display.units} and their arms are the ones that were drawn"
        yield Commitment(DRAWN, "gates", sentence, partial(_drawn, runner, entries))


def _drawn(runner: Runner, entries: list[Entry]) -> Finding:
    check = check_of(runner, DRAWN)
    if check.faults:
        return failure(runner, check, RESTORE if runner.lacks_rosters else REMEDY)
    notes = [f"The arms were drawn again on {it.time[:10]}: {it.why}" for it in entries if it.why]
    notes += [f"Found {check.found}. Whoever chose its units could sway it."] if check.found else []
    if runner.lacks_rosters and not notes:
        return Finding("not checked", f"it held when recorded, and takes the drawn lists to check again. {RESTORE}")
    return flagged_if(notes, "\n".join(notes))
