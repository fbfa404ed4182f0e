"""Loading the public data sets. Run this file to fetch those that are on OpenML."""

import csv
import functools
import gzip
from pathlib import Path

import harness
import numpy as np

STREAMS = [
    *["electricity", "weather", "outdoor", "rialto", "insects", "keystroke", "gas"],
    *["covertype", "letter", "vehicle", "vowel", "spambase", "segments"],
]

# fmt: off
OPENML = {
    "table1/australian": 40981, "table1/auto-mpg": 196, "table1/balance-scale": 11,
    "table1/credit-a": 29, "table1/german": 31, "table1/haberman": 43, "table1/hayes-roth": 329,
    "table1/heart": 49, "table1/heart-statlog": 53, "table1/house-votes": 56,
    "table1/liver-disorders": 8, "table1/promoters": 164, "table1/segment": 36, "table1/sick": 38,
    "table1/sonar": 40, "streams/electricity": 151, "streams/gas": 1476, "streams/covertype": 1596,
    "streams/letter": 6, "streams/vehicle": 54, "streams/vowel": 307, "streams/spambase": 44,
    "streams/segments": 36,
}
# fmt: on
_LABELS = {"table1/auto-mpg": "origin", "table1/liver-disorders": "selector"}
_DROPPED = {
    "streams/vowel": ["Train_or_Test", "Speaker_Number", "Sex"],
    "table1/promoters": ["instance"],
    "table1/sick": ["TBG", "TBG_measured"],
}
_SHUFFLED = [f"streams/{name}" for name in ("letter", "vehicle", "vowel", "spambase", "segments")]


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


def encode(frame, label, name):
    """Impute by mean or mode, give each category a column (two share one), and put `label` last."""
    import pandas as pd

    columns = []
    for _, values in frame.drop(columns=[label, *_DROPPED.get(name, [])], errors="ignore").items():
        if pd.api.types.is_numeric_dtype(values):
            columns.append(values.fillna(values.mean()))
        else:
            values = values.fillna(values.mode()[0]).astype(str)
            binary = values.nunique() == 2
            columns.append(pd.get_dummies(values, values.name, drop_first=binary, dtype=int))
    encoded = pd.concat([*columns, frame[label].rename("label")], axis=1)
    if name in _SHUFFLED:
        return encoded.iloc[np.random.default_rng(0).permutation(len(encoded))]
    return encoded


def fetch(folder, name):
    """Download one set from OpenML and write it to the folder."""
    from sklearn.datasets import fetch_openml

    target = _LABELS.get(name, "default-target")
    bunch = fetch_openml(data_id=OPENML[name], target_column=target, as_frame=True)
    path = Path(folder) / f"{name}.csv.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    encode(bunch.frame, bunch.target_names[0], name).to_csv(path, index=False)


if __name__ == "__main__":
    folder = harness.arguments(__doc__, data=True).data
    for name in OPENML:
        if not (folder / f"{name}.csv.gz").exists():
            try:
                fetch(folder, name)
                print(f"{name}: fetched")
            except (OSError, ValueError, KeyError) as error:
                print(f"{name}: not fetched ({error})")
