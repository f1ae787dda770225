"""What each policy is worth on the holdout."""

from collections.abc import Iterator

from readout.report import audiences, numbers
from readout.report.blocks import Block, Heading, Panels, Paragraph, Section, Table
from readout.report.charts import Intervals
from readout.report.formatting import Formatter
from readout.report.numbers import TOP
from readout.report.phrases import Small, Tag, Text, capital, joined, listed, say
from readout.report.sections import drawing
from readout.report.sections.rankings import MOST_RANKINGS, TARGETED, name_of, shortcuts
from readout.results.targeting import Evaluation, PolicyValue, Rule

MOST_POLICIES, MOST_CURVES = 30, 8
ESTIMATORS = {
    "doubly-robust": "with a model of the outcome (doubly robust)",
    "nominal": "weighted by the planned arm sizes",
    "hajek": "weighted by the actual arm sizes (Hájek)",
}


def section(fmt: Formatter) -> Section | None:
    holdout, selection = fmt.shown.holdout, fmt.shown.selection
    if not (holdout and selection):
        return None
    rules, policies = audiences.rules(fmt), drawn(holdout)
    blocks = [
        *shortcuts(fmt, selection),
        _in_full(fmt, holdout, policies),
        *_actions(fmt, [rules[it.policy] for it in policies]),
        *drawing.left_out(len(holdout.policies) - len(policies), "policies", "holdout.json"),
        *_challenges(fmt, holdout),
        *_by_k(fmt, holdout),
        *_by_cost(fmt, holdout),
    ]
    finding = say("The winning policy: send {}", audiences.described(fmt, holdout.winner.policy))
    return Section("policies", "Policies", finding, blocks, [fmt.label(policies[0].net)])


def chart(fmt: Formatter, holdout: Evaluation, policies: list[PolicyValue]) -> Intervals:
    sending = [it for it in policies if it.rule != "nothing"]
    rows = [drawing.row(fmt, _label(fmt, holdout, it), it.net, _aside(it)) for it in sending]
    note = say(
        "Against sending nothing, over all of the holdout’s {} {}, targeted or not.",
        fmt.number(holdout, "units"),
        fmt.units,
    )
    return drawing.forest(fmt, capital(policies[0].net.estimand.metric), rows, [it.net for it in policies], note)


def drawn(holdout: Evaluation) -> list[PolicyValue]:
    named = (holdout.winner.policy, holdout.winner.incumbent)
    return [it for at, it in enumerate(holdout.policies) if at < MOST_POLICIES or it.policy in named]


def _label(fmt: Formatter, holdout: Evaluation, it: PolicyValue) -> Text:
    won = Tag("winner", "status") if it.policy == holdout.winner.policy else ""
    return joined([capital(audiences.described(fmt, it.policy)), won])


def _aside(it: PolicyValue) -> Text:
    return joined(["over budget" * (not it.affordable), "estimators disagree on its sign" * it.signs_disagree], " · ")


def _challenges(fmt: Formatter, holdout: Evaluation) -> Iterator[Block]:
    winner, same = holdout.winner, {it.policy: it.same_as for it in holdout.policies}
    found = [it for it in winner.challenges if same[it.policy] != winner.incumbent][:MOST_POLICIES]
    if found:
        rows = [drawing.row(fmt, capital(audiences.described(fmt, it.policy)), it.difference) for it in found]
        title = say("Targeted policies against {}", audiences.sending(fmt, winner.incumbent))
        note = (
            "The limits hold for all of them at once, so they are wider than each policy’s own."
            if winner.rule == "simultaneous"
            else "Paired on the holdout."
        )
        yield drawing.forest(fmt, title, rows, [it.difference for it in found], note)
    if thin := [audiences.described(fmt, it.policy) for it in found if it.too_few_events]:
        yield Paragraph(say("Too few events to be promoted, whatever the limits: {}.", listed(thin)), "note")


def _in_full(fmt: Formatter, holdout: Evaluation, policies: list[PolicyValue]) -> Table:
    sending = [it for it in policies if it.rule != "nothing"] or policies
    rows = [
        [
            joined(
                [
                    _label(fmt, holdout, it),
                    Small(joined([it.policy, it.same_as and say("the same as {}", it.same_as)], ", ")),
                ]
            ),
            listed(say("{} {}", fmt.number(it, "sends", arm, form=numbers.share), fmt.arm(arm)) for arm in it.sends)
            or "no one",
            fmt.interval(it.incremental),
            fmt.with_truth(it.total),
            *map(fmt.interval, it.checks),
        ]
        for it in sending
    ]
    checks = [say("Net per {}, {}", fmt.unit, ESTIMATORS.get(it.method, it.method)) for it in sending[0].checks]
    return Table(
        say("Each policy, on the holdout’s {} {}", fmt.number(holdout, "units"), fmt.units),
        ["Policy", "Sends to", f"Effect per {fmt.unit}, before costs", "Net, in total", *checks],
        rows,
    )


def _actions(fmt: Formatter, rules: list[Rule]) -> Iterator[Block]:
    for rule in rules:
        if rule.actions and rule.dimension:
            pairs = [say("{} gets {}", fmt.level(rule.dimension, it.level), fmt.arm(it.arm)) for it in rule.actions]
            yield Paragraph(say("In {}, by {}: {}.", rule.policy, fmt.name(rule.dimension), listed(pairs, 12)), "note")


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


def _by_cost(fmt: Formatter, holdout: Evaluation) -> Iterator[Block]:
    distinct = [it for it in drawn(holdout) if it.rule != "nothing" and not it.same_as]
    if not (found := [(it.policy, it.by_cost) for it in distinct if it.by_cost][:MOST_CURVES]):
        return
    y, cost = drawing.shared_axis(fmt, [curve for _, curve in found]), fmt.plan.decision.cost
    mark = cost if isinstance(cost, float) and found[0][1].x[0] <= cost <= found[0][1].x[-1] else None
    yield Heading(joined(["Each policy’s net value by cost", drawing.SENSITIVITY]))
    how = say("Per {}, on the holdout alone, so less precise than the whole study’s figures.", fmt.unit)
    yield drawing.key(fmt, found[0][1], joined([how, "The dashed line is the registered cost." * (mark is not None)]))
    titles = {name: capital(audiences.described(fmt, name)) for name, _ in found}
    yield Panels([drawing.plot(fmt, titles[name], it, y, fmt.money, "Cost", mark=mark) for name, it in found])
