"""The releases that a new one is checked against. One whose members a clone lacks is drawn again, where it can be."""

from contextlib import suppress
from functools import cache, partial
from math import isclose

from readout.data.files import file_sha256
from readout.errors import ReadoutError, RecordError
from readout.plan.audience import Audience as Stated
from readout.record.layout import RELEASE, file_of
from readout.record.store import Record
from readout.release import store
from readout.release.audience import CUT_BY, Audience, drawn
from readout.release.request import Request
from readout.results.audience import Release
from readout.results.targeting import Evaluation
from readout.workflow.runner import Runner
from readout.workflow.workspace import record_of


def earlier_releases(runner: Runner) -> dict[int, store.Kept]:
    """Every release by its number, including one that a rolled-back ledger no longer lists."""
    record = record_of(runner)
    files, found = store.files_of(record), {}

    @cache
    def audience(policy: str, by: str, merged: tuple[tuple[str, tuple[str, ...]], ...]) -> Audience:
        return drawn(runner, Request(policy=policy, by=by or None, merge=dict(merged)), [], Stated())

    for number, logged in store.logged(record).items():
        shown = record.shown(f"{store.STORE}/{number}/{store.MEMBERS}")
        if number in files and file_sha256(files[number]) == logged.members_sha256:
            continue
        if number not in files and (made := _determined(runner, record, number, logged)):
            merged = tuple((name, tuple(levels)) for name, levels in made.merged.items())
            with suppress(ReadoutError):  # its column or one of its levels may have gone
                again = audience(made.policy, made.aggregate.partition(CUT_BY)[2], merged)
                sizes = {(it.name, it.treatment): it.size for it in made.segments}
                if (again.aggregate, again.sizes) == (made.aggregate, sizes):
                    found[number] = store.Kept(partial(store.lines_of, again.roster, {}))
                    continue
        raise RecordError.at(
            shown,
            expected=f"the members of release {number}",
            found="a file that was changed" if number in files else "no such file",
            remedy=f"Nothing can be checked against that release. Copy {store.STORE}/ from where it was made.",
        )
    found |= {number: store.Kept(partial(store.lines_in, file, record)) for number, file in files.items()}
    return dict(sorted(found.items()))


def _determined(runner: Runner, record: Record, number: int, logged: store.Logged) -> Release | None:
    """The release, if it was all of a policy's audience among the study's units, by the model that is in force."""
    names = {digest: name for name, digest in record.hashes.items()}
    release, holdout = (names.get(logged.files.get(it) or "") for it in (f"{RELEASE}{number}.json", file_of("holdout")))
    if not (release and holdout):
        return None
    made = record.typed(release, Release)
    if made.data_sha256 or made.opt_outs or (made.held_back, made.suppressed) != (0, 0):
        return None
    # A column of scores has no model to digest, but the policy's effect on the holdout tells whom it treated.
    then, now = (
        [it.incremental.estimate for it in evaluation.policies if it.policy == made.policy]
        for evaluation in (record.typed(holdout, Evaluation), runner.as_recorded("holdout"))
    )
    same_model = made.scores_sha256 == runner.as_recorded("selection").scores_sha256
    return made if same_model and now and isclose(then[0], now[0]) else None
