"""Pairs and triplets as River samples."""

import collections
import copy
import datetime
import functools
import itertools
import pickle
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import dicts, hits, state_of, stream
from river import (
    active,
    checks,
    compose,
    datasets,
    ensemble,
    evaluate,
    feature_extraction,
    metrics,
    model_selection,
    preprocessing,
)
from scipy import sparse

import streamml as sm

STREAMS = {sm.PairClassifier: sm.iter_pairs, sm.TripletClassifier: sm.iter_triplets}
each_classifier = pytest.mark.parametrize("make", STREAMS)
# These drop keys of x, which here are whole rows. A test below drops the rows' features.
DROPPING = {"check_emerging_features", "check_disappearing_features"}
DROPPING |= {"check_radically_disappearing_features"}


def clusters(n=600):
    """Rows of four classes, which lie apart in two of six features."""
    X, y = stream(n)
    X[:, :2] += 1.5 * np.sign(X[:, :2]) * [0.01, 0.1]
    return X, y


def samples(make, n=800, spell=None):
    X, y = clusters(n)
    rows = dicts(X) if spell is None else list(map(spell, X, y))
    return list(STREAMS[make](zip(rows, y, strict=True), seed=0))


def accuracy(model, data, **options):
    return evaluate.progressive_val_score(data, model, metrics.Accuracy(), **options).get()


def late_accuracy(model, data):
    return hits(model, *zip(*data, strict=True))[len(data) // 2 :].mean()


@each_classifier
@pytest.mark.parametrize("kind", ["ITML", "DRIFT", "step"])
def test_rivers_checks(make, kind, monkeypatch):
    model = make(sm.OnlineDRIFT() if kind == "DRIFT" else None)
    if kind == "step":
        model = sm.EachRow(preprocessing.StandardScaler())
    checks.check_estimator(model)

    def own_data(model, scale=1):
        yield list(STREAMS[make](datasets.Phishing().take(100 * scale), seed=0))

    monkeypatch.setattr(checks, "_yield_datasets", own_data)
    applicable = [check for check in checks.yield_checks(model) if check.__name__ not in DROPPING]
    assert sum(isinstance(check, functools.partial) for check in applicable) >= 8
    for check in applicable:
        check(model.clone())


@each_classifier
@pytest.mark.filterwarnings("ignore:a query")
def test_features_may_come_and_go(make):
    rng = random.Random(0)

    def spell(x, y):
        return dict(rng.sample(sorted(dicts([x])[0].items()), 5))

    assert late_accuracy(make(), samples(make, spell=spell)) > 0.65


@each_classifier
def test_rivers_tools(make, learner_class):
    data, start = samples(make), datetime.datetime(2024, 1, 1)
    timed = [(x | {"at": start + datetime.timedelta(hours=i)}, y) for i, (x, y) in enumerate(data)]
    late = {"moment": "at", "delay": datetime.timedelta(days=1)}
    assert accuracy(make(learner_class()), timed, **late) > 0.7
    assert accuracy(ensemble.BaggingClassifier(make(learner_class()), 3, seed=0), data) > 0.7
    assert accuracy(active.EntropySampler(make(learner_class()), seed=0), data) > 0.7
    candidates = [make(learner_class(learning_rate=rate)) for rate in (1e-9, 1.0)]
    selector = model_selection.SuccessiveHalvingClassifier(candidates, metrics.LogLoss(), 1500)
    accuracy(selector, data)
    assert selector.best_model.learner.learning_rate == 1.0


@each_classifier
def test_a_bad_sample_is_refused_and_changes_nothing(make):
    model, data = make(), samples(make, 50)
    accuracy(model, data)
    before, x = state_of(model), data[0][0]
    for bad in x["a"], {"a": x["a"]}, [x["a"], x["b"]], None, collections.defaultdict(dict):
        for call in model.predict_one, model.predict_proba_one, lambda x: model.learn_one(x, True):
            with pytest.raises((TypeError, ValueError), match='"a": row, "b": row}'):
                call(bad)
    for y in -1, 2, 0.5, "true", "a", None, float("nan"), [True], np.array([1, 0]):
        with pytest.raises(ValueError, match="y must be True or False"):
            model.learn_one(x, y)
    with pytest.raises(ValueError, match="w must be"):
        model.learn_one(x, True, w=-1.0)
    with pytest.raises(ValueError, match="'f0'"):
        model.learn_one(x | {"b": x["b"] | {"f0": float("inf")}}, True)
    model.learn_one(x, True, w=0)
    assert state_of(model) == before


@each_classifier
def test_labels_and_weights_in_any_spelling_and_a_saved_model_agree(make, tmp_path):
    data, plain, other = samples(make, 300), make(), make()
    for i, (x, y) in enumerate(data):
        plain.learn_one(x, y, w=1.0 + i % 3)
        other.predict_proba_one(x)
        other.learn_one(x, [int, float, np.bool_, np.int8][i % 4](y), w=1 + i % 3)
        if i in (3, 150):
            sm.save(other, tmp_path / "model")
            other = pickle.loads(pickle.dumps(sm.load(tmp_path / "model")))
    assert state_of(other) == state_of(plain)
    accuracy(unweighted := make(), data)
    assert unweighted.predict_proba_one(x) != plain.predict_proba_one(x)


def words(x, y):
    return {f"w{y}.{int(abs(value) * 1e6) % 8}": 1 for value in x} | {f"n{int(x[5]) % 900}": 1}


ROWS = {
    "array": lambda x, y: x,
    "list": lambda x, y: x.tolist(),
    "series": lambda x, y: pd.Series(dicts([x])[0]),
    "vector": lambda x, y: {"v": x[:2] / [0.01, 0.1], "gap": None},
    "category": lambda x, y: {"shop": f"s{y}x{int(x[5]) % 3}", "open": bool(x[4] > 0)},
    "time": lambda x, y: {"at": datetime.datetime(2020 + y, 1, 1 + int(x[5]) % 20)},
    "text": lambda x, y: {"title": f"{['old mill', 'big barn', 'red inn', 'shed'][y]} no {x[5]}"},
    "terms": words,
    "flags": lambda x, y: dict.fromkeys(words(x, y), True),
    "sparse": lambda x, y: sparse.csr_array(
        np.eye(40)[[10 * y, 10 * y + int(x[5]) % 9]].sum(0)[None]
    ),
}


@pytest.mark.parametrize("kind", ROWS)
def test_a_triplet_classifier_takes_every_kind_of_row(kind, learner_class):
    model, data = (
        sm.TripletClassifier(learner_class()),
        samples(sm.TripletClassifier, 500, ROWS[kind]),
    )
    assert late_accuracy(model, data) > 0.8
    for x, _ in data[:20]:
        found, swapped = map(model.predict_proba_one, (x, x | {"a": x["b"], "b": x["a"]}))
        assert found == {False: swapped[True], True: swapped[False]}
        assert model.predict_one(x) is (found[True] > 0.5)
    expected = {"category": {"shop": "category", "open": "category"}, "text": {"title": "text"}}
    assert kind not in expected or model.learner.feature_kinds() == expected[kind]


@pytest.mark.parametrize("kind", ["vector", "category", "time", "terms", "flags", "sparse"])
@pytest.mark.parametrize("verdicts", ["both", "matches"])
def test_a_pair_classifier_takes_every_kind_of_row(kind, verdicts, tmp_path):
    model, data = sm.PairClassifier(), samples(sm.PairClassifier, 600, ROWS[kind])
    for x, y in data[:400]:
        if y or verdicts == "both":
            model.learn_one(x, y)
    sm.save(model, tmp_path / "model")
    model = sm.load(tmp_path / "model")
    assert np.mean([model.predict_one(x) == y for x, y in data[400:]]) > 0.75


@pytest.mark.parametrize("options", [{}, {"rank": 2}, {"rank": "diagonal"}, {"landmarks": 10}])
def test_a_triplet_classifier_teaches_and_follows_its_learner(options):
    data = samples(sm.TripletClassifier, 400)
    singly, at_once = (sm.TripletClassifier(sm.OnlineITML(**options)) for _ in range(2))
    A, P, N = zip(*((x["anchor"], x["ba"[y]], x["ab"[y]]) for x, y in data), strict=True)
    weights, learner = np.arange(len(data)) % 3, sm.OnlineITML(**options)
    for (x, y), w in zip(data, weights, strict=True):
        singly.predict_one(x), singly.learn_one(x, y, w)
    for model in at_once, learner:
        model.learn_triplets(list(A), list(P), list(N), w=weights)
    assert state_of(singly) == state_of(at_once)
    assert state_of(singly.learner) == state_of(learner)
    for x, _ in data[:20]:
        to_a, to_b = (learner.distance(x["anchor"], x[key]) ** 2 for key in "ab")
        slope, lapses = singly._calibration.slope, singly._calibration.lapse_rate
        expected = lapses / 2 + (1 - lapses) / (1 + np.exp(slope * (to_a - to_b) / (to_a + to_b)))
        assert singly.predict_proba_one(x)[True] == pytest.approx(expected)


@pytest.mark.parametrize("flipped", [0.0, 0.2, 0.5])
def test_a_triplets_probability_is_calibrated(flipped):
    model, rng, found = sm.TripletClassifier(), random.Random(0), []
    for x, y in samples(sm.TripletClassifier, 5000):
        y ^= rng.random() < flipped
        found.append((model.predict_proba_one(x)[True], y))
        model.learn_one(x, y)
    p, y = np.array(found[1000:]).T
    assert np.abs(np.bincount((p * 5).astype(int), p - y)).sum() / len(p) < 0.03
    assert model.learner.regret().rounds == len(found)


def test_a_triplet_classifier_takes_the_ids_of_an_index(tmp_path):
    (X, y), index = clusters(300), sm.Index()
    index.add_many([f"item{i}" for i in range(300)], X, y)
    data = list(sm.iter_triplets(zip(list(index) * 3, y * 3, strict=True), seed=0))
    model = sm.TripletClassifier(index)
    assert late_accuracy(model, data) > 0.85
    assert index.status().constraints == len(data)
    sm.save(model, tmp_path / "model")
    x = data[0][0]
    for twin in sm.load(tmp_path / "model"), copy.deepcopy(model):
        assert twin.predict_proba_one(x) == model.predict_proba_one(x)
    clone = model.clone()
    assert clone.status().constraints == 0 and clone.learner.payload("item7") == y[7]
    assert late_accuracy(clone, data) > 0.85
    before = state_of(model)
    with pytest.raises(KeyError, match="nothing"):
        model.learn_one(x | {"b": "nothing"}, True)
    assert state_of(model) == before
    assert [model.forget_one("item7") for _ in range(2)] == [1, 0]
    assert X[7, 0].tobytes() not in pickle.dumps(model)
    with pytest.raises(TypeError, match="learner must be"):
        sm.PairClassifier(index)


def test_each_row_shares_one_step_and_keeps_other_keys():
    step = sm.EachRow(feature_extraction.TFIDF())
    x = {"anchor": "red box", "a": "red cup", "b": "old box", "at": 7}
    step.learn_one(x), step.learn_one({"a": "red", "b": "tin"})
    assert (step.transformer.n, step.transformer.dfs["red"]) == (5, 3)
    assert step.transform_one(x) == {
        key: step.transformer.transform_one(row) if key != "at" else 7 for key, row in x.items()
    }
    with pytest.raises(ValueError, match='"anchor": row'):
        step.learn_one({"anchor": "red", "a": "red"})
    assert step.transformer.n == 5 and step.clone().transformer.n == 0
    with pytest.raises(TypeError, match="transformer must be"):
        sm.EachRow(feature_extraction.TFIDF)


@each_classifier
def test_each_row_takes_pipelines_unions_functions_and_a_taught_learner(make):
    data, learner = samples(make, 400), sm.OnlineITML()
    learner.learn_many(dicts(clusters()[0]), clusters()[1])
    before = state_of(learner)
    for step in (
        compose.Select("f0", "f1") | preprocessing.MaxAbsScaler(),
        compose.Select("f0") + compose.Select("f1"),
        lambda row: {"u": row["f0"], "v": row["f1"]},
    ):
        assert accuracy((sm.EachRow(step) | make()).clone(), data) > 0.72
    assert accuracy(sm.EachRow(learner) | make(), data) > 0.72
    assert state_of(learner) == before


def test_terms_learn_from_triplets():
    rng = random.Random(0)

    def text(topic):
        idle = [f"idle{rng.randrange(12)}" for _ in range(6)]
        return " ".join([f"topic{topic}", *idle, f"rare{rng.randrange(3000)}"])

    labelled = [(text(topic := rng.randrange(6)), topic) for _ in range(1500)]
    data = list(sm.iter_triplets(labelled, seed=0))
    learned, frozen = (
        late_accuracy(
            sm.EachRow(feature_extraction.TFIDF())
            | sm.TripletClassifier(sm.OnlineITML(learning_rate=rate)),
            data,
        )
        for rate in (1.0, 1e-9)
    )
    assert learned > frozen + 0.1


@pytest.mark.parametrize("order", ["shuffled", "sorted", "rare"])
def test_streams_are_true_to_the_labels_and_balanced(order):
    labels = [i * 7 % 5 if order != "rare" else int(i % 200 == 0) for i in range(3000)]
    labels = sorted(labels) if order == "sorted" else labels
    rows = [({"i": i, "y": y}, y) for i, y in enumerate(labels)]
    pairs, triplets = list(sm.iter_pairs(rows, seed=1)), list(sm.iter_triplets(rows, seed=1))
    for x, y in pairs:
        assert y is (x["a"]["y"] == x["b"]["y"]) and x["b"]["i"] < x["a"]["i"]
    for x, y in triplets:
        assert x["ba"[y]]["y"] == x["anchor"]["y"] != x["ab"[y]]["y"]
        assert max(x["a"]["i"], x["b"]["i"]) < x["anchor"]["i"]
    for data in pairs, triplets:
        assert len(data) > 2300 and np.mean([y for _, y in data]) == pytest.approx(0.5, abs=0.04)
    assert pairs == list(sm.iter_pairs(rows, seed=1)) != list(sm.iter_pairs(rows, seed=2))


def test_streams_take_amounts_and_skip_rows_without_a_label():
    rows = [({"y": y}, y if i % 9 else None) for i, y in enumerate(np.sin(range(300)).tolist())]
    data = list(sm.iter_triplets(rows, seed=0))
    assert 250 < len(data) < 267
    for x, y in data:
        to_a, to_b = (abs(x["anchor"]["y"] - x[key]["y"]) for key in "ab")
        assert y is (to_a < to_b)
    assert len(list(sm.iter_pairs(datasets.ChickWeights(), seed=0))) > 550


@pytest.mark.parametrize("classes", [3, 10**9])
def test_streams_have_bounded_memory(classes):
    data = sm.iter_pairs((({"i": i}, i // 2 % classes) for i in itertools.count()), seed=0)
    tracemalloc.start()
    sizes = []
    for _ in range(2):
        collections.deque(itertools.islice(data, 8000), 0)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.2 * sizes[0]
