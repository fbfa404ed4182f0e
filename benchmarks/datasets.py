"""Loading the public data sets."""

import csv
import functools
import gzip
from pathlib import Path

import numpy as np

STREAMS = [
    *["electricity", "weather", "outdoor", "rialto", "insects", "keystroke", "gas"],
    *["covertype", "letter", "vehicle", "vowel", "spambase", "segments"],
]


@functools.cache
def load(folder, name, rows=10_000):
    """Return the first rows of FOLDER/NAME.csv.gz: the features, and the labels as text."""
    path = Path(folder) / f"{name}.csv.gz"
    if not path.exists():
        raise SystemExit(f"{path} is missing; benchmarks/README.md says how to get it")
    with gzip.open(path, "rt", newline="") as file:
        lines = list(csv.reader(file))[1 : rows + 1]
    return np.array([line[:-1] for line in lines], float), [line[-1] for line in lines]


def present(folder, group, names):
    """Return the names that have a file, and say which do not."""
    found = [name for name in names if (Path(folder) / group / f"{name}.csv.gz").exists()]
    if found != list(names):
        print(f"Not in {folder}, so left out: {sorted(set(names) - set(found))}\n")
    return found


def split(X, labels, seed, share=0.7):
    """Split at random and z-score on the training part: X, y for training, then for testing."""
    y = np.unique(labels, return_inverse=True)[1]
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [int(share * len(y))])
    X = (X - X[train].mean(axis=0)) / np.where(np.ptp(X[train], axis=0), X[train].std(axis=0), 1)
    return X[train], y[train], X[test], y[test]


def halves(X, labels, rng):
    """Shuffle, and keep 2,000 rows and the columns that vary: X, class codes, and half the rows."""
    order = rng.permutation(len(labels))[:2000]
    X, y, half = (
        X[order],
        np.unique(np.array(labels)[order], return_inverse=True)[1],
        len(order) // 2,
    )
    return X[:, np.ptp(X[:half], axis=0) > 0], y, half
