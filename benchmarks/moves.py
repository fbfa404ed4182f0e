"""What it costs that DRIFT moves items: in a triplet by id, and in a search."""

import harness
import numpy as np

import streamml as sm


def filled(learner, X):
    index = sm.Index(learner)
    index.add_many(range(len(X)), X)
    return index


def teaching(learner_class, X, triplets):
    def run():
        for triplet in triplets:
            index.learn_triplet(*triplet)

    index = filled(learner_class(), X)
    return run


def answers(X, count, rng):
    """Return triplets of ids, judged by a hidden position that the features only hint at."""
    hidden = X[:, :8] + X.std() * rng.normal(size=(len(X), 8))
    triplets = np.array([rng.choice(len(X), 3, replace=False) for _ in range(count)])
    anchors, first, second = hidden[triplets.T]
    is_swapped = ((anchors - first) ** 2).sum(axis=1) > ((anchors - second) ** 2).sum(axis=1)
    triplets[is_swapped] = triplets[is_swapped][:, [0, 2, 1]]
    return triplets.tolist()


def searching(index, queries):
    index.refresh()
    return lambda: [index.search(query) for query in queries]


if __name__ == "__main__":
    repeats = harness.arguments(__doc__, repeats=5).repeats
    rng = np.random.default_rng(0)
    rows = []
    for width in 20, 384:
        X = rng.normal(size=(1000, width))
        triplets = answers(X, 1000, rng)
        calls = (teaching(each, X, triplets) for each in (sm.OnlineDRIFT, sm.OnlineITML))
        name = f"A triplet by id, {width} features: DRIFT / ITML"
        rows.append([name, harness.ratio(*calls, repeats)])

    X = rng.standard_normal((100_000, 384), np.float32)
    moved, still = filled(sm.OnlineDRIFT(), X), filled(sm.OnlineDRIFT(), X)
    for triplet in rng.permutation(len(X))[:10_002].reshape(-1, 3).tolist():
        moved.learn_triplet(*triplet)
    queries = rng.standard_normal((30, 384), np.float32)
    ratio = harness.ratio(searching(moved, queries), searching(still, queries), repeats)
    rows.append(["A search of 100,000 × 384: a tenth moved / none", ratio])
    harness.table(["Time", "Ratio"], rows, digits=2)
