"""What each policy is worth on the holdout."""

from collections.abc import Iterator

from readout.report import numbers, story
from readout.report.blocks import Block, Fold, Heading, Panels, Paragraph, Section, Table
from readout.report.charts import Intervals
from readout.report.formatting import Formatter
from readout.report.numbers import TOP
from readout.report.phrases import Small, Tag, Text, capital, joined, listed, say
from readout.report.sections import drawing
from readout.report.sections.rankings import MOST_RANKINGS, TARGETED, name_of, shortcuts
from readout.results.targeting import Evaluation, PolicyValue, Rule

MOST_POLICIES = 30


def section(fmt: Formatter) -> Section | None:
    holdout, selection = fmt.shown.holdout, fmt.shown.selection
    if not (holdout and selection):
        return None
    rules, policies = story.policy_rules(fmt), drawn(holdout)
    net, size = policies[0].net, fmt.number(holdout, "units")
    blocks = [
        Paragraph(story.winner(fmt, in_figures=False)),
        *_default(holdout),
        *shortcuts(fmt, selection),
        _chart(fmt, holdout, policies, say("Against sending nothing, on the holdout’s {} {}.", size, fmt.units)),
        *drawing.left_out(len(holdout.policies) - len(policies), "policies", "holdout.json"),
        *_challenges(fmt, holdout),
        Fold("Each policy in full", [_in_full(fmt, policies), *_actions(fmt, [rules[it.policy] for it in policies])]),
        *_by_k(fmt, holdout),
    ]
    winner = rules[holdout.winner.policy]
    finding = say("The winning policy: {}", described(fmt, winner))
    return Section("policies", "Policies", finding, blocks, [fmt.label(net)])


def against_blankets(fmt: Formatter, holdout: Evaluation) -> Intervals:
    """The winner beside the best of the blanket sends."""
    blankets = sorted((it for it in holdout.policies if it.rule == "everyone"), key=lambda it: -it.net.estimate)
    won = [it for it in holdout.policies if it.policy == holdout.winner.policy]
    return _chart(fmt, holdout, won + blankets[:2], "Against sending nothing.")


def _chart(fmt: Formatter, holdout: Evaluation, policies: list[PolicyValue], note: Text) -> Intervals:
    rules = story.policy_rules(fmt)
    sending = [it for it in policies if it.rule != "nothing"]
    rows = [drawing.row(fmt, _label(fmt, holdout, it, rules[it.policy]), it.net, _aside(it)) for it in sending]
    return drawing.forest(fmt, capital(policies[0].net.estimand.metric), rows, [it.net for it in policies], note)


def drawn(holdout: Evaluation) -> list[PolicyValue]:
    named = (holdout.winner.policy, holdout.winner.incumbent)
    return [it for at, it in enumerate(holdout.policies) if at < MOST_POLICIES or it.policy in named]


def described(fmt: Formatter, rule: Rule) -> Text:
    if rule.rule == "nothing":
        return "send nothing"
    return joined([fmt.arm(rule.arm) if rule.arm else "the best arm", story.audience(fmt, rule)])


def _label(fmt: Formatter, holdout: Evaluation, it: PolicyValue, rule: Rule) -> Text:
    won = Tag("winner", "status") if it.policy == holdout.winner.policy else ""
    return joined([described(fmt, rule), won, Small(it.policy)])


def _aside(it: PolicyValue) -> Text:
    remarks = [
        it.same_as and say("comes to the same as {}", it.same_as),
        "over budget" * (not it.affordable),
        "estimators disagree on its sign" * it.signs_disagree,
    ]
    return joined(remarks, " · ")


def _default(holdout: Evaluation) -> Iterator[Block]:
    if holdout.winner.by_default not in (None, holdout.winner.policy):
        sentence = "The default value estimator and winner rule would have picked {}."
        yield Paragraph(say(sentence, holdout.winner.by_default or ""), "flag")


def _challenges(fmt: Formatter, holdout: Evaluation) -> Iterator[Block]:
    winner, same = holdout.winner, {it.policy: it.same_as for it in holdout.policies}
    found = [it for it in winner.challenges if same[it.policy] != winner.incumbent][:MOST_POLICIES]
    if found:
        rows = [drawing.row(fmt, say("{} vs {}", it.policy, winner.incumbent), it.difference) for it in found]
        title = say("Targeted policies against the best blanket choice, “{}”", winner.incumbent)
        note = "The limits hold for all of them at once." if winner.rule == "simultaneous" else "Paired on the holdout."
        yield drawing.forest(fmt, title, rows, [it.difference for it in found], note)
    if thin := [it.policy for it in found if it.too_few_events]:
        yield Paragraph(say("Too few events to be promoted, whatever the limits: {}.", listed(thin)), "note")


def _in_full(fmt: Formatter, policies: list[PolicyValue]) -> Table:
    sending = [it for it in policies if it.rule != "nothing"] or policies
    rows = [
        [
            it.policy,
            listed(say("{} {}", fmt.number(it, "sends", arm, form=numbers.share), fmt.arm(arm)) for arm in it.sends)
            or "no one",
            fmt.interval(it.incremental),
            fmt.with_truth(it.total),
            *map(fmt.interval, it.checks),
        ]
        for it in sending
    ]
    checks = [say("Net by {}", it.method) for it in sending[0].checks]
    return Table("", ["Policy", "Sends to", "Before costs", "Net, over the whole holdout", *checks], rows)


def _actions(fmt: Formatter, rules: list[Rule]) -> Iterator[Block]:
    for rule in rules:
        if rule.actions and rule.dimension:
            pairs = [say("{} gets {}", fmt.level(rule.dimension, it.level), fmt.arm(it.arm)) for it in rule.actions]
            yield Paragraph(say("{}, by {}: {}.", rule.policy, rule.dimension, listed(pairs, 12)), "note")


def _by_k(fmt: Formatter, holdout: Evaluation) -> Iterator[Block]:
    if not (found := holdout.by_k[:MOST_RANKINGS]):
        return
    y, curve = drawing.shared_axis(fmt, [it.curve for it in found]), found[0].curve
    yield Heading("Net value by the share targeted")
    how = "The {} {}. Each peak is read off the holdout, so it chooses nothing."
    yield drawing.key(fmt, curve, say(how, curve.estimand.metric, curve.estimand.unit))
    plots = []
    for it in found:
        within = " within the budget" * bool(fmt.plan.targeting and fmt.plan.targeting.budget)
        note = say("Highest{} at {}.", within, fmt.number(it, "best_k", form=TOP.exact))
        note = note if it.best_k else say("No share{} gains.", within)
        title = name_of(fmt, it.ranking, it.arm)
        plots.append(drawing.plot(fmt, title, it.curve, y, TOP, TARGETED, note=note, mark=it.best_k or None))
    yield Panels(plots)
