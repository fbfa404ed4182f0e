"""Two rings, which no linear metric separates. Needs the `batch` extra."""

import numpy as np
from sklearn.datasets import make_circles
from sklearn.metrics import pairwise_distances, roc_auc_score

from streamml import batch

X, y = make_circles(400, noise=0.06, factor=0.5, random_state=0)
train, test = X[:200], X[200:]
linear = batch.ITML(random_state=0).fit(train, y[:200])
kernel = batch.KernelITML(kernel="rbf", random_state=0).fit(train, y[:200])
distances = {
    "Euclidean": pairwise_distances(test),
    "linear ITML": pairwise_distances(linear.transform(test)),
    "kernel ITML": kernel.pairwise_distances(test),
}

print("On unseen points, the chance that a pair within a ring is nearer than a pair across:")
first, second = np.triu_indices(len(test), 1)
across = y[200:][first] != y[200:][second]
for name, found in distances.items():
    print(f"{name:12} {roc_auc_score(across, found[first, second]):.2f}")
