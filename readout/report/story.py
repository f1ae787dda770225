"""The sentences that every rendering shares."""

from readout.plan.schema import Plan
from readout.report.run import Run
from readout.results.estimates import Estimate


def interval(estimate: Estimate) -> str:
    return f"{estimate.estimate:.4g} ({estimate.lower:.4g} to {estimate.upper:.4g})"


def headline(run: Run) -> str:
    decision = run.shown.decision
    if not decision:
        return {"halted": "Halted: a commitment is broken.", "blind": "Blind: nothing is recorded yet."}.get(
            run.state, "Incomplete: no decision is recorded."
        )
    chosen = decision.recommendation
    return f"Recommendation: {chosen.verdict} {' and '.join(chosen.treatments)}".strip() + "."


def evidence(run: Run, plan: Plan) -> list[str]:
    options = run.shown.decision.options if run.shown.decision else []
    return [f"{it.treatment}: {it.verdict}, {interval(it.effect)}" for it in options if it.effect]
