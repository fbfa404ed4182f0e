"""An index's time beside FAISS's flat index, before and after feedback, and its memory."""

import functools
import tempfile
import tracemalloc
from pathlib import Path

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


def sizes(X):
    """Return an index's memory, and what saving it adds, as multiples of the items' size."""
    tracemalloc.start()
    (index := sm.Index()).add_many(range(len(X)), X)
    index.search(X[0])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    with tempfile.TemporaryDirectory() as folder:
        sm.save(index, Path(folder) / "index.sml")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return held / X.nbytes, (peak - held) / X.nbytes


def times(X, rng):
    index, flat = sm.Index(), faiss.IndexFlatL2(X.shape[1])
    index.add_many(range(len(X)), X), flat.add(X)
    query = X[0] + 0.3 * X.std() * rng.standard_normal(X.shape[1], np.float32)
    search, after = functools.partial(index.search, query), []
    to_faiss = harness.ratio(search, lambda: flat.search(query[None], 10), 31)
    plain = np.median([harness.seconds(search) for _ in range(9)])
    for _ in range(5):
        index.learn_triplets(*rng.integers(len(X), size=(3, 100)))
        after.append(harness.seconds(search) / plain)
    return 1e3 * plain, to_faiss, after[0], max(after)


if __name__ == "__main__":
    folder, rng, rows = harness.arguments(__doc__, data=True).data, np.random.default_rng(0), []
    for count, width in (100_000, 384), (1_000_000, 32):
        for kind in "Embeddings", "Gaussian":
            X = items(folder, kind, count, width, rng)
            rows.append([f"{count:,} × {width}, {kind}", *times(X, rng), *sizes(X)])
    header = [
        "Items",
        "Search, ms",
        "/ FAISS",
        "After 100 triplets / plain",
        "Worst of five rounds",
    ]
    harness.table([*header, "Memory / items", "Saving adds"], rows, digits=2)
