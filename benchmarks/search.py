"""An index's time beside FAISS's flat index, before and after feedback, and its memory."""

import functools
import time
import tracemalloc

import faiss
import harness
import numpy as np

import streamml as sm


def items(folder, kind, count, width, rng):
    """Return Gaussian rows, or copies of real embeddings with noise, cut to their leading axes."""
    noise = rng.standard_normal((count, width), np.float32)
    if kind == "Gaussian":
        return noise
    real = np.load(folder / "feedback" / "banking77.npz")["X"].astype(np.float32)
    if width < real.shape[1]:
        real -= real.mean(axis=0)
        real = real @ np.linalg.svd(real, full_matrices=False)[2][:width].T
    X = real[rng.integers(len(real), size=count)] + 0.3 * real.std() * noise
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def memory(X):
    """Return an index's memory, as a multiple of the items' size."""
    tracemalloc.start()
    (index := sm.Index()).add_many(range(len(X)), X)
    index.search(X[0])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held / X.nbytes


def times(X, rng, clicks=200):
    """Return a search's milliseconds, and ratios to FAISS: plain, after clicks, and after pages."""
    index, flat, after = sm.Index(), faiss.IndexFlatL2(X.shape[1]), []
    index.add_many(range(len(X)), X), flat.add(X), index.refresh()
    noise = 0.3 * X.std() * rng.standard_normal((clicks + 31, X.shape[1]), np.float32)
    first, *queries = X[: len(noise)] + noise
    ours, theirs = (
        functools.partial(*call, 10) for call in ((index.search, first), (flat.search, first[None]))
    )
    plain, unit = (
        harness.ratio(ours, theirs, 21),
        np.median([harness.seconds(theirs) for _ in range(9)]),
    )
    query, shown = first, ours()
    for i, following in enumerate(queries):
        clicked = shown[rng.integers(1, 10)]
        if i < clicks:
            index.learn_triplet(query, clicked, shown[0])
        else:
            index.learn_clicks(query, shown, [clicked])
        query, began = following, time.perf_counter()
        shown = index.search(query)
        after.append((time.perf_counter() - began) / unit)
    return (
        1e3 * plain * unit,
        plain,
        np.median(after[:clicks]),
        max(after[:clicks]),
        np.median(after[clicks:]),
    )


def reranked(folder):
    """Return P@10 on Banking77 from FAISS, from its top 100 reranked, and from an `Index`."""
    data = np.load(folder / "feedback" / "banking77.npz")
    (X, y), index = (data["X"].astype(np.float32), data["y"]), sm.Index()
    (flat := faiss.IndexFlatL2(X.shape[1])).add(X[:3000]), index.add_many(range(3000), X[:3000])
    for query, shown in enumerate(flat.search(X[3000:6000], 10)[1], 3000):
        index.learn_clicks(X[query], shown, shown[y[shown] == y[query]])
    wide = flat.search(X[6000:], 100)[1]
    ranked = [
        hits[index.learner.rerank(q, X[hits])] for q, hits in zip(X[6000:], wide, strict=True)
    ]
    exact = [[hit.id for hit in hits] for hits in index.search_many(X[6000:])]
    return [
        100 * np.mean(y[np.array(each)[:, :10]] == y[6000:, None]) for each in (wide, ranked, exact)
    ]


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, kinds=["Embeddings", "Gaussian"])
    rng, rows = np.random.default_rng(0), []
    times(items(options.data, "Gaussian", 3000, 8, rng), rng, 3)  # loads the code
    for count, width in (100_000, 384), (1_000_000, 32):
        for kind in options.kinds:
            X = items(options.data, kind, count, width, rng)
            rows.append([f"{count:,} × {width}, {kind}", *times(X, rng), memory(X)])
    header = ["Items", "Search, ms", "/ FAISS", "After a click, median", "Slowest", "After a page"]
    harness.table([*header, "Memory / items"], rows, digits=2)
    header = ["Banking77", "FAISS", "Its top 100, reranked", "`Index`"]
    harness.table(header, [["Precision at 10", *reranked(options.data)]])
