"""Accuracy and speed on embeddings of 768 features, most of whose spread is a nuisance."""

import time

import harness
import peers
import workloads

import streamml as sm

MODELS = {
    "River kNN": peers.river_knn(1000),
    "`OnlineITML(rank=32)`": sm.KNNClassifier(sm.OnlineITML(rank=32), window_size=1000),
    "`OnlineDRIFT(rank=32)`": sm.KNNClassifier(sm.OnlineDRIFT(rank=32), window_size=1000),
    '`OnlineITML(rank="diagonal")`': sm.KNNClassifier(
        sm.OnlineITML(rank="diagonal"), window_size=1000
    ),
    "`OnlineITML()`": sm.KNNClassifier(window_size=1000),
}

if __name__ == "__main__":
    harness.arguments(__doc__)
    X, y = workloads.embeddings()
    rows, found = workloads.as_dicts(X), []
    for name, model in MODELS.items():
        harness.hits(model.clone(), rows[:100], y[:100])  # loads the code
        start = time.perf_counter()
        hits = harness.hits(model, rows, y)
        speed = len(rows) / (time.perf_counter() - start)
        found.append([name, hits.mean(), hits[-2000:].mean(), speed])
    header = ["Model", "Accuracy", "Last 2,000 rows", "Samples/s", "× River"]
    harness.table(header, [[*row, row[-1] / found[0][-1]] for row in found])
