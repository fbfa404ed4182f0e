"""Save a model halfway through a stream, and go on from the file."""

import tempfile
from pathlib import Path

from river import datasets, evaluate, metrics

import streamml as sm

samples, model = list(datasets.ImageSegments()), sm.KNNClassifier()
for x, y in samples[:1000]:
    model.learn_one(x, y)

with tempfile.TemporaryDirectory() as folder:
    sm.save(model, Path(folder) / "model.sml")
    resumed = sm.load(Path(folder) / "model.sml")

for name, one in ("never stopped", model), ("resumed", resumed), ("started afresh", model.clone()):
    score = evaluate.progressive_val_score(samples[1000:], one, metrics.Accuracy())
    print(f"{name:15} accuracy {score.get():.2%}")
