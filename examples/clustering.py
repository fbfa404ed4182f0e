"""Put a learner in front of a River clusterer: some labels first, then none."""

from river import cluster, datasets, metrics, preprocessing

import streamml as sm

samples = list(datasets.ImageSegments())
learner = sm.OnlineITML()
for x, y in samples[:700]:
    learner.learn_one(x, y)
scaler = preprocessing.StandardScaler()
for x, _ in samples[:700]:
    scaler.learn_one(x)

for name, step in ("standardised", scaler), ("learned", learner):
    clusterer = cluster.STREAMKMeans(chunk_size=200, n_clusters=7, halflife=0.05, seed=0)
    score = metrics.AdjustedRand()
    for i, (x, y) in enumerate(samples[700:]):
        point = step.transform_one(x)
        clusterer.learn_one(point)
        if i >= 600:
            score.update(y, clusterer.predict_one(point))
    print(f"{name:13} adjusted Rand index {score.get():.2f}")
