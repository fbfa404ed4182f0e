"""Decide whether two image regions show the same thing, from match and no-match feedback."""

import random

from river import datasets, linear_model, metrics, preprocessing

import streamml as sm

samples, rng = list(datasets.ImageSegments()), random.Random(0)
model, score = sm.PairClassifier(), metrics.F1()
plain, plain_score = (
    preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    metrics.F1(),
)

for i in range(6000):
    (a, kind), (b, other_kind) = rng.sample(samples, 2)
    match, gaps = kind == other_kind, {name: abs(a[name] - b[name]) for name in a}
    if i >= 1000:
        score.update(match, model.predict_pair(a, b))
        plain_score.update(match, plain.predict_one(gaps))
    model.learn_pair(a, b, similar=match)
    plain.learn_one(gaps, match)

print(f"F1, learned distance:               {score.get():.2f}")
print(f"F1, logistic regression on |a - b|: {plain_score.get():.2f}")
print(f"The last pair: {kind} and {other_kind}, {model.predict_proba_pair(a, b)}")
