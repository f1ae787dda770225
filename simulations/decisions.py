"""How often the decision rule errs where the truth lies exactly on its line."""

import numpy as np

from fixtures import studies
from fixtures.estimators import of_moments
from fixtures.outcomes import TwoArms
from readout.analysis.decision import decide
from readout.analysis.questions import Question
from readout.results.effects import Effect, Effects
from simulations.marks import ALPHA, APPROXIMATE, Case, stream
from simulations.two_arms import normal, revenue

EXACT, NEARLY = {"least": ALPHA / 2, "most": ALPHA / 2}, {"most": APPROXIMATE * ALPHA / 2}
GUARDRAIL = {
    "metrics": {"y": {"kind": "mean", "column": "y", "better": "higher"}},
    "hypotheses": {"H1": {"metric": "y", "treatment": "offer", "harm_margin": 0.2}},
}
LOWER_IS_BETTER = {"metrics": {"y": {"kind": "mean", "column": "y", "better": "lower"}}}


def _normal(effect):
    return TwoArms((normal(10 + effect), normal(10)), (100, 100))


# Each world, its plan's tables, the verdict that is counted, and the claim about its chance.
WORLDS = {
    "no effect": (_normal(0), {}, "ship", EXACT),
    "the profit equals the cost": (_normal(1), {"decision": {"cost": 0.4, "margin": 0.4}}, "send", EXACT),
    "revenue equals the cost, 60,000:4,000": (
        TwoArms((revenue(0.012), revenue()), (60_000, 4_000)),
        {"decision": {"cost": 0.2}},
        "send",
        NEARLY,
    ),
    "the harm equals the guardrail's margin": (_normal(-0.2), GUARDRAIL, "ship", EXACT),
    "lower is better, and it is 4 standard errors lower": (_normal(-0.57), LOWER_IS_BETTER, "ship", {"least": 0.95}),
}


def decisions(depth):
    for name, (world, tables, counted, claim) in WORLDS.items():
        plan, replications = studies.plan_of(**tables), 2_000 * depth
        fit = of_moments(world.cells(stream(name, "decision"), replications), "skew-corrected").fit
        question = Question(plan, "H1", "y", "offer", "control", plan.hypotheses["H1"].role, plan.alpha, plan.level)
        verdicts = []
        for at in range(replications):
            effect = Effect(hypothesis="H1", main=question.estimate(fit[at], "skew-corrected"), rejected=False)
            verdicts.append(decide(plan, Effects(hypotheses=[effect], arms=[], caps={}), None).recommendation.verdict)
        yield Case(name, "decision").rate(counted, np.array(verdicts) == counted, **claim)
