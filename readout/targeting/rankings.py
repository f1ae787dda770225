"""Read out each ranking for each treatment, and compare the rankings in pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist

import numpy as np

from readout.results.estimates import Descriptive, NotEstimable
from readout.results.targeting import Comparison, Line, Qini, RankingReadout, Response, TypeShare
from readout.stats.floors import blurred, withheld
from readout.stats.ranking import PERCENTS, Measured, Reading, auc, measure_sample, top_sizes
from readout.stats.resampling import Floats
from readout.stats.samples import Sample
from readout.targeting.figures import Question, ranking_stem
from readout.targeting.observing import TRUE_TYPE, Levels, line_column
from readout.targeting.rules import score_column
from readout.targeting.setting import Setting

DIFFERENCE = "difference in means"


def out_of_fold_qini(setting: Setting, training: Sample, rankings: Sequence[str]) -> list[Qini]:
    pairs = [_Pair(setting, training, arm, rankings, Levels({}, [])) for arm in setting.treatments if rankings]
    return [pair.qini(name, out_of_fold=True) for name in rankings for pair in pairs]


def read_rankings(setting: Setting, holdout: Sample, levels: Levels) -> tuple[list[RankingReadout], list[Comparison]]:
    rankings = list(setting.targeting.rankings)
    pairs = [_Pair(setting, holdout, arm, rankings, levels) for arm in setting.treatments]
    readouts = [pair.readout(name) for name in rankings for pair in pairs]
    return readouts, [pair.comparison(name, other) for name, other in _compared(setting) for pair in pairs]


def _compared(setting: Setting) -> Iterator[tuple[str, str | None]]:
    """Each ranking against broad targeting, and each uplift or given ranking against every other one, once."""
    rankings = setting.targeting.rankings
    leads = [name for name, it in rankings.items() if it.predicts_uplift]
    leads += [name for name, it in rankings.items() if it.column]
    for at, name in enumerate(leads):
        yield from ((name, other) for other in rankings if other not in leads[: at + 1])
    yield from ((name, None) for name in rankings)


class _Pair:
    """The units of one treatment and the control, with every ranking measured on the same resamples."""

    def __init__(self, setting: Setting, whole: Sample, arm: int, rankings: Sequence[str], levels: Levels) -> None:
        self.setting, self.arm, self.levels, self.all_units = setting, arm, levels, len(whole)
        arms, targeting = (setting.control, arm), setting.targeting
        self.sample = whole.among("arm", arms) if len(setting.treatments) > 1 else whole
        lines = {line_column(column): len(it) + 1 for column, it in levels.lines.items()}
        counted = {TRUE_TYPE: len(levels.types)} if levels.types else {}
        reading = Reading(targeting.top, targeting.sweep, targeting.qini, lines, counted)
        scores = {name: score_column(name, arm) for name in rankings}
        self.measured = measure_sample(self.sample, scores, arms, reading, setting.resampling(self.sample.cluster))

    def _question(self, name: str, population: str, unit: str) -> Question:
        """No estimand names its ranking: two rankings answer the same question, so they can be subtracted."""
        setting, display = self.setting, self.setting.plan.display
        per = setting.targeting.per or 1
        return Question(
            setting,
            ranking_stem(setting, name, self.arm),
            setting.arms[self.arm],
            setting.arms[setting.control],
            scale="per-1000" if per == 1000 else "metric",
            factor=per,
            words={
                "population": f"the top {population} of {display.units} by a ranking",
                "unit": f"per {f'1,000 {display.units}' if per == 1000 else display.unit} {unit}",
            },
        )

    def _top_question(self, name: str) -> Question:
        return self._question(name, f"{self.setting.targeting.top}%", "targeted")

    def _curve_question(self, name: str) -> Question:
        scaled_by = "all units" if self.setting.targeting.qini == "all-units" else "the treated count"
        return self._question(name, "k%", f"in the two arms (scaled by {scaled_by})")

    def _area_question(self, name: str, over: str) -> Question:
        question = self._curve_question(name)
        return question.worded(population=f"{question.words['population']}, averaged over k{over}")

    def qini(self, name: str, *, out_of_fold: bool = False) -> Qini:
        figures, truth = self.measured[name].figures, self.measured[name].truth
        scaling, suffix = self.setting.targeting.qini, ".out_of_fold" if out_of_fold else ""
        questions = [self._area_question(name, ", less a random order's"), self._area_question(name, "")]
        questions.append(self._curve_question(name))
        if out_of_fold:
            questions = [
                replace(it, role="optimistic").worded(scope="the training rows, out of fold") for it in questions
            ]
        above, under, along = questions
        return Qini(
            ranking=name,
            arm=self.setting.arms[self.arm],
            scaling=scaling,
            coefficient=above.attempt(
                f"qini{suffix}", f"qini, {scaling}", figures["qini"], truth.get("qini"), may_be_exact=self._varies
            ),
            auuc=under.attempt(f"auuc{suffix}", f"auuc, {scaling}", figures["auuc"], truth.get("auuc")),
            curve=along.curve(f"qini_curve{suffix}", PERCENTS.tolist(), figures["curve"], truth.get("curve")),
        )

    @cached_property
    def _varies(self) -> bool:
        return bool(self.sample.locate("outcome", np.array([0])).end[0] < len(self.sample))

    def readout(self, name: str) -> RankingReadout:
        targeting, measured = self.setting.targeting, self.measured[name]
        figures, truth, method = measured.figures, measured.truth, targeting.rankings[name].method
        sweep = replace(self._question(name, "k%", "targeted"), role="descriptive")
        return RankingReadout(
            ranking=name,
            method=method,
            arm=self.setting.arms[self.arm],
            k=targeting.top,
            units=measured.units,
            top=self._top_question(name).attempt(f"top{targeting.top}", DIFFERENCE, figures["top"], truth.get("top")),
            by_k=sweep.curve("by_k", targeting.sweep, figures["by_k"], truth.get("by_k")),
            qini=self.qini(name),
            response=self._response(name) if method in ("propensity", "column") else None,
            lines=[] if method in ("random", "oracle") else list(self._lines(name)),
            type_mix=self._type_mix(measured),
        )

    def _lines(self, name: str) -> Iterator[Line]:
        measured, question = self.measured[name], self._top_question(name)
        for column, levels in self.levels.lines.items():
            line = line_column(column)
            units, drawn, truth = measured.members[line], measured.figures[line], measured.truth.get(line)
            floor = self.setting.targeting.floor
            hidden = withheld(units, floor)
            for at, level in enumerate(levels):
                within = question.worded(population=f"{question.words['population']}, where {column} is {level}")
                figure = f"top{self.setting.targeting.top}.{column}.{level}"
                if hidden[at]:
                    reason = f"It is under the privacy floor of {floor:,}, or would give away a line that is."
                    yield Line(column=column, level=level, uplift=within.not_estimable(figure, reason))
                    continue
                uplift = within.attempt(figure, DIFFERENCE, drawn[at], None if truth is None else truth[at])
                yield Line(column=column, level=level, units=int(units[at]), uplift=uplift)

    def _type_mix(self, measured: Measured) -> list[TypeShare] | None:
        if not (self.levels.types and measured.units):
            return None
        shares = np.minimum(blurred(measured.members[TRUE_TYPE], self.setting.targeting.floor) / measured.units, 1)
        return [TypeShare(type=it, share=share) for it, share in zip(self.levels.types, shares.tolist(), strict=True)]

    def _response(self, name: str) -> Response:
        plan, question = self.setting.plan, replace(self._top_question(name), role="descriptive")

        def described(figure: str, units: int, value: float, lower: float, upper: float) -> Descriptive:
            limits = {} if np.isnan(lower) else {"lower": float(lower), "upper": float(upper), "level": plan.level}
            return Descriptive(**question.figure(figure), scale="number", units=units, value=float(value), **limits)

        area: Descriptive | NotEstimable | None = None
        if self.setting.binary:
            area = question.not_estimable("auc", "It needs at least two units with each outcome.")
            if found := auc(self.sample, score_column(name, self.arm)):
                # DeLong's error takes the units as independent.
                half = found[1] * NormalDist().inv_cdf((1 + plan.level) / 2)
                limits = [np.nan] * 2 if plan.design.error_groups else np.clip([found[0] - half, found[0] + half], 0, 1)
                area = described("auc", len(self.sample), found[0], *limits)
        deciles = self.measured[name].figures["deciles"]
        sizes = np.diff(top_sizes(len(self.sample), range(0, 101, 10))).tolist()
        lifts = [
            question.not_estimable(f"decile{at}", "It needs a mean outcome above zero, and units in this tenth.")
            if np.isnan(lift)
            else described(f"decile{at}", units, lift, lower, upper)
            for at, (units, lift, lower, upper) in enumerate(
                zip(sizes, deciles.point, *deciles.limits(plan.level), strict=True), start=1
            )
        ]
        return Response(auc=area, decile_lift=lifts)

    def comparison(self, name: str, other: str | None) -> Comparison:
        k, arm, units = self.setting.targeting.top, self.setting.arms[self.arm], self.all_units
        ours, theirs = self.measured[name], self.measured[other or name]
        their_figure = "top" if other else "everyone"
        our_size = int(top_sizes(units, [k])[0])
        their_size = our_size if other else units

        def true_gap(figure: str, versus: str, size: int = 1, other_size: int = 1) -> Floats | None:
            return ours.truth[figure] * size - theirs.truth[versus] * other_size if ours.truth else None

        versus = f"{arm} for the top by {other}" if other else f"{arm} for everyone"
        words = {"intervention": f"{arm} for the top by {name}", "baseline": versus}
        question, suffix = self._top_question(name).worded(**words), f"versus.{other}" if other else "versus_everyone"
        summed = replace(question, scale="metric", factor=1).worded(unit="in total")
        top, their_top = ours.figures["top"], theirs.figures[their_figure]
        method, exact = f"paired {DIFFERENCE}", self._varies
        qini = None
        if other:
            area = self._area_question(name, "").worded(**words)
            gap = ours.figures["qini"] - theirs.figures["qini"]
            qini_method = f"paired qini, {self.setting.targeting.qini}"
            qini = area.attempt(f"qini.{suffix}", qini_method, gap, true_gap("qini", "qini"), may_be_exact=exact)
        return Comparison(
            ranking=name,
            other=other,
            arm=arm,
            per_unit=question.attempt(
                f"top{k}.{suffix}", method, top - their_top, true_gap("top", their_figure), may_be_exact=exact
            ),
            total=summed.attempt(
                f"top{k}.{suffix}.total",
                method,
                top * our_size - their_top * their_size,
                true_gap("top", their_figure, our_size, their_size),
                may_be_exact=exact,
            ),
            qini=qini,
        )
