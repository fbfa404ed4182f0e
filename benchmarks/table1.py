"""Table 1 of the DRIFT paper: 3-NN test error on 15 data sets, over random 70/30 splits."""

import warnings

import datasets
import harness
import numpy as np
from sklearn.model_selection import KFold

from streamml import batch

# Ye, Zhan, Si and Jiang (IJCAI 2017): batch DRIFT, stochastic DRIFT, LMNN, ITML, Euclidean.
PAPER = {
    "australian": (0.150, 0.174, 0.174, 0.175, 0.217),
    "auto-mpg": (0.239, 0.255, 0.259, 0.266, 0.260),
    "balance-scale": (0.068, 0.095, 0.146, 0.093, 0.188),
    "credit-a": (0.160, 0.181, 0.184, 0.178, 0.232),
    "german": (0.278, 0.281, 0.292, 0.295, 0.296),
    "haberman": (0.293, 0.292, 0.300, 0.311, 0.304),
    "hayes-roth": (0.270, 0.278, 0.314, 0.315, 0.398),
    "heart": (0.191, 0.194, 0.200, 0.187, 0.190),
    "heart-statlog": (0.184, 0.190, 0.195, 0.187, 0.188),
    "house-votes": (0.057, 0.065, 0.060, 0.058, 0.083),
    "liver-disorders": (0.370, 0.373, 0.373, 0.391, 0.384),
    "promoters": (0.106, 0.136, 0.105, 0.147, 0.249),
    "segment": (0.032, 0.035, 0.039, 0.035, 0.050),
    "sick": (0.030, 0.031, 0.031, 0.038, 0.038),
    "sonar": (0.141, 0.137, 0.145, 0.170, 0.168),
}
GRID = [(0.1, 0.0003), (0.1, 0.003), (0.1, 0.03), (0.3, 0.001), (0.3, 0.1)]


def error(model, X, y, X_test, y_test):
    model.fit(X, y)
    return harness.knn_error(model.transform(X), y, model.transform(X_test), y_test, 3)


def tuned(X, y):
    """Choose the disturbance and the loss weight by cross-validation on the training part."""
    settings = [{"disturbance": d, "loss_weight": w, "standardize": False} for d, w in GRID]
    folds = list(KFold(5, shuffle=True, random_state=0).split(X))[: 5 if len(X) < 1000 else 2]
    models = [batch.DRIFT(max_iter=3, **s) for s in settings]  # a rough fit ranks them well enough
    errors = [sum(error(m, X[a], y[a], X[b], y[b]) for a, b in folds) for m in models]
    return settings[int(np.argmin(errors))]


def run(folder, name, seed, with_lmnn):
    warnings.simplefilter("ignore")
    parts = datasets.split(*datasets.load(folder, f"table1/{name}"), seed)
    best = tuned(*parts[:2])
    models = [
        batch.DRIFT(**best),
        batch.DRIFT(solver="stochastic", random_state=seed, **best),
        batch.DRIFT(),
        batch.ITML(random_state=seed),
    ]
    errors = [error(model, *parts) for model in models]
    if with_lmnn:
        from metric_learn import LMNN

        errors.append(error(LMNN(n_neighbors=3, init="identity"), *parts))
    return [*errors, *([] if with_lmnn else [np.nan]), harness.knn_error(*parts, 3)]


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, splits=30, lmnn_splits=2, jobs=2)
    names, seeds = datasets.present(options.data, "table1", PAPER), range(options.splits)
    tasks = [(options.data, n, s, s < options.lmnn_splits) for n in names for s in seeds]
    errors = np.reshape(harness.spread(run, tasks, options.jobs), (len(names), len(seeds), -1))
    means = np.c_[np.nanmean(errors, axis=1), [PAPER[name] for name in names]]
    header = ["Set", "Batch", "Stochastic", "Untuned", "ITML", "LMNN", "Euclidean"]
    header += [f"Paper: {name}" for name in ("batch", "stochastic", "LMNN", "ITML", "Euclidean")]
    rows = [[name, *row] for name, row in zip(names, means, strict=True)]
    harness.table(header, [*rows, ["**mean**", *means.mean(axis=0)]], digits=3)
    spread = errors[:, :, :3].mean(axis=0)
    print("First three means:", spread.mean(axis=0), "±", spread.std(axis=0) / len(seeds) ** 0.5)
