"""Matching raw records, with all the labels and with 200."""

import harness
import numpy as np
import pandas as pd
from river import linear_model, preprocessing
from sklearn.metrics import f1_score

import streamml as sm
from streamml.learners.base import engine_of
from streamml.matching.records import RecordReader

NAMES = ["fodors-zagats", "dblp-acm", "amazon-google", "abt-buy"]


def load(folder, name):
    """Return the training pairs and the others, each as arrays of A, B and the verdicts."""
    frame = pd.read_csv(folder / "records" / f"{name}.csv.gz", dtype=str, keep_default_na=False)
    sides = (frame.filter(regex=f"^{side}_").rename(columns=lambda c: c[2:]) for side in "ab")
    pairs = [*(np.array(side.to_dict("records")) for side in sides), frame["match"] == "1"]
    is_train = frame["split"] == "train"
    return ([np.asarray(part[which]) for part in pairs] for which in (is_train, ~is_train))


def taught(train, picks, model=None):
    model = model or sm.PairClassifier()
    model.learn_pairs(list(train[0][picks]), list(train[1][picks]), train[2][picks])
    return model


def asking(train, seed):
    """Learn from 20 random pairs, and then nine times from the 20 most uncertain of 2,000."""
    left = np.random.default_rng(seed).permutation(len(train[2]))[:2020]
    model, left = taught(train, left[:20]), left[20:]
    for _ in range(9):
        picks = model.most_uncertain(list(train[0][left]), list(train[1][left]), 20)
        model, left = taught(train, left[picks], model), np.delete(left, picks)
    return model


def f1(model, test):
    return 100 * f1_score(test[2], model.predict_pairs(list(test[0]), list(test[1])))


def logistic(train, test):
    """Return the F1 of River's logistic regression on the same comparisons."""
    model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    reader = RecordReader(engine_of(sm.OnlineITML()).bound(), will_learn=True)
    for a, b, match in zip(*train, strict=True):
        model.learn_one(reader.read(a, b)[1], bool(match))
    made = [model.predict_one(reader.read(a, b)[1]) for a, b in zip(*test[:2], strict=True)]
    return 100 * f1_score(test[2], made)


def microseconds(folder, name):
    """Time `predict_pairs`, and recordlinkage's Jaro-Winkler on each field, for each pair."""
    import recordlinkage

    train, test = load(folder, name)
    model, comparer = taught(train, slice(500)), recordlinkage.Compare()
    A, B = (pd.DataFrame(list(side)) for side in test[:2])
    for field in A:
        comparer.string(field, field, method="jarowinkler")
    pairs = pd.MultiIndex.from_arrays([A.index, B.index])
    model.predict_pairs(A[:5], B[:5]), comparer.compute(pairs[:5], A, B)
    calls = (model.predict_pairs, A, B), (comparer.compute, pairs, A, B)
    return [1e6 * harness.seconds(*call) / len(A) for call in calls]


def scores(folder, name):
    train, test = load(folder, name)
    drawn = (np.random.default_rng(seed).permutation(len(train[2]))[:200] for seed in range(5))
    frozen = sm.PairClassifier(sm.OnlineITML(learning_rate=1e-12))
    return [
        f1(taught(train, slice(None)), test),
        f1(taught(train, slice(None), frozen), test),
        logistic(train, test),
        np.mean([f1(taught(train, picks), test) for picks in drawn]),
        np.mean([f1(asking(train, seed), test) for seed in range(5)]),
    ]


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, jobs=2)
    found = harness.spread(scores, [(options.data, name) for name in NAMES], options.jobs)
    header = ["F1", "All labels", "The same, frozen learner", "River's logistic regression"]
    rows = [[name, *row] for name, row in zip(NAMES, found, strict=True)]
    harness.table([*header, "200 random labels", "200 by `most_uncertain`"], rows)

    rows = [[name, *microseconds(options.data, name)] for name in NAMES]
    harness.table(["µs a pair", "`predict_pairs`", "recordlinkage"], rows, digits=0)
