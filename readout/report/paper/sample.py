"""What the baseline table and the flow diagram may say of the sample."""

from readout.report.formatting import Formatter
from readout.report.phrases import Text, say
from readout.results.baseline import Baseline
from readout.results.gates import Gates


def sound_gates(fmt: Formatter) -> Gates | None:
    """A gate that halts the study leaves the flow of units uncounted."""
    gates = fmt.run.gates
    return gates if gates and all(it.waiting and it.key != "arms" for it in gates.failed) else None


def baseline_of(fmt: Formatter) -> Baseline | None:
    """Verifying an older record computes one, but no number of it could be traced to that record."""
    recorded = fmt.run.contents.sections.gates
    return None if not fmt.run.gates or (recorded and not recorded.baseline) else fmt.run.gates.baseline


def analysed_clusters(fmt: Formatter, gates: Gates, arm: str) -> Text:
    """How many hold the units of `gates.arms`, where clusters were assigned and the record says."""
    design, found = fmt.plan.design, baseline_of(fmt)
    if not design.cluster:
        return ""
    if found and found.units[at := design.arms.index(arm)] == gates.arms[arm]:
        return fmt.number(found, "clusters", at)
    # Under looks, the sample ratio also counts those whose windows are open.
    if gates.sample_ratio and not (fmt.plan.looks and fmt.plan.follow_up):
        return fmt.number(gates.sample_ratio, "counts", arm)
    return ""


def before_outcomes(fmt: Formatter, exclusion: int) -> Text:
    return say("before the exclusion “{}”, which depends on an outcome", fmt.plan.exclusions[exclusion].name)
