"""How well each ranking finds the units that respond."""

from collections.abc import Iterator

from readout.report import audiences, findings, numbers
from readout.report.blocks import Block, Fold, Heading, Panels, Paragraph, Section, Table
from readout.report.charts import Row
from readout.report.formatting import Formatter
from readout.report.numbers import TOP
from readout.report.phrases import Small, Tag, Text, capital, joined, listed, say
from readout.report.sections import drawing
from readout.results.estimates import Estimate
from readout.results.targeting import Comparison, Evaluation, Qini, RankingReadout, Selection

MOST_RANKINGS, MOST_COMPARISONS, MOST_LINES = 12, 24, 12
TARGETED = "Share targeted"
METHODS = {"oracle": "ranks by the true effect, which is the best that any model could do", "random": "picks at random"}


def section(fmt: Formatter) -> Section | None:
    holdout, selection = fmt.shown.holdout, fmt.shown.selection
    if not (holdout and selection and holdout.rankings):
        return None
    rankings = holdout.rankings[:MOST_RANKINGS]
    blocks = [
        *shortcuts(fmt, selection),
        *([] if audiences.rivals(fmt) else tops(fmt, rankings)),
        *_lines(fmt, [it for it in rankings if it.lines], fmt.number(rankings[0], "k", form=TOP.exact)),
        *_comparisons(fmt, holdout, holdout.comparisons[:MOST_COMPARISONS]),
        *_qini(fmt, [it.qini for it in rankings], selection.out_of_fold[:MOST_RANKINGS]),
        *_response(fmt, rankings),
        _by_k(fmt, rankings),
        *_models(fmt, selection),
        *drawing.left_out(len(holdout.rankings) - MOST_RANKINGS, "rankings", "holdout.json"),
    ]
    labels = [fmt.label(rankings[0].top)]
    return Section("rankings", "Rankings", _finding(fmt, holdout.rankings), blocks, labels)


def name_of(fmt: Formatter, ranking: str, arm: str) -> Text:
    name = fmt.name(ranking)
    return say("{} for {}", name, fmt.arm(arm)) if len(fmt.plan.design.treatments) > 1 else name


def shortcuts(fmt: Formatter, selection: Selection) -> Iterator[Block]:
    """What a large study does in place of reading every row."""
    targeting, found = fmt.plan.targeting, list[Text]()
    if selection.sampled_from:
        sizes = (fmt.number(selection, name) for name in ("units", "sampled_from"))
        sentence = "Models were fitted and policies chosen on a seeded sample of {} of the {} training {}."
        found.append(say(sentence, *sizes, fmt.units))
    if targeting and targeting.buckets:
        sentence = "Intervals come from a bucketed bootstrap, which resamples the sums of {} hashed buckets of {}."
        found.append(say(sentence, fmt.number(targeting, "buckets"), fmt.units))
    if found:
        yield Paragraph(joined(found), "note")


def _finding(fmt: Formatter, rankings: list[RankingReadout]) -> Text:
    by_tone: dict[str, list[Text]] = {"gain": [], "harm": [], "unclear": []}
    for it in rankings:
        if it.method not in ("random", "oracle") and isinstance(area := it.qini.coefficient, Estimate):
            by_tone[findings.tone(fmt, area)].append(name_of(fmt, it.ranking, it.arm))
    worse = say("ranking by {} does worse", listed(by_tone["harm"])) if by_tone["harm"] else ""
    if by_tone["gain"]:
        return joined([say("Ranking by {} beats a random order", listed(by_tone["gain"])), worse], "; ")
    return joined(["No ranking is shown to beat a random order", worse], "; ")


def tops(fmt: Formatter, rankings: list[RankingReadout]) -> Iterator[Block]:
    rows = [drawing.row(fmt, name_of(fmt, it.ranking, it.arm), it.top, drawing.precision(it.top)) for it in rankings]
    top = fmt.number(rankings[0], "k", form=TOP.exact)
    title = say("Effect on {} in the top {} of each ranking", fmt.outcome(rankings[0].top.metric), top)
    yield drawing.forest(fmt, title, rows, [it.top for it in rankings], "On the holdout, which no model saw.")
    if methods := [
        say("“{}” {}", fmt.name(name), METHODS[method])
        for name, method in {it.ranking: it.method for it in rankings}.items()
        if method in METHODS
    ]:
        yield Paragraph(say("For comparison, {}.", joined(methods, "; ")), "note")
    if mixed := [it for it in rankings if it.type_mix]:
        column = (fmt.plan.targeting and fmt.plan.targeting.truth and fmt.plan.targeting.truth.type) or ""
        # The privacy floor may pool different types for each ranking.
        kinds = list(dict.fromkeys(part.type for it in mixed for part in it.type_mix or []))
        shares = []
        for it in mixed:
            known = {part.type: fmt.number(part, "share", form=numbers.rate) for part in it.type_mix or []}
            shares.append([name_of(fmt, it.ranking, it.arm), *(known.get(kind, "") for kind in kinds)])
        types = [fmt.level(column, kind) for kind in kinds]
        yield Table(
            joined([say("Who is in the top {} of each ranking, by their simulated type", top), drawing.DESCRIPTIVE]),
            ["Ranking", *types],
            shares,
        )


def _lines(fmt: Formatter, rankings: list[RankingReadout], top: Text) -> Iterator[Block]:
    rows = []
    for it in rankings:
        rows.append(Row(name_of(fmt, it.ranking, it.arm), style="group"))
        for line in it.lines[:MOST_LINES]:
            label = joined([fmt.level(line.column, line.level), Small(line.column)])
            rows.append(drawing.row(fmt, label, line.uplift))
    if rows:
        figures = [line.uplift for it in rankings for line in it.lines]
        yield drawing.forest(fmt, say("Within the top {}, by line", top), rows, figures)


def _comparisons(fmt: Formatter, holdout: Evaluation, comparisons: list[Comparison]) -> Iterator[Block]:
    if not comparisons:
        return
    names = [say("{} vs {}", name_of(fmt, it.ranking, it.arm), fmt.name(it.other or "everyone")) for it in comparisons]
    rows = [drawing.row(fmt, name, it.per_unit) for name, it in zip(names, comparisons, strict=True)]
    note = "On the holdout, before costs. “Everyone” is sending to all."
    yield drawing.forest(
        fmt, "One audience against another, for each that it targets", rows, [it.per_unit for it in comparisons], note
    )
    totals = [
        [name, *(fmt.with_truth(figure) if figure else "" for figure in (it.total, it.qini))]
        for name, it in zip(names, comparisons, strict=True)
    ]
    metric, size = fmt.outcome(comparisons[0].total.metric), fmt.number(holdout, "units")
    title = say("The same in total: {} over the holdout’s {} {}, before costs", metric, size, fmt.units)
    yield Table(title, ["Comparison", "Difference in total", "Difference in Qini"], totals).filled()
    sentence = (
        "An audience can be ahead of everyone for each {} that it targets, and behind in total, as it reaches fewer. "
        "Neither figure counts the cost. For the decision, go by the net value under Targeting."
    )
    yield Paragraph(say(sentence, fmt.unit), "note")


def _qini(fmt: Formatter, held_out: list[Qini], out_of_fold: list[Qini]) -> Iterator[Block]:
    y = drawing.shared_axis(fmt, [it.curve for it in (*held_out, *out_of_fold)])

    def panel(it: Qini, where: str) -> Block:
        note = say("Qini {}. Area under the curve {}.", fmt.with_truth(it.coefficient), fmt.interval(it.auuc))
        title = say("{}, {}", name_of(fmt, it.ranking, it.arm), where)
        return drawing.plot(fmt, title, it.curve, y, TOP, TARGETED, note=note, chord=True)

    curve = held_out[0].curve
    how = "The {} gained by going down each ranking, {}. A random order would follow the dashed line."
    hopeful = "Out-of-fold curves come from the rows that chose the model, so they flatter it." * bool(out_of_fold)
    yield Heading("Qini curves")
    yield drawing.key(fmt, curve, joined([say(how, curve.estimand.metric, curve.estimand.unit), hopeful]))
    yield Panels([*(panel(it, "on the holdout") for it in held_out), *(panel(it, "out of fold") for it in out_of_fold)])


def _by_k(fmt: Formatter, rankings: list[RankingReadout]) -> Block:
    y, curve = drawing.shared_axis(fmt, [it.by_k for it in rankings]), rankings[0].by_k
    plots = [drawing.plot(fmt, name_of(fmt, it.ranking, it.arm), it.by_k, y, TOP, TARGETED) for it in rankings]
    key = drawing.key(fmt, curve, say("The effect on {} {}.", curve.estimand.metric, curve.estimand.unit))
    return Fold(joined(["The effect at other depths of each ranking", fmt.label(curve)]), [key, Panels(plots)])


def _response(fmt: Formatter, rankings: list[RankingReadout]) -> Iterator[Block]:
    found = [(name_of(fmt, it.ranking, it.arm), it.response) for it in rankings if it.response]
    if not found:
        return
    tenths = ["top", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "bottom"]
    rows = [[capital(tenth), *(fmt.interval(it.decile_lift[at]) for _, it in found)] for at, tenth in enumerate(tenths)]
    yield Heading(joined(["Predicting the outcome says nothing about cause", drawing.DESCRIPTIVE]))
    for name, it in found:
        area = say("Its AUC is {}.", fmt.interval(it.auc)) if it.auc else ""
        lift = say(
            "The outcome in the top tenth by {} is {} times the holdout’s.", name, fmt.interval(it.decile_lift[0])
        )
        yield Paragraph(joined([lift, area]))
    yield Fold("Each tenth’s mean outcome over the holdout’s", [Table("", ["Tenth", *(it for it, _ in found)], rows)])


def _models(fmt: Formatter, selection: Selection) -> Iterator[Block]:
    rows: list[list[Text]] = []
    for it in selection.tuning[: 4 * MOST_RANKINGS]:
        settings = [say("{} = {}", key, fmt.number(it, "chosen", key, form=str)) for key in it.chosen]
        target = say("{} of {}", capital(it.target), fmt.arm(it.arm) if it.arm else "all arms")
        error = fmt.number(it, "cv_error", form=numbers.PLAIN)
        rows.append([target, listed(it.used_by), it.learner.rpartition(":")[2], joined(settings, ", "), error])
    if rows:
        table = Table("", ["Predicts", "Used by", "Learner", "Chosen", "Squared error"], rows).filled()
        title = say("Models, fitted on {} training {}", fmt.number(selection, "units"), fmt.units)
        yield Fold(joined([title, Tag("optimistic")]), [table])
