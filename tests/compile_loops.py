"""Fill Numba's cache for one learner, so that test processes do not each compile the same loops."""

import sys

import streamml as sm

if __name__ == "__main__":
    make, rows = getattr(sm, sys.argv[1]), [{"a": 0.0}, {"a": 1.0}, {"a": 3.0}]
    # In opposite orders, two processes share the code that predicts.
    models = [sm.KNNClassifier, sm.KNNRegressor][:: 1 if make is sm.OnlineITML else -1]
    for model in models:
        model(make()).learn_many(rows, [0, 1, 0])
    make().learn_triplet(*rows)
    for options in {"solver": "plain"}, {"mining": "random"}:
        make(**options).learn_many(rows, [0, 1, 0])
