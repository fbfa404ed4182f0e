"""Matching, retrieval, regression and mixed types, each beside a plain baseline."""

import datasets
import harness
import numpy as np
import peers
import workloads
from river import compose, linear_model, neighbors, preprocessing
from sklearn.metrics import f1_score

import streamml as sm

LEARNERS = [sm.OnlineITML, sm.OnlineDRIFT]


def calibration_error(probabilities, truth):
    """The expected calibration error, over ten bins of equal width."""
    bins = np.minimum(probabilities * 10, 9).astype(int)
    return np.abs(np.bincount(bins, probabilities - truth)).sum() / len(truth)


def matching():
    A, B, same = workloads.matches()
    A, B, found = workloads.as_dicts(A), workloads.as_dicts(B), []
    models = [sm.PairClassifier(learner()) for learner in LEARNERS]
    plain = preprocessing.StandardScaler() | linear_model.LogisticRegression()
    for a, b, match in zip(A, B, same, strict=True):
        gaps = {name: abs(a[name] - b[name]) for name in a}
        ours = [model.predict_proba_pair(a, b)[True] for model in models]
        found.append([*ours, plain.predict_proba_one(gaps)[True]])
        plain.learn_one(gaps, match)
        for model in models:
            model.learn_pair(a, b, match)
    columns, truth = np.array(found)[1000:].T, np.array(same)[1000:]
    yield ["matches: F1", *(f1_score(truth, p > 0.5) for p in columns)]
    yield ["matches: calibration error", *(calibration_error(p, truth) for p in columns)]


def retrieval():
    items, triplets, queries, truth = workloads.clicks()

    def recall(learner, feedback):
        index = sm.Index(learner)
        index.add_many(range(len(items)), items)
        for triplet in feedback:
            index.learn_triplet(*triplet)
        results = zip(index.search_many(queries), truth, strict=True)
        return np.mean([hit.id in wanted for hits, wanted in results for hit in hits])

    plain = recall(sm.OnlineITML(standardize=False), [])
    return ["clicks: recall@10", *(recall(learner(), triplets) for learner in LEARNERS), plain]


def regression(name, X, y):
    models = [sm.KNNRegressor(learner()) for learner in LEARNERS]
    models.append(peers.river_knn(kind=neighbors.KNNRegressor))
    made = np.array([harness.predictions(model, workloads.as_dicts(X), y) for model in models])
    return [f"{name}: MAE", *np.abs(made - y)[:, 1000:].mean(axis=1)]


def mixed_types():
    words = compose.SelectType(str) | preprocessing.OneHotEncoder()
    numbers = compose.SelectType(float, bool) | preprocessing.StandardScaler()
    models = [sm.KNNClassifier(learner()) for learner in LEARNERS]
    models.append(
        words + numbers | neighbors.KNNClassifier(engine=neighbors.LazySearch(peers.MEMORY))
    )
    return ["mixed: accuracy", *(harness.hits(m, *workloads.mixed()).mean() / 100 for m in models)]


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True)
    rows = [*matching(), retrieval(), regression("regression", *workloads.regression())]
    if datasets.present(options.data, "regression", ["bike"]):
        X, y = datasets.load(options.data, "regression/bike")
        rows.append(regression("bike", X, list(map(float, y))))
    harness.table(["Workload", "OnlineITML", "OnlineDRIFT", "Plain"], [*rows, mixed_types()], 3)
