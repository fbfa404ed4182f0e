"""The figures that ablations are judged on. Each suite is quick, and spans many data sets.

A suite takes the data folder, a function that makes a learner, and the package.
"""

import functools
from pathlib import Path

import datasets
import harness
import numpy as np
import pandas as pd
import workloads
from sklearn.metrics import f1_score, roc_auc_score

STREAMS = [*datasets.STREAMS, "adult", "gmsc", "chess", "ozone", "led", "sea", "agrawal"]
STREAMS += ["hyperplane", "rbf", "randomtree"]
IN_TIME = ["electricity", "weather", "outdoor", "rialto", "insects", "keystroke"]
NUMERIC = [f"streams/{name}" for name in datasets.STREAMS if name != "gas"]
NUMERIC += [f"tables/{name}" for name in ("ailerons", "ctg", "enhancer", "eye_movements")]
NUMERIC += [f"tables/{name}" for name in ("house_16h", "krkopt", "page_blocks", "pol")]
RARE = {"letter": (0, 0.005), "weather": (1, 0.02), "spambase": (1, 0.02), "insects": (0, 0.01)}


def group(folder, name):
    """Return the raw rows and the targets of each set in a group, by the set's name."""
    stems = (path.name.partition(".")[0] for path in sorted(Path(folder, name).glob("*.csv.gz")))
    return {stem: datasets.raw(folder, f"{name}/{stem}") for stem in stems}


def classify(model, rows, y, taught=None, delay=0, skip=0):
    """Return the accuracy in percent and the log loss, predicting each row before it is learned."""
    hits, truths = [], []
    for i, x in enumerate(rows):
        hits.append(model.predict_one(x) == y[i])
        truths.append(model.predict_proba_one(x).get(y[i], 0))
        if i >= delay:
            model.learn_one(rows[i - delay], (taught or y)[i - delay])
    return 100 * np.mean(hits[skip:]), -np.log(np.maximum(truths[skip:], 1e-3)).mean()


def three_neighbours(E, y, half):
    squares = (E[:half] ** 2).sum(axis=1).astype("f") - 2 * (E[half:] @ E[:half].T).astype("f")
    votes = []
    for _ in range(3):
        votes.append(y[nearest := squares.argmin(axis=1)])
        squares[np.arange(len(squares)), nearest] = np.inf
    return 100 * np.mean(np.where(votes[1] == votes[2], votes[1], votes[0]) == y[half:])


@functools.cache
def taught_halves(folder, name, seed):
    rng = np.random.default_rng(seed)
    X, y, half = datasets.halves(*datasets.load(folder, name), rng)
    kinds = [(kind, wrong) for kind in ("pairs", "triplets") for wrong in (0, 0.2)]
    given = {case: datasets.random_constraints(y[:half], *case, 5000, rng) for case in kinds}
    return X, y, half, given, three_neighbours((X - X.mean(axis=0)) / X[:half].std(axis=0), y, half)


def feedback(folder, make, sm):
    """Points of 3-NN accuracy over z-scores, from 5,000 constraints on each of 20 sets."""
    gains = {}
    for name, seed in ((name, seed) for name in NUMERIC for seed in range(2)):
        X, y, half, given, plain = taught_halves(folder, name, seed)
        for (kind, wrong), constraints in given.items():
            datasets.teach(learner := make(), X, kind, constraints)
            gain = three_neighbours(learner.transform_many(X), y, half) - plain
            gains.setdefault(f"{kind}, wrong" if wrong else kind, []).append(gain)
    return {name: np.mean(each) for name, each in gains.items()}


def clicks(folder, make, sm):
    """Points of precision at 10 on Banking77, from 3,000 pages of a model's own top ten.

    Position k is looked at with probability 1/sqrt(k). A careless user clicks 80% of the relevant
    results that they look at, and 20% of the others.
    """
    data, found = np.load(Path(folder, "feedback/banking77.npz")), {}
    X, y = data["X"].astype(float), data["y"]
    for user, care in ("clicks", 1.0), ("careless clicks", 0.8):
        index, rng = sm.Index(make()), np.random.default_rng(0)
        index.add_many(range(3000), X[:3000])

        def top(rows, index=index):
            return np.array([[hit.id for hit in hits] for hits in index.search_many(X[rows])])

        before = np.mean(y[top(slice(6000, None))] == y[6000:, None])
        for asked in rng.integers(3000, 6000, (3, 1000)):
            for query, shown in zip(asked, top(asked), strict=True):
                liked = np.where(y[shown] == y[query], care, 1 - care) / np.arange(1, 11) ** 0.5
                index.learn_clicks(X[query], shown, shown[rng.random(10) < liked])
        found[user] = 100 * (np.mean(y[top(slice(6000, None))] == y[6000:, None]) - before)
    return found


def synthetic(folder, make, sm):
    """Recall at 10 from made-up clicks, and F1 on made-up pairs of which few match, in percent."""
    recalls, scores = [], []
    for seed in range(4):
        (items, triplets, queries, truth), index = workloads.clicks(seed=seed), sm.Index(make())
        index.add_many(range(len(items)), items)
        index.learn_triplets(*triplets.transpose(1, 0, 2))
        found = zip(index.search_many(queries), truth, strict=True)
        recalls += [hit.id in best for hits, best in found for hit in hits]
        (A, B, match), model = workloads.matches(6000, seed=seed), sm.PairClassifier(make())
        model.learn_pairs(A[:3000], B[:3000], match[:3000])
        scores.append(f1_score(match[3000:], model.predict_pairs(A[3000:], B[3000:])))
    return {"made-up clicks": 100 * np.mean(recalls), "made-up pairs": 100 * np.mean(scores)}


def classes(folder, make, sm):
    """Accuracy and log loss on 23 streams, and on 17 tables from row 500 on."""
    streams = [datasets.raw(folder, f"streams/{name}") for name in STREAMS]
    found = {}
    for name, sets, skip in (
        ("streams", streams, 0),
        ("tables", group(folder, "tables").values(), 500),
    ):
        scores = [classify(sm.KNNClassifier(make()), *each, skip=skip) for each in sets]
        found[name], found[f"{name}, 100 × loss"] = np.mean(scores, axis=0) * [1, 100]
    return found


def hardship(folder, make, sm):
    """Accuracy under noise and change, and the ROC AUC of a rare class in percent."""
    rng, found = np.random.default_rng(0), {}

    def note(name, score):
        found.setdefault(name, []).append(score)

    for rows, y in (datasets.raw(folder, f"streams/{name}") for name in IN_TIME):
        labels = sorted(set(y))
        taught = [labels[rng.integers(len(labels))] if rng.random() < 0.2 else v for v in y]
        note("late", classify(sm.KNNClassifier(make()), rows, y, delay=100)[0])
        note("wrong", classify(sm.KNNClassifier(make()), rows, y, taught)[0])
    for name, (code, share) in RARE.items():
        X, y = datasets.load(folder, f"streams/{name}", 25_000)
        is_rare = np.unique(y, return_inverse=True)[1] == code
        kept = ~is_rare | (rng.random(len(X)) < share * (~is_rare).sum() / is_rare.sum())
        model, scores = sm.KNNClassifier(make()), []
        for x, label in zip(X[kept], is_rare[kept].tolist(), strict=True):
            scores.append(model.predict_proba_one(x).get(True, 0))
            model.learn_one(x, label)
        note("rare", 100 * roc_auc_score(is_rare[kept][500:], scores[500:]))
    for name in "squares", "chessboard":
        X, y = datasets.load(folder, f"streams/{name}", 40_000)
        note(name, harness.hits(sm.KNNClassifier(make()), X, y).mean())
    for seed in range(5):
        X, y = workloads.changing(np.repeat([0, 1, 0], [1500, 3000, 500]), seed=seed)
        hits = harness.hits(sm.KNNClassifier(make()), X, y)
        note("new", hits[1500:2000].mean()), note("returning", hits[4500:].mean())
    X, y = datasets.load(folder, "streams/letter", 6000)
    for seed in range(3):
        model, burst = (
            sm.KNNClassifier(make()),
            np.random.default_rng(seed).integers(5500, size=(2, 30)),
        )
        model.learn_many(np.vstack([X[:5500], X[burst[0]]]), y[:5500] + [y[i] for i in burst[1]])
        note("after a burst", harness.hits(model, X[5500:], y[5500:]).mean())
    return {name: np.mean(scores) for name, scores in found.items()}


def regression(folder, make, sm):
    """100 × the mean logarithm of the absolute error, so that a difference is one in percent."""
    found = {}
    for name, skip in ("amounts", 500), ("regression", 100):
        errors = [
            np.abs(np.subtract(harness.predictions(sm.KNNRegressor(make()), rows, y), y))[skip:]
            for rows, y in group(folder, name).values()
        ]
        found[name] = 100 * np.mean([np.log(each.mean()) for each in errors])
    return found


def text(folder, make, sm):
    """F1 in percent on SMS spam, after two of River's steps for text."""
    from river.feature_extraction import TFIDF, BagOfWords

    (rows, y), found = datasets.raw(folder, "text/sms"), {}
    for step in TFIDF, BagOfWords:
        made = harness.predictions(step(on="text") | sm.KNNClassifier(make()), rows, y)
        found[step.__name__] = 100 * f1_score(y[500:], made[500:], pos_label="spam")
    return found


def records(folder, make, sm):
    """F1 in percent on held-out pairs of records, from all the labels and from 200."""
    found = {"records": [], "from 200": []}
    for path in sorted(Path(folder, "records").glob("*.csv.gz")):
        frame = pd.read_csv(path, dtype=str, keep_default_na=False)
        A, B = (frame.filter(regex=f"^{s}_").rename(columns=lambda c: c[2:]) for s in "ab")
        match, train = frame["match"] == "1", frame["split"] == "train"
        for name, count in ("records", None), ("from 200", 200):
            model = sm.PairClassifier(make())
            model.learn_pairs(A[train][:count], B[train][:count], match[train][:count])
            found[name].append(f1_score(match[~train], model.predict_pairs(A[~train], B[~train])))
    return {name: 100 * np.mean(scores) for name, scores in found.items()}


def novelty(folder, make, sm):
    """ROC AUC in percent on contaminated streams, where each row is scored and then learned."""
    scores = []
    for rows, y in group(folder, "outliers").values():
        model = sm.KNNAnomalyDetector(make())
        made = [(model.score_one(x), model.learn_one(x))[0] for x in rows]
        scores.append(roc_auc_score(y[300:], made[300:]))
    return {"outliers": 100 * np.mean(scores)}
