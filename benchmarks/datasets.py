"""Loading the public data sets."""

import csv
import functools
import gzip
from pathlib import Path

import numpy as np
import river.datasets

STREAMS = [
    *["electricity", "weather", "outdoor", "rialto", "insects", "keystroke", "gas"],
    *["covertype", "letter", "vehicle", "vowel", "spambase", "segments"],
]
JUDGED = ["materials", "zappos", "food73", "things"]
# What a script reads if it is given no folder.
BUNDLED = {
    "ImageSegments": river.datasets.ImageSegments,
    "Phishing": river.datasets.Phishing,
    "Bananas": river.datasets.Bananas,
}


def file(folder, name):
    """Return the path of a data file, or end with a message that says how to get it."""
    path = Path(folder) / name
    if not path.exists():
        raise SystemExit(f"{path} is missing; see docs/data.md")
    return path


def bundled(name, rows):
    """Return the first rows of one of River's sets: as dicts, and their labels."""
    samples = list(BUNDLED[Path(name).name]().take(rows))
    return [x for x, _ in samples], [y for _, y in samples]


@functools.cache
def load(folder, name, rows=10_000):
    """Return the first rows of FOLDER/NAME.csv.gz: the features, and the labels as text."""
    if Path(name).name in BUNDLED:
        dicts, labels = bundled(name, rows)
        return np.array([list(x.values()) for x in dicts], float), list(map(str, labels))
    with gzip.open(file(folder, f"{name}.csv.gz"), "rt", newline="") as text:
        lines = list(csv.reader(text))[1 : rows + 1]
    return np.array([line[:-1] for line in lines], float), [line[-1] for line in lines]


def present(folder, group, names):
    """Return the names that have a file, and say which do not. Without a folder, River's sets."""
    if folder is None:
        return list(BUNDLED)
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


@functools.cache
def raw(folder, name, rows=10_000):
    """Return them as dicts, with text for categories and None for gaps, and the targets."""
    import pandas as pd

    if Path(name).name in BUNDLED:
        return bundled(name, rows)
    frame = pd.read_csv(file(folder, f"{name}.csv.gz"), nrows=rows)
    y = frame.pop("label").tolist()
    return frame.astype(object).where(frame.notna(), None).to_dict("records"), y


def random_constraints(y, kind, flipped, count, rng):
    """Draw constraints from class labels, and get a share of them wrong."""
    order, sizes = np.argsort(y, kind="stable"), np.bincount(y)
    anchors = rng.integers(len(y), size=count)
    start, size = (np.cumsum(sizes) - sizes)[y[anchors]], sizes[y[anchors]]
    near = order[start + rng.integers(size)]
    far = order[(start + size + rng.integers(len(y) - size)) % len(y)]
    similar, wrong = rng.random(count) < 0.5, rng.random(count) < flipped
    if kind == "pairs":
        return np.c_[anchors, np.where(similar, near, far), similar ^ wrong]
    return np.c_[anchors, np.where(wrong, far, near), np.where(wrong, near, far)]


def triplets(folder, name):
    """Return items, and the shuffled triplets of their numbers to learn from, and those to test.

    People judged those of a file. Those of a bundled set are drawn from its classes.
    """
    rng = np.random.default_rng(0)
    if name in BUNDLED:
        X, y, _ = halves(*load(None, name), rng)
        drawn = random_constraints(y, "triplets", 0.0, 25_000, rng)
        return X, drawn[:20_000], drawn[20_000:]
    data = np.load(file(folder, f"feedback/{name}.npz"))
    return data["X"].astype(float), rng.permutation(data["train"]).astype(int), data["test"]


def teach(model, X, kind, constraints):
    first, second, third = constraints.T
    if kind == "pairs":
        model.learn_pairs(X[first], X[second], third == 1)
    else:
        model.learn_triplets(X[first], X[second], X[third])
