"""Random combinations of metric, design and adjustment, against fixtures/textbook.py and the second computation."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from fixtures import textbook
from readout.commitments.effects import second_computation
from readout.results.estimates import Estimate

N = 120
PLACE = np.arange(N)
UNEVEN = np.searchsorted([14, 40, 75], PLACE, side="right")
# By name: each unit's block, its cluster, and whether clusters were assigned whole.
DESIGNS = {
    "simple": (None, None, False),
    "blocks": (UNEVEN, None, False),
    "pairs or triples": ("matched", None, False),
    "some lone blocks": (np.where(PLACE < 12, 9 + PLACE // 3, UNEVEN), None, False),
    "a ramp": (PLACE // 60, None, False),
    "clusters": (None, (PLACE**1.3 // 21).astype(int), True),
    "clusters in blocks": (PLACE // 40, PLACE // 4, True),
    "matched clusters": ("matched", PLACE // 4, True),
    "clustered errors": (None, PLACE % 11, False),
    "clustered errors across blocks": (UNEVEN, PLACE % 11, False),
    "clustered errors across pairs": ("matched", PLACE % 11, False),
    "clustered errors within blocks": (PLACE // 40, PLACE // 8, False),
    "blocks within clustered errors": (PLACE // 6, PLACE // 12, False),
}
METRICS = {
    "mean": {"kind": "mean", "column": "y"},
    "capped": {"kind": "mean", "column": "y", "cap_quantile": 0.9},
    "incomplete": {"kind": "mean", "column": "patchy", "missing": "drop"},
    "proportion": {"kind": "proportion", "column": "high"},
    "ratio": {"kind": "ratio", "numerator": "y", "denominator": "visits"},
}
COVARIATES = [[], [], ["age"], ["age", "kind"], ["income"], ["age", "rare"], ["kind", "side"]]


def drawn(rng, design, arm_counts=(2, 3)):
    """Rows, and the [design] that they follow."""
    arms = ["control", "offer", "other"][: rng.choice(arm_counts)]
    block, cluster, whole = DESIGNS[design]
    assigned = cluster if whole else PLACE
    block = assigned // len(arms) if isinstance(block, str) else block
    rows = pd.DataFrame({"customer_id": PLACE, "block": 0 if block is None else block, "assigned": assigned})
    rows["draw"] = PLACE if cluster is None else cluster
    tables = {"allocation": dict.fromkeys(arms, 1)} | ({} if block is None else {"block": "block"})
    tables |= {} if cluster is None else {"cluster" if whole else "cluster_errors": "draw"}
    if design == "a ramp":
        tables["block_allocation"] = {"0": tables["allocation"] | {"control": 3}}
    for name, members in rows.groupby("block").assigned:
        cycle = arms + ["control"] * 2 * (design == "a ramp" and name == 0)
        chosen = dict(zip(members.unique(), rng.permutation(np.resize(cycle, members.nunique())), strict=True))
        rows.loc[members.index, "group"] = members.map(chosen)
    if rows.block.nunique() > 3 and rng.random() < 0.4:
        rows = rows[(rows.block != 1) | (rows.group != "offer")].reset_index(drop=True)
    n, offered = len(rows), rows.group == "offer"
    rows["age"] = rng.normal(40, 10, n) + 3 * (rows.block % 3)
    rows["income"] = np.where(rng.random(n) < 0.2, np.nan, rng.gamma(3, 10, n))
    rows["kind"], rows["side"] = rng.choice(list("abc"), n), rng.choice(["east", "west"], n)
    rows["rare"] = np.where(offered & (rng.random(n) < 0.15), "seen in one arm", "usual")
    rows["took"] = (rng.random(n) < np.where(offered, 0.9, 0.1)).astype(int)
    rows["visits"] = 1 + rng.poisson(2, n)
    shock = rng.normal(0, 2, N)[rows.draw] + rows.block % 4 + 2 * (rows.kind == "a")
    rows["y"] = rows.age * (0.2 + 0.1 * offered) + rows.visits + rows.took + shock + rng.exponential(3, n)
    rows["patchy"], rows["high"] = rows.y.mask(rng.random(n) < 0.08), (rows.y > rows.y.median()).astype(int)
    return rows, tables


def terms(rows, names):
    """Numbers with the mean for an empty cell, and indicators of being empty and of each level."""
    numbers = rows[names].select_dtypes("number")
    levels = [pd.get_dummies(rows[name]) for name in names if name not in numbers]
    return pd.concat([numbers.fillna(numbers.mean()), numbers.isna(), *levels], axis="columns").astype(float)


def value(means):
    return means[0] / means[1] if len(means) == 2 else means[0]


def difference(treated, control):
    return value(treated) - value(control)


def expected(everyone, among, design, metric, options):
    """By the suffix of its id, each estimate's textbook value, standard error and degrees of freedom."""
    raw = everyone[[metric[key] for key in ("column", "numerator", "denominator") if key in metric]].astype(float)
    outcomes = raw.clip(upper=raw.iloc[:, 0].quantile(metric["cap_quantile"])) if "cap_quantile" in metric else raw
    all_arms = everyone[among & raw.notna().all(axis="columns")]
    rows = all_arms[all_arms.group != "other"].assign(z=lambda it: (it.group == "offer").astype(int))
    population = (all_arms if "block_allocation" in design else rows).block.value_counts()
    clustered, additive = bool({"cluster", "cluster_errors"} & design.keys()), options["adjustment"] == "additive"

    def fit(variables, statistic=difference, adjust=(), additive=False):
        given = rows, variables.loc[rows.index].to_numpy(float), statistic, population, clustered
        if adjust or additive or {"block", "cluster_errors"} <= design.keys():
            return textbook.adjusted(*given, terms(everyone, list(adjust)).loc[rows.index].to_numpy(), additive)
        return textbook.unadjusted(*given)

    active, as_planned = options["adjust"] or additive, partial(fit, adjust=options["adjust"], additive=additive)
    found = {"": as_planned(outcomes)}
    found[".lift"] = as_planned(outcomes, lambda treated, control: difference(treated, control) / value(control))[:1]
    found |= {".unadjusted": fit(outcomes)} if active else {}
    found |= {".uncapped": fit(raw)} if "cap_quantile" in metric else {}
    if "cuped" in options and active:
        found[".cuped"] = as_planned(outcomes, adjust=[*options["adjust"], "before"])
    elif "cuped" in options:
        thetas, share = np.polyfit(all_arms.before, outcomes.loc[all_arms.index], 1)[0], rows.z.mean()

        def cuped(treated, control):
            pooled = share * treated[-1] + (1 - share) * control[-1]
            return difference(*(arm[:-1] - thetas * (arm[-1] - pooled) for arm in (treated, control)))

        found[".cuped"] = fit(outcomes.join(everyone.before), cuped)
    if "received" in options:
        took = everyone.took
        found[".first_stage"] = as_planned(took.to_frame())
        if metric["kind"] == "ratio":
            parts = pd.concat([outcomes.mul(it, axis="index") for it in (took, 1 - took)], axis="columns")
            found[".cace"] = as_planned(parts, lambda one, zero: difference(*np.split(one - zero, 2)))
        else:
            found[".cace"] = as_planned(outcomes.join(took), lambda one, zero: value(one - zero))
    return found


@pytest.mark.parametrize("seed", range(5 * len(DESIGNS)))
def test_a_random_analysis_matches_the_textbook_and_the_second_computation(base, crosschecked, seed):
    rng, name = np.random.default_rng(seed), list(DESIGNS)[seed % len(DESIGNS)]
    rows, design = drawn(rng, name)
    rows["before"] = rows.age / 4 + rows.visits + rng.normal(0, 2, len(rows))
    metric = list(METRICS.values())[seed % len(METRICS)]
    options = {
        "adjust": COVARIATES[rng.integers(len(COVARIATES))],
        "adjustment": rng.choice(["lin", "lin", "additive"]).item(),
    }
    options |= {"cuped": "before"} if rng.random() < 0.5 else {}
    hypothesis = options | {"cuped_role": "sensitivity"} | ({"received": "took"} if rng.random() < 0.5 else {})
    # The default for plain counts has the binomial standard error, and not the sample's.
    method = {"method": "welch"} if metric["kind"] == "proportion" and name == "simple" else {}
    tables = {
        "design": design,
        "metrics": {"revenue": None, "m": metric},
        "hypotheses": {"H1": {"metric": "m"} | hypothesis | method},
        "segments": {"metric": "m", "dimensions": ["side"]} | options,
    }
    study = base.variant(rows, tables)
    outcomes = crosschecked(study)

    wanted = {f"H1{suffix}": it for suffix, it in expected(rows, True, design, metric, hypothesis).items()}
    # A level that cuts through matched sets keeps too few of them whole.
    for side in ("east", "west") if rows.block.nunique() < 10 else ():
        level = expected(rows, rows.side == side, design, metric, options)
        wanted[f"segment.offer.side.{side}"] = level.get(".cuped", level[""])
    found = {it.id: it for stage in (study.effects, study.segments) for it in stage.every(Estimate)}
    # These two are withheld where their denominators are too noisy.
    for key in wanted.keys() - ({"H1.cace", "H1.lift"} - found.keys()):
        figures = [found[key].estimate, found[key].se, found[key].df][: len(wanted[key])]
        assert figures == pytest.approx(wanted[key], rel=1e-6), key
    assert {key: it.note for key, it in outcomes.items() if it.status != "kept"} == {}


COMPOSITES = {
    "index": {"kind": "index", "columns": ["y", "visits", "patchy"], "reverse": ["visits"], "missing": "drop"},
    "time to event": {"kind": "time-to-event", "time": "days", "event": "left", "horizon": 4},
}
OLDER, UNEQUAL = {"column": "age", "above": 30}, {"offer": 2, "control": -0.6, "other": -1.4}
# By name: a hypothesis's keys, and the metrics that can answer it.
QUESTIONS = {
    "two arms": ({}, COMPOSITES),
    "a subgroup": ({"where": OLDER}, ["capped", "ratio", *COMPOSITES]),
    "a contrast": ({"contrast": UNEQUAL}, [*METRICS, *COMPOSITES]),
    "two levels": ({"interaction": "side"}, ["capped", "ratio", *COMPOSITES]),
    "a slope": ({"interaction": "age", "contrast": UNEQUAL}, ["incomplete", "time to event"]),
    "a lift": ({"scale": "relative"}, ["capped", "ratio", "time to event"]),
    "a contrast's lift in a subgroup": ({"scale": "relative", "contrast": UNEQUAL, "where": OLDER}, ["capped"]),
}


@pytest.mark.parametrize("seed", range(2 * len(QUESTIONS)))
def test_a_random_question_matches_the_second_computation(base, seed):
    rng, (keys, metrics) = np.random.default_rng(seed), list(QUESTIONS.values())[seed % len(QUESTIONS)]
    # A level that cuts through matched sets keeps too few of them whole, and a ramp has no slope.
    unmatched = [name for name, (block, _, _) in DESIGNS.items() if not isinstance(block, str) and name != "a ramp"]
    rows, design = drawn(
        rng, rng.choice(unmatched if "interaction" in keys else list(DESIGNS)), [3] if "contrast" in keys else [2]
    )
    rows["before"] = rows.age / 4 + rng.normal(0, 2, len(rows))
    lifetime, follow_up = np.ceil(rng.exponential([rows.y / 3, np.full(len(rows), 15)]))
    rows["left"], rows["days"] = (lifetime <= follow_up).astype(int), np.minimum(lifetime, follow_up)
    rows["days"] = rows.days.mask((rows.left == 0) & (rows.days > 8))
    metric = (METRICS | COMPOSITES)[rng.choice(list(metrics))]
    options = {"adjust": COVARIATES[rng.integers(5)]} | ({"cuped": "before"} if rng.random() < 0.4 else {})
    options |= {"adjustment": "additive"} if rng.random() < 0.3 and metric["kind"] != "ratio" else {}
    tables = {
        "design": design,
        "metrics": {"revenue": None, "m": metric},
        "hypotheses": {"H1": {"metric": "m"} | keys | options},
        "decision": {"rule": "none"},
        "floor": 1,
    }
    study = base.variant(rows, tables)
    study._runner.order.remove("calibration")
    compared = second_computation(study._runner).of_hypothesis("H1", study.effects)
    assert [it for it in compared if not it.agrees] == []
    made = {it.id for it in study.effects["H1"].every(Estimate) if ".bounds." not in it.id}
    assert {"H1"} <= made <= {it.id for it in compared if it.field == "estimate"}
