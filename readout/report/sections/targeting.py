"""Whether choosing whom to treat pays, and why one kind of ranking beats the other."""

from readout.report import audiences, findings, handover, story
from readout.report.blocks import Block, Fold, Heading, Paragraph, Section
from readout.report.charts import Axis, Plot, Series
from readout.report.formatting import Formatter
from readout.report.numbers import TOP
from readout.report.phrases import Text, capital, joined, say
from readout.report.sections import drawing, policies, rankings
from readout.results.decision import ACCEPTED
from readout.results.targeting import Evaluation, RankingReadout

MOST_POLICIES = 6


def section(fmt: Formatter) -> Section | None:
    if not (holdout := fmt.shown.holdout):
        return None
    distinct = [it for it in policies.drawn(holdout) if not it.same_as or it.policy == holdout.winner.policy]
    best = sorted(distinct, key=lambda it: (it.policy != holdout.winner.policy, -it.net.estimate))[:MOST_POLICIES]
    outcome = joined([audiences.winner(fmt), audiences.near_miss(fmt), _default(fmt, holdout)])
    verdict, why = audiences.lesson(fmt)
    pays = "Targeting pays" if audiences.recommended(fmt) and _accepted(fmt) else "Targeting is not shown to pay"
    setting = Paragraph(_setting(fmt, holdout))
    values = [
        Paragraph(joined([outcome, _prices(fmt)])),
        policies.chart(fmt, holdout, best),
        Paragraph(_which_to_believe(fmt, holdout)),
        *(Paragraph(it, "note") for it in handover.summary(fmt)),
    ]
    blocks = [setting, *values]
    if pair := audiences.rivals(fmt):
        lesson = [Paragraph(why), _together(fmt, pair), *rankings.tops(fmt, holdout.rankings[: rankings.MOST_RANKINGS])]
        blocks = [setting, Heading(verdict), *lesson, Heading("What each choice is worth"), *values]
    return Section("targeting", "Targeting", pays, blocks, [fmt.label(holdout.policies[0].net)])


def _accepted(fmt: Formatter) -> bool:
    return bool(fmt.shown.decision and fmt.shown.decision.recommendation.verdict in ACCEPTED)


def _setting(fmt: Formatter, holdout: Evaluation) -> Text:
    sentence = "Models were built on some of the {}, and judged on {} others that no model saw: the holdout."
    truth = "That known effect is the “truth” beside each estimate." if audiences.simulated(fmt) else ""
    return joined([say(sentence, fmt.units, fmt.number(holdout, "units")), audiences.simulated(fmt), truth])


def _default(fmt: Formatter, holdout: Evaluation) -> Text:
    if (other := holdout.winner.by_default) in (None, holdout.winner.policy):
        return ""
    return say("The default value estimator and winner rule would have picked {}.", audiences.sending(fmt, other or ""))


def _prices(fmt: Formatter) -> Text:
    rule, budget = fmt.plan.decision, fmt.plan.targeting and fmt.plan.targeting.budget
    found: list[Text] = []
    if isinstance(rule.cost, float):
        found.append(say("Each {} treated costs {}.", fmt.unit, fmt.number(rule, "cost", form=fmt.money.exact)))
    if valued := story.valued(fmt):
        found.append(say("The gain is counted in {}{}.", fmt.outcome(rule.metric), valued))
    if budget:
        amount = fmt.number(budget, "amount", form=fmt.money.exact)
        found.append(say("The budget is {} for {} {}.", amount, fmt.number(budget, "units"), fmt.units))
    return joined(found)


def _which_to_believe(fmt: Formatter, holdout: Evaluation) -> Text:
    """A blanket send has a value on the holdout, and another on the whole study."""
    decision, gates = fmt.shown.decision, fmt.run.gates
    on_holdout = {arm: it for it in holdout.policies if it.rule == "everyone" for arm in it.sends}
    for option in story.ranked(fmt, decision) if decision else []:
        whole = None if option.hypothesis and findings.among(fmt, option.hypothesis) else option.net or option.effect
        if (
            gates
            and whole
            and (part := on_holdout.get(option.treatment))
            and whole.scale == part.net.scale
            and findings.direction(fmt, whole) > 0
        ):
            sentence = (
                "On the holdout {} is worth {} per {}, and on all {} {} it is worth {}. "
                "Believe the second, which has more data. The first serves only to compare policies on equal terms."
            )
            name, count = audiences.sending(fmt, part.policy), fmt.analysed(gates)
            return say(sentence, name, fmt.point(part.net), fmt.unit, count, fmt.units, fmt.point(whole))
    return ""


def _together(fmt: Formatter, pair: tuple[RankingReadout, RankingReadout]) -> Block:
    curves = [it.qini.curve for it in pair]
    names = [capital(rankings.name_of(fmt, it.ranking, it.arm)) for it in pair]
    series = [Series(name, it.x, it.estimate, it.lower, it.upper) for name, it in zip(names, curves, strict=True)]
    title = say("The {} gained, as more of each ranking is targeted", curves[0].estimand.metric)
    how = "Counted {}, with {} bands. The sooner a curve rises, the better. The thin diagonal is a random pick."
    subtitle = say(how, curves[0].estimand.unit, fmt.coverage(curves[0]))
    tables = [drawing.values(fmt, it, TOP, rankings.TARGETED, name) for name, it in zip(names, curves, strict=True)]
    x, y = Axis.over(curves[0].x, TOP, margin=0), drawing.shared_axis(fmt, curves)
    alternative = say("{}: a curve for each ranking. Values follow.", title)
    return Plot(title, subtitle, alternative, series, x, y, rankings.TARGETED, Fold("Values", tables), chord=True)
