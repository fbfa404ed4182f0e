"""The protocol of the ITML slides: 4-NN, two folds, 20 c^2 constraints, 100,000 online steps."""

import warnings

import datasets
import harness
import numpy as np
from scipy.stats import binomtest
from sklearn import datasets as bundled
from sklearn.model_selection import StratifiedKFold

import streamml as sm
from streamml import batch

PRIORS = ["identity", "inverse_covariance"]


def maps(X, y, seed):
    """Return the Euclidean, inverse-covariance, offline and online maps, from the same pairs."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(len(y), size=(2, 20 * len(set(y)) ** 2))
    A, B, similar = X[first], X[second], y[first] == y[second]
    values, vectors = np.linalg.eigh(np.cov(X.T))
    whitening = vectors[:, values > 1e-9] / np.sqrt(values[values > 1e-9])
    found = [np.asarray, lambda rows: rows @ whitening]
    for prior in PRIORS:
        found.append(batch.ITML(prior=prior, standardize=False).fit_pairs(A, B, similar).transform)
    for prior in PRIORS:
        learner = sm.OnlineITML(prior=prior, standardize=False, solver="plain", learning_rate=1e-4)
        steps = rng.integers(len(A), size=100_000)
        learner.learn_pairs(A[steps], B[steps], similar[steps])
        found.append(learner.transform_many)
    return found


def row(name, X, labels, runs):
    y, errors = np.unique(labels, return_inverse=True)[1], []
    for seed in range(runs):
        for train, test in StratifiedKFold(2, shuffle=True, random_state=seed).split(X, y):
            Z = (X - X[train].mean(axis=0)) / np.maximum(X[train].std(axis=0), 1e-12)
            found = maps(Z[train], y[train], seed)
            errors.append(
                [harness.knn_error(f(Z[train]), y[train], f(Z[test]), y[test], 4) for f in found]
            )
    means = np.mean(errors, axis=0)
    limits = [binomtest(round(mean * len(y)), len(y)).proportion_ci(0.95) for mean in means]
    return [
        name,
        *(f"{m:.3f} ({low:.3f}–{high:.3f})" for m, (low, high) in zip(means, limits, strict=True)),
    ]


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, runs=5)
    warnings.simplefilter("ignore")
    sets = {"iris": bundled.load_iris(return_X_y=True), "wine": bundled.load_wine(return_X_y=True)}
    sets |= {
        name: datasets.load(options.data, f"table1/{name}") for name in ("balance-scale", "segment")
    }
    header = ["Set", "Euclidean", "Inverse covariance"]
    header += [f"{kind}, {prior}" for kind in ("Offline", "Online") for prior in ("I", "inv. cov.")]
    harness.table(header, [row(name, *pair, options.runs) for name, pair in sets.items()])
