"""The cost of each kind of row and of call, as a ratio to a plainer one in the same run."""

import functools
import warnings
from concurrent.futures import ThreadPoolExecutor

import harness
import numpy as np
import workloads
from sklearn.neighbors import KNeighborsClassifier

import streamml as sm


def stream(rows, y):
    return lambda: harness.predictions(sm.KNNClassifier(), rows, y)


def kinds_of_row():
    """Yield dicts of each kind, beside dicts of floats that make as many columns."""
    (X, y), rng = workloads.switching(), np.random.default_rng(0)
    floats = workloads.as_dicts(X)
    spellings = {
        "Numbers as text": str,
        "`np.float32`": np.float32,
        "A tenth of the values `None`": lambda value: None if rng.random() < 0.1 else value,
    }
    for name, spell in spellings.items():
        rows = [{key: spell(value) for key, value in x.items()} for x in floats]
        yield f"{name} / floats", stream(rows, y), stream(floats, y)
    rows = [{key: value for key, value in x.items() if rng.random() > 0.1} for x in floats]
    yield "A tenth of the keys left out / floats", stream(rows, y), stream(floats, y)
    rows = [x | {"id": f"u{i}"} for i, x in enumerate(floats)]
    yield "An id that never repeats beside them / floats", stream(rows, y), stream(floats, y)
    codes = np.array(list("abcd"))[(X.argsort(axis=0).argsort(axis=0) * 4 // len(X))]
    rows = [dict(zip(floats[0], x, strict=True)) for x in codes.tolist()]
    wide = workloads.as_dicts(np.tile(X, 4) + rng.normal(size=(len(X), 80)))
    yield "20 features of 4 categories / 80 floats", stream(rows, y), stream(wide, y)
    yield "20 features of 4 categories / 20 floats", stream(rows, y), stream(floats, y)


def kinds_of_call():
    X, y = workloads.switching(7000, switch=7000)
    model, rows, queries = sm.KNNClassifier(), workloads.as_dicts(X), X[5000:]
    model.learn_many(rows[:5000], y[:5000])
    yield (
        "`predict_proba_one` / `predict_one`",
        lambda: [model.predict_proba_one(x) for x in rows[5000:]],
        lambda: [model.predict_one(x) for x in rows[5000:]],
    )
    brute = KNeighborsClassifier(algorithm="brute", weights="distance").fit(X[:5000], y[:5000])
    for vote in True, False:
        knn, name = sm.KNNClassifier(adaptive_vote=vote), "" if vote else ", fixed vote"
        knn.learn_many(X[:5000], y[:5000])
        for own, peer in ("predict_many", "predict"), ("predict_proba_many", "predict_proba"):
            calls = (functools.partial(getattr(*m), queries) for m in ((knn, own), (brute, peer)))
            yield f"`{own}`{name} / scikit-learn's brute force", *calls
    (A, B), similar = np.random.default_rng(0).normal(size=(2, 50_000, 20)), np.arange(50_000) % 2

    def match():
        (matcher := sm.PairClassifier()).learn_pairs(A, B, similar)
        matcher.predict_pairs(A, B)

    yield (
        "`PairClassifier`: `learn_pairs` and `predict_pairs` / its learner's `learn_pairs`",
        match,
        lambda: sm.OnlineITML().learn_pairs(A, B, similar),
    )
    X, y = workloads.switching(20_000, switch=20_000)

    def batches(_=None):
        knn = sm.KNNClassifier()
        for start in range(0, len(X), 1000):
            knn.predict_many(X[start : start + 1000])
            knn.learn_many(X[start : start + 1000], y[start : start + 1000])

    def threads():
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(batches, range(2)))

    yield (
        "Two models' mini-batches in turn / in two threads",
        lambda: (batches(), batches()),
        threads,
    )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "feature 'id'")
    repeats = harness.arguments(__doc__, repeats=7).repeats
    cases = (case for group in (kinds_of_row, kinds_of_call) for case in group())
    rows = [[name, harness.ratio(own, plain, repeats)] for name, own, plain in cases]
    harness.table(["Time", "Ratio"], rows, digits=2)
