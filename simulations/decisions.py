"""How often the decision rule errs where the truth lies exactly on its line."""

import numpy as np

from fixtures import studies
from fixtures.estimators import of_moments
from fixtures.outcomes import Lognormal, Outcome, TwoArms
from readout.analysis.decision import decide
from readout.analysis.questions import Question
from readout.analysis.rules import family_size
from readout.analysis.timing import ONE_LOOK
from readout.results.effects import Effect, Effects
from simulations.marks import ALPHA, Case, stream
from simulations.two_arms import normal, revenue

GUARDRAIL = {
    "metrics": {"y": {"kind": "mean", "column": "y", "better": "higher"}},
    "hypotheses": {"H1": {"metric": "y", "treatment": "offer", "harm_margin": 0.2}},
}
LOWER_IS_BETTER = {"metrics": {"y": {"kind": "mean", "column": "y", "better": "lower"}}}


def _normal(effect):
    return TwoArms((normal(10 + effect), normal(10)), (100, 100))


def _guarded(arms):
    """As many treatments, each with the same guardrail."""
    names = ["offer", *(f"offer {at}" for at in range(2, arms + 1))]
    hypotheses = {f"H{at}": GUARDRAIL["hypotheses"]["H1"] | {"treatment": it} for at, it in enumerate(names, 1)}
    return GUARDRAIL | {"design": {"allocation": dict.fromkeys(["control", *names], 1)}, "hypotheses": hypotheses}


def _loss(rate):
    return Outcome(Lognormal(100, 1), rate)


CANARY = LOWER_IS_BETTER | {"hypotheses": {"H1": {"metric": "y", "treatment": "offer", "harm_margin": 0.1}}}
# Each world, its plan's tables, the verdict that is counted, and whether its chance is exactly the nominal one.
ON_THE_LINE = {
    "no effect": (_normal(0), {}, "ship", True),
    "the profit equals the cost": (_normal(1), {"decision": {"cost": 0.4, "margin": 0.4}}, "send", True),
    "revenue equals the cost, 60,000:4,000": (
        *(TwoArms((revenue(0.012), revenue()), (60_000, 4_000)), {"decision": {"cost": 0.2}}, "send", False),
    ),
    "the harm equals the guardrail's margin": (_normal(-0.2), GUARDRAIL, "ship", True),
    "five arms, each on a guardrail's margin": (_normal(-0.2), _guarded(5), "ship", False),
    "a rare loss on the margin, 1,000:19,000": (
        *(TwoArms((_loss(0.002), _loss(0.001)), (1_000, 19_000)), CANARY, "ship", False),
    ),
}


def _verdicts(name, world, tables, replications):
    """Every treatment is the world's, and all share its control."""
    plan, rng = studies.plan_of(**tables), stream(name, "decision")
    arms, limits = [world.cells(rng, replications) for _ in plan.hypotheses], {}
    for hypothesis, cells in zip(plan.hypotheses, arms, strict=True):
        cells.sums[..., 1, :] = arms[0].sums[..., 1, :]
        question = Question.of(plan, hypothesis, plan.alpha / family_size(plan, hypothesis), ONE_LOOK)
        fit = of_moments(cells, "score-hull").fit
        first = question.estimate(fit[np.argmax(fit.se > 0)], "score-hull")
        limits[hypothesis] = first, np.column_stack([fit.estimate, *fit.limits(question.alpha)]).tolist()

    def effect(hypothesis, at):
        """Making each estimate afresh would take most of the time, so only its numbers change."""
        like, numbers = limits[hypothesis]
        main = like.model_copy(update=dict(zip(("estimate", "lower", "upper"), numbers[at], strict=True)))
        absent = Question.of(plan, hypothesis, plan.alpha, ONE_LOOK).impossible("") if np.isnan(main.lower) else None
        return Effect(hypothesis=hypothesis, main=absent or main, rejected=False)

    found = (Effects(hypotheses=[effect(it, at) for it in limits], arms=[], caps={}) for at in range(replications))
    return np.array([decide(plan, effects, None).recommendation.verdict for effects in found])


def decisions(depth):
    for name, (world, tables, counted, exact) in ON_THE_LINE.items():
        wrong = _verdicts(name, world, tables, 2_000 * depth) == counted
        yield Case(name, "decision").error(counted, wrong, ALPHA / 2, exact=exact)
    name = "lower is better, and it is 4 standard errors lower"
    yield Case(name, "decision").rate(
        "ship", _verdicts(name, _normal(-0.57), LOWER_IS_BETTER, 2_000) == "ship", least=0.95
    )
