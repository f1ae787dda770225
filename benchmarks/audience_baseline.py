"""The audience study as one would script it on NumPy and scikit-learn, with the same learners and resamples."""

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
