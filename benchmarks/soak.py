"""Long runs on hostile streams: the metric must stay valid, and time and memory flat."""

import time
import warnings

import harness
import numpy as np
import psutil

import streamml as sm

BLOCK = 100_000
SCALES = np.logspace(-8, 8, 5)
ROTATION = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 5)))[0]
# Each turns Gaussian differences into the stream's. Every pair gets a random verdict.
STREAMS = {
    "plain": lambda Z, rng: Z,
    "contradictory": lambda Z, rng: np.repeat(Z[::2], 2, axis=0),
    "10% zero": lambda Z, rng: Z * (rng.random((len(Z), 1)) > 0.1),
    "constant feature": lambda Z, rng: Z * [1, 1, 1, 1, 0],
    "collinear feature": lambda Z, rng: Z[:, [0, 1, 2, 3, 3]],
    "scales 1e-8 to 1e8": lambda Z, rng: Z * SCALES,
    "the same, rotated": lambda Z, rng: Z * SCALES @ ROTATION,
    "0.1% outliers": lambda Z, rng: Z * np.where(rng.random((len(Z), 1)) < 1e-3, 1e8, 1),
}


def flatness(marks):
    """Compare the last fifth of a run with its second: the ratio of times, and megabytes gained."""
    _, early, _, _, late = (np.median(part, axis=0) for part in np.array_split(marks, 5))
    return [late[0] / early[0], (late[1] - early[1]) / 1e6]


def pairs(make, name, updates):
    warnings.simplefilter("ignore")
    learner, rng, marks = make(), np.random.default_rng(0), []
    for _ in range(updates // BLOCK):
        Z, similar = STREAMS[name](rng.normal(size=(BLOCK, 5)), rng), rng.random(BLOCK) < 0.5
        if name == "contradictory":
            similar = np.arange(BLOCK) % 2 == 0
        block = Z / 2, -Z / 2, similar
        # The machine's speed wanders, so each block is timed against a new learner on a part of it.
        young = harness.seconds(make().learn_pairs, *(part[: BLOCK // 20] for part in block))
        took = harness.seconds(learner.learn_pairs, *block) / young
        marks.append([took, psutil.Process().memory_info().rss])
        values = np.linalg.svd(learner._engine._parts.metric.dense.factor)[1]
        assert np.isfinite(learner.matrix).all() and values[-1] > 0, name
    return [f"{make.__name__}: {name}", f"{values[-1]:.0e} to {values[0]:.0e}", *flatness(marks)]


def churn(t, rng):
    """A sample whose class, one category and one feature are all replaced as time passes."""
    era, z = t // 5000, rng.normal(size=8)
    x = {f"f{i}": z[i] * 10.0**i for i in range(6) if i < 2 or rng.random() < 0.95}
    x |= {f"passing {era}": z[6], "shop": f"shop {era + int(z[7] > 0)}"}
    return x, 2 * era + int(z[0] + z[1] > 0)


def knn(make, rows):
    warnings.simplefilter("ignore")
    model, rng, marks, worst, right = sm.KNNClassifier(make()), np.random.default_rng(0), [], 0, []
    for start in range(0, rows, 10_000):
        X, y = zip(*(churn(t, rng) for t in range(start, start + 10_000)), strict=True)
        began = time.perf_counter()
        right.append(harness.hits(model, X, y).mean())
        marks.append([time.perf_counter() - began, psutil.Process().memory_info().rss])
        model.predict_one(X[0])  # leaves the squared distances to the window in the query
        parts = model.learner._engine.bound()
        row = parts.memory.query.row
        stored = parts.memory.window.rows[: len(parts.memory.window)]
        embedded = parts.memory.query.distances[: len(stored)]
        fresh = parts.metric.dense.lengths(parts.encoder.scaler.offsets(row, stored))
        worst = max(worst, np.abs(np.sqrt(embedded) / fresh - 1).max())
    assert worst < 1e-6
    sizes = len(model.learner.features), len(model.classes)
    return [make.__name__, right[1], right[-1], *sizes, f"{worst:.0e}", *flatness(marks)]


if __name__ == "__main__":
    options = harness.arguments(__doc__, updates=10**7, rows=10**6, jobs=2)
    makers, flat = [sm.OnlineITML, sm.OnlineDRIFT], ["Time, late / early", "MB gained"]
    tasks = [(make, name, options.updates) for make in makers for name in STREAMS]
    header = [f"{options.updates:,} pairs", "Singular values of the factor", *flat]
    harness.table(header, harness.spread(pairs, tasks, options.jobs), digits=2)
    header = [f"{options.rows:,} kNN rows", "Accuracy early", "Late", "Columns", "Classes"]
    rows = harness.spread(knn, [(make, options.rows) for make in makers], options.jobs)
    harness.table([*header, "Embedding error", *flat], rows, digits=2)
