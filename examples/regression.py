"""Predict a daily approval rating from five polls."""

from river import datasets, evaluate, metrics, neighbors, preprocessing

import streamml as sm

models = {
    "streamml": sm.KNNRegressor(),
    "River, scaled kNN": preprocessing.StandardScaler()
    | neighbors.KNNRegressor(engine=neighbors.LazySearch(1000)),
}
for name, model in models.items():
    error = evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE())
    print(f"{name:18} mean absolute error {error.get():.3f}")
