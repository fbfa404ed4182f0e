"""Take a learned metric to other tools: as a linear map, and as scikit-learn's `VI`."""

import numpy as np
from river import datasets
from sklearn.neighbors import KNeighborsClassifier

import streamml as sm

rows, y = map(list, zip(*datasets.ImageSegments(), strict=True))
learner = sm.OnlineITML()
learner.learn_many(rows[:1500], y[:1500])

projection = learner.export()
X = np.array([[row[name] for name in projection.features] for row in rows])
vectors = X @ projection.components.T + projection.offset  # for FAISS or a vector database
print(f"Distance in streamml:     {learner.distance(rows[0], rows[1]):.6f}")
print(f"Distance between vectors: {np.linalg.norm(vectors[0] - vectors[1]):.6f}")

learned = {"metric": "mahalanobis", "metric_params": {"VI": projection.matrix}}
for name, options in ("Euclidean", {}), ("learned", learned):
    knn = KNeighborsClassifier(algorithm="brute", **options).fit(X[:1500], y[:1500])
    print(f"scikit-learn's kNN, {name:9} accuracy {knn.score(X[1500:], y[1500:]):.1%}")
