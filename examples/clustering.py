"""Put a learner in front of a River clusterer: some labels first, then none."""

from river import cluster, datasets, metrics, preprocessing

import streamml as sm

samples = list(datasets.ImageSegments())
learner, scaler = sm.OnlineITML(), preprocessing.StandardScaler()
for x, y in samples[:700]:
    learner.learn_one(x, y)
    scaler.learn_one(x)


def agreement(step, seed):
    # A small sigma starts the centres among the points. One that starts far away is never used.
    clusterer = cluster.KMeans(n_clusters=7, halflife=0.05, sigma=0.1, seed=seed)
    score = metrics.AdjustedRand()
    for i, (x, y) in enumerate(samples[700:]):
        # Numbered keys make the seed repeatable: KMeans draws its centres over a set of the keys.
        point = dict(enumerate(step.transform_one(x).values()))
        clusterer.learn_one(point)
        if i >= 600:
            score.update(y, clusterer.predict_one(point))
    return score.get()


for name, step in ("standardised", scaler), ("learned", learner):
    mean = sum(agreement(step, seed) for seed in range(3)) / 3
    print(f"{name:13} adjusted Rand index {mean:.2f}, over three starts")
