"""Give River's own kNN a search engine that learns its distance."""

from river import datasets, evaluate, metrics, neighbors

import streamml as sm

for engine in neighbors.LazySearch(1000), sm.LearnedSearch():
    model = neighbors.KNNClassifier(engine=engine)
    score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    print(f"{type(engine).__name__:14} accuracy {score.get():.1%}")
