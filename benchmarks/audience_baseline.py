"""The audience study as one would script it on NumPy and scikit-learn, with the same learners and resamples.

It gives the source's readouts. With --whole it goes on to the rest of what the study records.
"""

import sys

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

SEED, USERS, RESAMPLES, QINI_RESAMPLES = 14, 200_000, 1000, 200

rng = np.random.default_rng(SEED)
kind = rng.choice(4, USERS, p=[0.25, 0.2, 0.45, 0.1])


def by_kind(*values):
    return np.array(values)[kind]


age = np.clip(by_kind(44, 33, 40, 47) + rng.normal(0, 9, USERS), 18, 80).round()
rural = rng.binomial(1, 0.12, USERS)
climber = rng.binomial(1, by_kind(0.004, 0.008, 0.002, 0.003))
orders = rng.poisson(by_kind(4, 0.3, 0.3, 1.8))
days = np.minimum(rng.gamma(2, by_kind(8, 20, 60, 25)), 365).round()
interest = (by_kind(0.4, 1.4, -0.4, 0.3) + rng.normal(0, 0.5, USERS)).round(2)
opted_out = rng.binomial(1, by_kind(0.05, 0.04, 0.08, 0.7))
features = np.column_stack([age, rural, climber, orders, days, interest, opted_out])
ads, effect = rng.binomial(1, 0.5, USERS), by_kind(0, 0.03, 0, -0.01)
bought = rng.binomial(1, by_kind(0.15, 0.03, 0.005, 0.05) + ads * effect)
held = rng.random(USERS) < 0.3

response = LogisticRegression(max_iter=1000).fit(features[~held], bought[~held])
boosting = {"n_estimators": 150, "max_depth": 3, "learning_rate": 0.05, "min_samples_leaf": 200, "random_state": SEED}
without, with_ads = (
    GradientBoostingClassifier(**boosting).fit(features[~held & (ads == arm)], bought[~held & (ads == arm)])
    for arm in (0, 1)
)
uplift = with_ads.predict_proba(features)[:, 1] - without.predict_proba(features)[:, 1]

y, treated, truth, size = bought[held], ads[held], effect[held], held.sum()
scores = {
    "propensity": response.predict_proba(features[held])[:, 1],
    "uplift": uplift[held],
    "random": rng.random(size),
    "oracle": truth + 1e-9 * rng.random(size),
}
orderings = {name: np.argsort(-score, kind="stable") for name, score in scores.items()}
# Row 0 is the holdout itself.
weights = rng.poisson(1, (1 + RESAMPLES, size)).astype(float)
weights[0] = 1


def show(label, figures, true):
    lower, upper = np.percentile(figures[1:], [5, 95])
    print(f"{label}: {1000 * figures[0]:.2f} ({1000 * lower:.2f} to {1000 * upper:.2f}), truth {1000 * true:.2f}")


def show_uplift(label, users):
    w = weights[:, users]
    rates = [(w @ (y * arm)[users]) / (w @ arm[users]) for arm in (treated, 1 - treated)]
    show(label, rates[0] - rates[1], truth[users].mean())


def show_qini(label, order):
    w = weights[: 1 + QINI_RESAMPLES, order]
    rates = [
        np.cumsum(w * (y * arm)[order], 1) / np.maximum(np.cumsum(w * arm[order], 1), 1)
        for arm in (treated, 1 - treated)
    ]
    curve = (rates[0] - rates[1]) * np.cumsum(w, 1) / w.sum(1, keepdims=True)
    true_curve = np.cumsum(truth[order]) / size
    show(f"{label}, Qini", curve.mean(1) - curve[:, -1] / 2, true_curve.mean() - true_curve[-1] / 2)


print("AUC", roc_auc_score(y, scores["propensity"]))
print("decile lift", [round(y[tenth].mean() / y.mean(), 2) for tenth in np.array_split(orderings["propensity"], 10)])
tops = {name: order[: round(0.2 * size)] for name, order in orderings.items()}
for name, top in tops.items():
    show_uplift(name, top)
    print("  types", np.bincount(kind[held][top], minlength=4) / len(top))
for name in ("uplift", "propensity"):
    show_qini(name, orderings[name])
is_prospect = orders[held][tops["uplift"]] == 0
show_uplift("prospecting", tops["uplift"][is_prospect])
show_uplift("retargeting", tops["uplift"][~is_prospect])

segment = np.where(climber, 4 + rural, np.searchsorted([24, 34, 54], age))
print("segments", np.bincount(segment[np.argsort(-uplift, kind="stable")[: USERS // 5]]))

if "--whole" not in sys.argv:
    sys.exit()

# What the study records beyond the source's readouts. Sums by percentile keep each curve cheap.
edges = np.round(np.arange(100) * size / 100).astype(int)
share, totals = np.arange(1, 101) / 100, weights.sum(1)
expected = [model.predict_proba(features[held])[:, 1] for model in (without, with_ads)]
net = 40 * (expected[1] - expected[0] + 2 * treated * (y - expected[1]) - 2 * (1 - treated) * (y - expected[0])) - 0.3
by_k, qini, net_by_k = {}, {}, {}
for name, order in orderings.items():
    w = weights[:, order]
    y1, n1, y0, n0, gain = (
        np.cumsum(np.add.reduceat(w * values[order], edges, axis=1), 1)
        for values in (y * treated, treated, y * (1 - treated), 1 - treated, net)
    )
    by_k[name], net_by_k[name] = y1 / n1 - y0 / n0, gain / totals[:, None]
    curve = by_k[name] * share
    qini[name] = (curve - share * curve[:, -1:]).mean(1)
    for figures in (by_k[name], curve, qini[name], net_by_k[name]):
        print(name, np.percentile(figures[1:], [5, 95], axis=0))
for figures in (by_k["uplift"][:, 19] - by_k["propensity"][:, 19], by_k["uplift"][:, 19] - by_k["uplift"][:, -1]):
    print("paired", np.percentile(figures[1:], [5, 95]))
print("challenge", np.percentile((net_by_k["uplift"][:, 19] - net_by_k["uplift"][:, -1])[1:], [5, 95]))

# The model card: the top fifth, assigned afresh on each of 100 seeds.
top, covered = tops["uplift"], 0
w = weights[1:, top]
for _ in range(100):
    arm = rng.binomial(1, 0.5, len(top))
    outcome = rng.random(len(top)) < expected[0][top] + arm * truth[top]
    sums = w @ np.column_stack([outcome * arm, arm, outcome * (1 - arm), 1 - arm]).astype(float)
    lower, upper = np.percentile(sums[:, 0] / sums[:, 1] - sums[:, 2] / sums[:, 3], [5, 95])
    covered += lower <= truth[top].mean() <= upper
print("covered", covered)
