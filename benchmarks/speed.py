"""The time of predict + learn on dicts, and of `learn_pairs`."""

import gc
import time

import harness
import numpy as np
import peers
import workloads
from accuracy import OURS

import streamml as sm

SMALL = {
    f"{make.__name__}, `window_size=1000`": lambda d, y, make=make: sm.KNNClassifier(
        make(), window_size=1000
    )
    for make in (sm.OnlineITML, sm.OnlineDRIFT)
}
SMALL["OnlineITML, the same with a fixed vote"] = lambda d, y: sm.KNNClassifier(
    window_size=1000, adaptive_vote=False
)


def latencies(model, rows, y):
    """Return the microseconds of each sample after the first 1,000, which fill the window."""
    gc.collect()
    clock, stamps = time.perf_counter, []
    for x, label in zip(rows, y, strict=True):
        model.predict_one(x)
        model.learn_one(x, label)
        stamps.append(clock())
    return 1e6 * np.diff(stamps)[999:]


def dict_path(repeats):
    X, y = workloads.switching()
    rows, makers = (
        workloads.as_dicts(X),
        SMALL | OURS | {"River kNN": lambda d, y: peers.river_knn(1000)},
    )
    runs = {name: [] for name in makers}
    for _ in range(1 + repeats):  # the first round loads code, and is dropped
        for name, make in makers.items():
            runs[name].append(latencies(make(20, y), rows, y))
    means = {name: np.median(np.mean(found[1:], axis=1)) for name, found in runs.items()}
    table = [
        [name, means[name], means["River kNN"] / means[name]]
        + list(np.percentile(found[1:], [50, 99.9, 100]))
        for name, found in runs.items()
    ]
    header = ["Predict + learn", "Mean, µs", "× River", "p50", "p99.9", "Longest"]
    harness.table(header, table)


def numpy_pairs(A, B, similar, near, far, eta):
    """The plain solver's update, as one would write it with NumPy."""
    factor = np.eye(A.shape[1])
    for z, is_similar in zip(A - B, similar, strict=True):
        image = factor @ z
        distance, target = image @ image, near if is_similar else far
        if (distance > target) == is_similar:
            b = 1 - eta * target * distance
            r = np.hypot(b, 2 * np.sqrt(eta) * distance)
            rho = 2 / (b + r) if b >= 0 else (r - b) / (2 * eta * distance**2)
            factor += np.outer((np.sqrt(rho) - 1) / distance * image, image @ factor)
    return factor.T @ factor


def pairs(repeats):
    rng = np.random.default_rng(0)
    (A, B), similar = rng.normal(size=(2, 100_000, 20)), rng.random(100_000) < 0.5
    bounds = {"similar_within": 4.0, "dissimilar_beyond": 8.0}
    times = []
    for _ in range(1 + repeats):
        plain = sm.OnlineITML(solver="plain", standardize=False, learning_rate=1e-4, **bounds)
        times.append(
            [
                harness.seconds(numpy_pairs, A, B, similar, 16.0, 64.0, 1e-4),
                harness.seconds(plain.learn_pairs, A, B, similar),
                harness.seconds(sm.OnlineITML().learn_pairs, A, B, similar),
            ]
        )
    np.testing.assert_allclose(plain.matrix, numpy_pairs(A, B, similar, 16, 64, 1e-4), atol=1e-8)
    names = ["NumPy loop", "`learn_pairs`, the same update", "`learn_pairs`, defaults"]
    each = 1e6 * np.median(times[1:], axis=0) / len(A)
    rows = [[name, own, each[0] / own] for name, own in zip(names, each, strict=True)]
    harness.table(["100,000 pairs, d = 20", "µs a pair", "× NumPy"], rows, digits=2)


if __name__ == "__main__":
    repeats = harness.arguments(__doc__, repeats=7).repeats
    dict_path(repeats)
    pairs(repeats)
