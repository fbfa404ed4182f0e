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


def large_index(count, rounds=60):
    rng = np.random.default_rng(0)
    items, queries, index = rng.normal(size=(count, 32)), rng.normal(size=(rounds, 32)), sm.Index()
    index.add_many(range(count), items)
    lengths, times = (items**2).sum(axis=1), []

    def brute_force(query):
        distances = lengths - 2 * (items @ query)
        nearest = np.argpartition(distances, 10)[:10]
        return nearest[np.argsort(distances[nearest])]

    shown = index.search(queries[0])
    for query in queries:
        feedback = harness.seconds(index.learn_triplet, query, shown[-1].id, shown[0].id)
        search = harness.seconds(lambda: shown.__setitem__(slice(None), index.search(query)))  # noqa: B023
        times.append([feedback, search, harness.seconds(brute_force, query)])
    feedback, search, plain = 1e3 * np.mean(times[5:], axis=0)
    row = [f"{count:,}", feedback, search, plain, (feedback + search) / plain]
    harness.table(["Items", "Feedback, ms", "Search, ms", "NumPy, ms", "Ratio"], [row], digits=2)


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, items=1_000_000)
    rows = [*matching(), retrieval(), regression("regression", *workloads.regression())]
    if datasets.present(options.data, "regression", ["bike"]):
        X, y = datasets.load(options.data, "regression/bike")
        rows.append(regression("bike", X, list(map(float, y))))
    harness.table(["Workload", "OnlineITML", "OnlineDRIFT", "Plain"], [*rows, mixed_types()], 3)
    large_index(options.items)
