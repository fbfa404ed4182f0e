"""Learn from clicks on top of a FAISS index that is never touched. It needs `faiss-cpu`."""

import faiss
import numpy as np
from river import datasets

import streamml as sm

rows, kinds = zip(*datasets.ImageSegments(), strict=True)
X, kinds = np.array([list(x.values()) for x in rows], np.float32), np.array(kinds)
X = (X - X.mean(axis=0)) / X.std(axis=0)
items, learner = X[:600], sm.OnlineITML()
database = faiss.IndexFlatL2(X.shape[1])
database.add(items)


def search(query):
    candidates = database.search(query[None], 100)[1][0]
    return candidates[learner.rerank(query, items[candidates])][:20]


for query, kind in zip(X[600:2000], kinds[600:2000], strict=True):
    shown = search(query)
    learner.learn_clicks(query, items[shown], items[shown[kinds[shown] == kind]])

results = {
    "FAISS alone": database.search(X[2000:], 20)[1],
    "Reranked": np.array([search(query) for query in X[2000:]]),
}
for name, found in results.items():
    print(f"{name:12} precision at 20: {np.mean(kinds[found] == kinds[2000:, None]):.2f}")
