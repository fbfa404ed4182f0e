"""Stream raw image features through both learners, beside River's own kNN."""

import time

from river import datasets, neighbors, preprocessing

import streamml as sm

samples = list(datasets.ImageSegments())
models = {
    "streamml, OnlineITML": sm.KNNClassifier(),
    "streamml, OnlineDRIFT": sm.KNNClassifier(sm.OnlineDRIFT()),
    "River, scaled kNN": preprocessing.StandardScaler()
    | neighbors.KNNClassifier(engine=neighbors.LazySearch(1000)),
}


def accuracy(model, samples):
    right = 0
    for x, y in samples:
        right += model.predict_one(x) == y
        model.learn_one(x, y)
    return right / len(samples)


print("Loading the compiled code; the first run compiles it, for both learners.", flush=True)
for model in models.values():
    accuracy(model.clone(), samples)  # untimed, since some loops are first needed late

for name, model in models.items():
    start = time.perf_counter()
    score = accuracy(model, samples)
    speed = len(samples) / (time.perf_counter() - start)
    print(f"{name:22} accuracy {score:.1%} {speed:8,.0f} samples/s")
