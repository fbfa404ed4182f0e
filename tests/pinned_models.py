"""Models in every setting that changes what is stored, built through the public API alone.

`python tests/pinned_models.py FOLDER [NAME..]` saves them, with their answers. A format's files are
written once, by the commit that releases it, and never again.
"""

import datetime
import gzip
import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
from river import drift, neighbors, preprocessing

import streamml as sm

CHANGE = 1300  # the row at which the concept changes
SAVED_AT = 1450
ITML, DRIFT = sm.OnlineITML, sm.OnlineDRIFT
SMALL = {"buffer_size": 16, "refresh_every": 30}


def knn(learner, window_size=40, **options):
    return sm.KNNClassifier(learner, window_size=window_size, **options)


MODELS = {
    "itml": lambda: ITML(window_size=40, prior="inverse_covariance"),
    "itml-plain": lambda: ITML(window_size=40, solver="plain", learning_rate=0.01),
    "itml-random": lambda: ITML(window_size=40, mining="random", rank="diagonal"),
    "itml-distances": lambda: ITML(hindsight=True),
    "drift": lambda: DRIFT(window_size=40, seed=3, **SMALL),
    "drift-plain": lambda: DRIFT(window_size=40, solver="plain", **SMALL),
    "drift-random": lambda: DRIFT(window_size=40, mining="random", rank=2, **SMALL),
    "classifier-changed": lambda: knn(ITML(), 300),
    "classifier-grown": lambda: knn(ITML(drift_detector=drift.NoDrift()), 2300),
    "classifier-low-rank": lambda: knn(ITML(rank=2), n_neighbors=3, adaptive_vote=False),
    "classifier-diagonal": lambda: knn(DRIFT(rank="diagonal", **SMALL), weighted=False),
    "regressor": lambda: sm.KNNRegressor(ITML(drift_detector=drift.PageHinkley()), window_size=40),
    "regressor-median": lambda: sm.KNNRegressor(
        DRIFT(**SMALL), window_size=40, aggregation_method="median"
    ),
    "pairs": lambda: sm.PairClassifier(ITML(similar_within=0.5), threshold=0.4),
    "index": lambda: sm.Index(ITML(prior=np.diag([1.0, 4.0]))),
    "index-warm": lambda: sm.Index(DRIFT(prior=taught("itml-plain", 60), rank=2, **SMALL)),
    "engine": lambda: sm.LearnedSearch(window_size=40),
}
# Those that format 1 did not have.
MODELS_SINCE_2 = {
    "classifier-terms": lambda: knn(ITML(), 300),
    "regressor-vector": lambda: sm.KNNRegressor(
        DRIFT(noise={"size": 0.1}, output_prefix="z", **SMALL), window_size=40
    ),
    "detector": lambda: sm.KNNAnomalyDetector(window_size=40),
    "pairs-records": sm.PairClassifier,
    "index-terms": lambda: sm.Index(ITML(absent="zero")),
    "index-vector": lambda: sm.Index(DRIFT(rank="diagonal", **SMALL)),
    "itml-hindsight": lambda: ITML(window_size=40, hindsight=True),
    "drift-terms": lambda: DRIFT(window_size=40, absent="zero", **SMALL),
    "detector-terms": lambda: sm.KNNAnomalyDetector(n_neighbors=5, window_size=40),
    "regressor-terms": lambda: sm.KNNRegressor(window_size=200),
    "classifier-codes": lambda: knn(ITML(kinds={7: "category"}), 100),
    "classifier-noisy": sm.KNNClassifier,
    "regressor-noisy": sm.KNNRegressor,
}
MODELS_SINCE_3 = {
    "classifier-landmarks": lambda: knn(ITML(landmarks=8), 100),
    "classifier-waiting": lambda: knn(DRIFT(landmarks=8, **SMALL), 100),
    "regressor-times": lambda: sm.KNNRegressor(
        ITML(kinds={7: "number"}), window_size=100, delay=10
    ),
    "index-centred": lambda: sm.Index(center_queries=True),
}
MODELS_SINCE_4 = {
    "triplets": sm.TripletClassifier,
    "index-moved": lambda: sm.Index(sm.OnlineDRIFT(buffer_size=20, refresh_every=7)),
    "pairs-rate": lambda: sm.PairClassifier(false_positive_rate=0.05),
}
SAVED = MODELS | MODELS_SINCE_2 | MODELS_SINCE_3 | MODELS_SINCE_4
# What only a pickle can hold.
WRAPPED = {
    "pipeline": lambda: preprocessing.StatImputer() | knn(ITML()),
    "river-knn": lambda: neighbors.KNNClassifier(engine=sm.LearnedSearch(window_size=40)),
}
SOLVERS = {
    "batch-itml": lambda: sm.batch.ITML(max_iter=5, random_state=0),
    "batch-kernel": lambda: sm.batch.KernelITML(max_iter=5, random_state=0),
    "batch-drift": lambda: sm.batch.DRIFT(max_iter=2),
}


def row(i):
    late = {"late": i * 11 % 7 if i % 13 else None} if i > 150 else {}
    colour = "rgb"[i % 3] if i < 700 else "rgby"[i % 4]
    return {"size": i * 37 % 101 / 10, 7: i * 59 % 89, "colour": colour, **late}


def noise(i):
    return np.random.default_rng(i).normal(size=4).tolist()


def row_for(name, i):
    kinds = {
        "terms": {f"w{i * j % 211}": 1 for j in (1, 2, 3)},
        "vector": {"vector": [i % 3, i % 5, i % 7]},
        "codes": {"zip": f"{i % 4:03}" if i < 50 else "AB"[i % 2], f"tag{i % 3}": 1},
        "noisy": {f"n{j}": round(value, 2) for j, value in enumerate(noise(i)[1:])},
        "waiting": {"size": i % 10, 7: i % 3, "late": 1},  # too few distinct rows for landmarks
        "times": {"when": datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=5 * i)},
        "records": {"title": f"{'big' if row(i)['size'] > 3 + i % 5 else 'small'} box B-{i % 9}"},
    }
    return row(i) | kinds.get(name.rpartition("-")[2], {})


def target(name, i):
    size = row(i)["size"]
    if name.endswith("noisy"):
        value = np.sin(size) + noise(i)[1] * (row(i)["colour"] != "r") + noise(i)[0] / 2
        return float(value) if name.startswith("regressor") else int(np.digitize(value, [0, 1]))
    if name.startswith("regressor"):
        return size + row(i)[7] / 50 if i < CHANGE else -size
    return "ab"[(size > 5) == (i < CHANGE)]


def step(name, model, i):
    """Teach a model one row, in each way that suits it."""
    (x, other, third), y = (row_for(name, i + j) for j in (0, 1, 5)), target(name, i)
    if name == "itml-distances":
        return model.learn_pair(x, other, distance=30 * abs(x["size"] - other["size"]))
    if hasattr(model, "add"):
        model.add(f"item{i % 45}", x, payload={"i": i} if i % 2 else None)
        if i % 50 == 49:
            model.remove(f"item{(i - 7) % 45}")
        if name == "index-moved" and i > 2:
            ids = list(model)
            model.learn_triplet(*(ids[(i + j) % len(ids)] for j in (1, 2, 3)))
    elif hasattr(model, "append"):
        model.append((x, y))
    elif isinstance(model, sm.TripletClassifier):
        is_nearer = abs(other["size"] - x["size"]) < abs(third["size"] - x["size"])
        model.learn_one({"anchor": x, "a": other, "b": third}, is_nearer)
    elif hasattr(model, "learn_one") and not isinstance(model, sm.PairClassifier):
        model.learn_one(x, None if name.startswith("detector") and i % 4 == 0 else y)
    if name in SAVED and not name.startswith(("classifier", "regressor")):
        model.learn_pair(x, other, similar=y == target(name, i + 1))
        if i % 3 == 0 and not name.startswith("pairs"):
            near, far = sorted([other, third], key=lambda r: abs(r["size"] - x["size"]))
            model.learn_triplet(x, near, far, w=1 + i % 2)


def table():
    X = np.array([[row(i)["size"], row(i)[7], i % 5] for i in range(40)])
    return X, X[:, 0] > 5


def taught(name, rows=SAVED_AT):
    if name in SOLVERS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a few iterations do not converge
            return SOLVERS[name]().fit(*table())
    model = (SAVED | WRAPPED)[name]()
    for i in range(rows):
        step(name, model, i)
    return model


def numbers(values):
    return np.ravel(values).astype(float).tolist()


def error(name, model):
    """The error rate, or the mean absolute error, on rows that the model has not seen."""
    rows = range(10_000, 11_000)
    misses = model.predict_many([row_for(name, i) for i in rows]) - [target(name, i) for i in rows]
    return float(np.mean(np.abs(misses) if name.startswith("regressor") else misses != 0))


def query(name, at=803):
    return row_for(name, at) | {"size": 4.321}


def answers(model, name="", at=803):
    """What a user sees of a model: lists of numbers or text, by name."""
    x, has_terms = query(name, at), name.endswith(("terms", "landmarks"))
    if hasattr(model, "fit"):
        found = {"transform": numbers(model.transform(table()[0][:5]))}
        if hasattr(model, "covariance"):
            found["covariance"] = numbers(model.covariance(0))
        return found
    if not isinstance(learner := getattr(model, "learner", model), sm.Learner):
        return {"prediction": [model.predict_one(x)]}
    found = {
        "features": list(map(repr, learner.features)),
        "matrix": [learner.distance(x, row_for(name, 4))] if has_terms else numbers(learner.matrix),
        "transform": numbers(list(learner.transform_one(x).values())),
        "importances": numbers(list(learner.feature_importances().values())),
    }
    if has_terms:
        found["constraints"] = [learner.status().constraints]
    elif isinstance(learner, ITML):
        report = learner.regret(learner.matrix)
        found["regret"] = [report.rounds, report.loss, report.certificate, report.best_loss or 0]
    else:
        instances = learner.instances()
        found["constraints"] = [learner.status().constraints]
        found["instances"] = [repr(instance.x) for instance in instances]
        found["gaussians"] = numbers([[i.dual_sum, i.covariance.trace()] for i in instances])
    if name.endswith("noisy"):
        found["error"] = [error(name, model)]
    if isinstance(model, (sm.KNNClassifier, sm.KNNRegressor)):
        near = model.neighbors_one(x)
        found["prediction"] = [model.predict_one(x)]
        found["neighbors"] = [repr((n.x, n.y, n.age)) for n in near]
        found["distances"] = [n.distance for n in near]
        found["weights"] = [n.weight for n in near]
    elif isinstance(model, sm.PairClassifier):
        found["chance"] = [model.predict_proba_pair(x, row_for(name, 4))[True], model.threshold]
        if model.false_positive_rate:
            found["matches"] = numbers([model.predict_pair(x, row_for(name, i)) for i in range(50)])
    elif isinstance(model, sm.TripletClassifier):
        sample = {"anchor": x, "a": row_for(name, 4), "b": row_for(name, 5)}
        found["chance"] = [model.predict_proba_one(sample)[True]]
    elif name.startswith("detector"):
        found["score"] = [model.score_one(x)]
    elif isinstance(model, sm.Index):
        hits = model.search(x, 100)
        found["items"] = [repr(list(model))] + [repr((hit.id, hit.payload)) for hit in hits]
        found["distances"] = [hit.distance for hit in hits]
        if name == "index-moved":
            found["suspects"] = [repr(suspect.ids) for suspect in model.suspects(3)]
    elif isinstance(model, sm.LearnedSearch):
        items, found["distances"] = model.search((x, None), 100)
        found["items"] = list(map(repr, items))
    return found


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    folder.mkdir(parents=True)
    for name in sys.argv[2:] or SAVED | WRAPPED | SOLVERS:
        model = taught(name)
        expected[name] = answers(model, name)
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(model), mtime=0))
        if name in SAVED:
            sm.save(model, file := folder / f"{name}.sml")
            file.with_suffix(".sml.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
            file.unlink()
    learner = taught("itml-distances", 50)
    results = {"projection": learner.export(), "regret": learner.regret()}
    results["status"] = learner.status()
    results["hit"] = taught("index", 5).search(row(0))[0]
    results["neighbor"] = taught("regressor", 5).neighbors_one(row(0))[0]
    results["instance"] = taught("drift", 5).instances()[0]
    (folder / "results.pickle.gz").write_bytes(gzip.compress(pickle.dumps(results), mtime=0))
    expected["results"] = [numbers(results["projection"].matrix), results["regret"].loss]
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
