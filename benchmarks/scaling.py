"""Time and memory against the number of features and the window."""

import tracemalloc

import harness
import workloads

import streamml as sm


def cell(d, size):
    """Return the microseconds of a sample and of a bare read of the window, and the megabytes."""
    X, y = workloads.switching(n=size + 3000, d=max(d, 8), switch=size + 3000)
    X = X[:, :d].copy()
    tracemalloc.start()
    model = sm.KNNClassifier(window_size=size)
    model.learn_many(X[:1], y[:1])
    names = model.learner.features
    for i in range(1, size + 1000, 1000):
        model.learn_many(X[i : i + 1000], y[i : i + 1000])
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    rows = [dict(zip(names, row, strict=True)) for row in X[size + 1001 :].tolist()]
    each = harness.seconds(harness.predictions, model, rows, y[size + 1001 :]) / len(rows)
    window, repeats = X[:size].ravel(), 10 + 10**8 // (size * d * 10)
    read = harness.seconds(lambda: [window @ window for _ in range(repeats)]) / repeats
    return [1e6 * each, 1e6 * read, megabytes]


if __name__ == "__main__":
    options = harness.arguments(__doc__, widths=[5, 20, 200], windows=[100, 1000, 10_000, 100_000])
    X, y = workloads.switching(n=2000)
    harness.predictions(sm.KNNClassifier(), workloads.as_dicts(X), y)  # loads the code
    cells = [[d, f"{size:,}", *cell(d, size)] for d in options.widths for size in options.windows]
    harness.table(["Features", "Window", "Predict + learn, µs", "Bare read, µs", "MB"], cells)
