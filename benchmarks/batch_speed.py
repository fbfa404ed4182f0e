"""The offline solvers against metric-learn: time, and agreement or error."""

import warnings

import datasets
import harness
import metric_learn
import numpy as np
import workloads

from streamml import batch


def itml(count=2000, sweeps=50):
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2, count, 20))
    similar = ((A - B)[:, :5] ** 2).sum(axis=1) < 8
    order = np.argsort(~similar, kind="stable")  # metric-learn sweeps the similar pairs first
    A, B, similar = A[order], B[order], similar[order]
    bounds = {"similar_within": 4.0, "dissimilar_beyond": 8.0}
    ours = batch.ITML(standardize=False, max_iter=sweeps, tol=1e-300, **bounds)
    peer = metric_learn.ITML(max_iter=sweeps, tol=0.0)
    pairs, signs = np.stack([A, B], axis=1), 2 * similar - 1
    times = [
        [
            harness.seconds(ours.fit_pairs, A, B, similar),
            harness.seconds(lambda: peer.fit(pairs, signs, bounds=np.array([16.0, 64.0]))),
        ]
        for _ in range(6)
    ]
    assert ours.n_iter_ == peer.n_iter_ + 1 == sweeps
    own, other = np.median(times[1:], axis=0)
    gap = np.abs(ours.matrix_ - peer.get_mahalanobis_matrix()).max()
    row = [f"{count:,} pairs, {sweeps} sweeps, d = 20", own, other, other / own, f"{gap:.0e}"]
    harness.table(["ITML", "Ours, s", "metric-learn, s", "Ratio", "Largest difference"], [row], 3)


def drift(folder, splits):
    found = []
    for seed in range(splits):
        X, y, X_test, y_test = datasets.split(*datasets.load(folder, "table1/segment"), seed)
        batch.DRIFT().fit(X[:200], y[:200])  # loads the code
        for model in batch.DRIFT(), metric_learn.LMNN(n_neighbors=3, init="identity"):
            took = harness.seconds(model.fit, X, y)
            error = harness.knn_error(model.transform(X), y, model.transform(X_test), y_test, 3)
            found.append([took, error])
    ours, peer = np.reshape(found, (splits, 2, 2)).mean(axis=0)
    rows = [["batch.DRIFT", *ours, peer[0] / ours[0]], ["metric-learn's LMNN", *peer, 1.0]]
    harness.table([f"segment, {splits} splits", "Fit, s", "3-NN error", "Ratio"], rows, 3)


def growth(folder):
    X, y = workloads.switching(30_000, switch=30_000)
    real, labels = datasets.load(folder, "streams/electricity", 30_000)
    order, rows = np.random.default_rng(0).permutation(30_000), []
    sets = {"Synthetic": (X, np.array(y)), "electricity": (real[order], np.array(labels)[order])}
    for name, (X, y) in sets.items():
        small, large = batch.DRIFT(), batch.DRIFT()
        short = np.median([harness.seconds(small.fit, X[:3000], y[:3000]) for _ in range(5)])
        long = harness.seconds(large.fit, X, y)
        rows.append([name, short, long, long / short, f"{small.n_iter_}, {large.n_iter_}"])
    harness.table(["batch.DRIFT", "3,000 rows, s", "30,000, s", "Ratio", "Iterations"], rows)


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, splits=5)
    warnings.simplefilter("ignore")
    itml()
    drift(options.data, options.splits)
    growth(options.data)
