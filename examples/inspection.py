"""See what a model has learned. Needs the `plot` extra, and writes inspection.png."""

from matplotlib import pyplot
from river import datasets

import streamml as sm

X, y = map(list, zip(*datasets.ImageSegments(), strict=True))
model = sm.KNNClassifier(n_neighbors=3)
model.learn_many(X[1:], y[1:])

for name, share in list(model.learner.feature_importances().items())[:3]:
    print(f"{name:20} {share:.0%} of the metric, against {1 / len(X[0]):.0%} before learning")
print(f"\n{model.debug_one(X[0])}")

figure, axes = pyplot.subplots(2, 2, figsize=(11, 9), layout="constrained")
sm.plot.importances(model, ax=axes[0, 0])
sm.plot.matrix(model, ax=axes[0, 1])
sm.plot.embedding(model, X, y, learned=False, ax=axes[1, 0])
sm.plot.embedding(model, X, y, ax=axes[1, 1])
figure.savefig("inspection.png", dpi=80)
