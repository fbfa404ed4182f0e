"""Spot image regions of a kind that was never seen, beside River's half-space trees."""

from river import anomaly, datasets, metrics, preprocessing

import streamml as sm

samples = list(datasets.ImageSegments())
ordinary = [(x, kind) for x, kind in samples[:1500] if kind != "cement"]
labelled, unlabelled = sm.KNNAnomalyDetector(), sm.KNNAnomalyDetector()
trees = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
for x, kind in ordinary:
    labelled.learn_one(x, kind)
    unlabelled.learn_one(x)
    trees.learn_one(x)

for name, model in ("With labels", labelled), ("Without", unlabelled), ("Half-space trees", trees):
    score = metrics.ROCAUC(n_thresholds=200)
    for x, kind in samples[1500:]:
        score.update(kind == "cement", model.score_one(x))
    print(f"{name:17} ROC AUC {score.get():.2f}")
