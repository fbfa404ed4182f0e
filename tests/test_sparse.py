"""Sparse rows: what an absent key means, and terms."""

import copy
import itertools
import pickle
import random
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dicts, hits, predictions, state_of, stream
from river import compose, feature_extraction, preprocessing
from scipy import sparse

import streamml as sm
from streamml._metric.terms import store

pytestmark = pytest.mark.xdist_group("terms")  # so that one process compiles their loops


def texts(n, words=300, seed=0):
    """Texts on three topics, each with two words of its own kind and five common ones."""
    rng, made = random.Random(seed), []
    for topic in rng.choices(["sport", "bank", "food"], k=n):
        own = [f"{topic}{rng.randrange(words // 20)}" for _ in range(2)]
        made.append((" ".join(own + [f"word{rng.randrange(words)}" for _ in range(5)]), topic))
    return tuple(map(list, zip(*made, strict=True)))


def bags(n, words=300, seed=0):
    lines, y = texts(n, words, seed)
    return list(map(feature_extraction.BagOfWords().transform_one, lines)), y


def gap(a, b):
    return np.sqrt(sum((a.get(name, 0) - b.get(name, 0)) ** 2 for name in {**a, **b}))


STEPS = {
    "counts": feature_extraction.BagOfWords,
    "tf-idf": feature_extraction.TFIDF,
    "hashed": lambda: feature_extraction.BagOfWords() | preprocessing.FeatureHasher(seed=1),
}


@pytest.mark.parametrize("words", [40, 400])
@pytest.mark.parametrize("step", STEPS)
def test_rivers_text_steps_need_no_option(step, words):
    with warnings.catch_warnings(action="error"):
        assert hits(STEPS[step]() | sm.KNNClassifier(), *texts(700, words))[400:].mean() > 0.95


@pytest.mark.parametrize("library", [pd, pl])
def test_text_comes_in_batches_too(library):
    (lines, y), model = texts(700), feature_extraction.TFIDF() | sm.KNNClassifier()
    for i in range(0, 600, 50):
        model.learn_many(library.Series(lines[i : i + 50]), library.Series(y[i : i + 50]))
    assert np.mean(np.array(model.predict_many(library.Series(lines[600:]))) == y[600:]) > 0.95
    assert np.mean(np.array([model.predict_one(line) for line in lines[600:]]) == y[600:]) > 0.95


def test_one_hot_codes_stand_beside_a_sensor_with_gaps():
    rng, rows = random.Random(0), []
    for _ in range(400):
        heat = {"heat": rng.gauss(20, 3)} if rng.random() < 0.7 else {}
        rows.append({"shop": rng.choice("abcd"), "size": rng.gauss(5, 1), **heat})
    encoder = compose.Select("shop") | preprocessing.OneHotEncoder(drop_zeros=True)
    model = (encoder + compose.Discard("shop")) | (knn := sm.KNNClassifier())
    assert hits(model, rows, [x["shop"] in "ab" for x in rows])[200:].mean() > 0.97
    learner, x = knn.learner, {"size": 5.0, "shop_a": 1}
    assert learner.distance(x, x | {"shop_b": 0}) == learner.distance(x, x | {"heat": None}) == 0
    assert learner.distance(x, x | {"shop_b": None}) > 0 < learner.distance(x, x | {"heat": 0})


@pytest.mark.parametrize(
    "kind, share", [*itertools.product(["real", "unit", "rating"], [0.2, 0.7]), ("flag", 0.2)]
)
def test_a_sensor_with_gaps_is_not_taken_for_sparse(kind, share):
    rng = np.random.default_rng(0)
    X = {
        "real": rng.normal(size=(300, 8)),
        "unit": rng.random((300, 8)),
        "rating": rng.integers(1, 6, (300, 8)),
        "flag": rng.integers(2, size=(300, 8)),
    }[kind]
    rows = [{name: v for name, v in x.items() if rng.random() > share} for x in dicts(X)]
    auto, missing = sm.OnlineITML(), sm.OnlineITML(absent="missing")
    for learner in auto, missing:
        learner.learn_many(rows, X[:, 0] > X[:, 1])
    assert np.array_equal(auto.matrix, missing.matrix)


def test_absent_settles_it():
    rows = [{"a": 2.5, "b": 7.5}, {"a": -1.5}, {"b": 4.5, "c": 3.5}] * 10
    zero, missing = sm.OnlineITML(absent="zero"), sm.OnlineITML(absent="missing")
    zero.learn_many(rows, [0, 1, 2] * 10)
    missing.learn_many([{"goal": 1}, {"loan": 1}] * 15, [0, 1] * 15)
    assert zero.distance({"a": 1}, {"a": 1, "b": 0, "c": 0}) == 0
    assert zero.distance({"a": 1}, {"a": 1, "b": None}) > 0
    assert missing.distance({"goal": 1}, {"loan": 1}) == 0
    with pytest.raises(ValueError, match="absent"):
        sm.OnlineITML(absent="none")


def test_distances_are_weighted_cosines_and_the_search_is_exact():
    (rows, y), model = bags(900), sm.KNNClassifier(window_size=300)
    model.learn_many(rows[:800], y[:800])
    learner = model.learner
    assert not list(learner.feature_importances())[0].startswith("word")
    weights = {name: share**0.5 for name, share in learner.feature_importances().items()}
    a, b = (np.array([x.get(n, 0) * w for n, w in weights.items()]) for x in rows[700:702])
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    assert learner.distance(*rows[700:702]) ** 2 == pytest.approx(2 - 2 * cosine)
    stored = [n.x for n in model.neighbors_one({}, 300)]
    assert len(stored) == 300 and all(x in rows for x in stored)
    for x in *rows[800:806], {"unheard": 2, "sport1": 1}:
        expected = sorted(gap(learner.transform_one(x), learner.transform_one(s)) for s in stored)
        assert [n.distance for n in model.neighbors_one(x, 9)] == pytest.approx(expected[:9])
    assert "sport1" in model.debug_one({"sport1": 1})
    for refused in lambda: learner.matrix, learner.export, learner.regret:
        with pytest.raises(ValueError, match="model with terms"):
            refused()


def test_single_rows_batches_and_copies_agree(learner_class, tmp_path):
    rows, y = bags(500)
    rows = [x | {"price": 3.5 * (i % 11) + 2.25} for i, x in enumerate(rows)]
    single, whole, first = (sm.KNNClassifier(learner_class(), window_size=150) for _ in range(3))
    with warnings.catch_warnings(action="error"):
        assert hits(single, rows, y)[300:].mean() > 0.85
    whole.learn_many(rows, y)
    first.learn_many(rows[:333], y[:333])
    sm.save(first, tmp_path / "model")
    for twin in sm.load(tmp_path / "model"), pickle.loads(pickle.dumps(first)):
        twin.learn_many(rows[333:], y[333:])
        assert state_of(twin) == state_of(whole) == state_of(single)
    assert whole.learner.features[0] == "price" and len(whole.learner.features) > 200


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_wide_sparse_matrix_is_its_dicts(kind):
    rows, y = bags(400)
    places = {name: j for j, name in enumerate(sorted({name for x in rows for name in x}))}
    rows = [dict(sorted((100 * places[name], v) for name, v in x.items())) for x in rows]
    X = sparse.lil_array((400, 10**6))
    for i, x in enumerate(rows):
        X[i, list(x)] = list(x.values())
    X, given, plain = X.tocsr(), sm.KNNClassifier(), sm.KNNClassifier(sm.OnlineITML(absent="zero"))
    given.learn_many(kind(X[:300]), y[:300]), plain.learn_many(rows[:300], y[:300])
    assert np.array_equal(given.predict_proba_many(kind(X)), plain.predict_proba_many(rows))
    assert given.predict_one(X[[350]]) == given.predict_one(rows[350]) == y[350]
    Z = given.learner.transform_many(X[:2]).toarray()
    assert np.linalg.norm(Z[0] - Z[1]) == pytest.approx(given.learner.distance(X[[0]], X[[1]]))


def test_a_narrow_sparse_matrix_keeps_its_magnitudes():
    X, y = stream(500)
    X[:, 2:] *= X[:, 2:] > 0
    model = sm.KNNClassifier()
    model.learn_many(sparse.csr_array(X[:400]), y[:400])
    assert np.array_equal(model.predict_many(sparse.csr_array(X)), model.predict_many(X))
    assert np.mean(model.predict_many(X[400:]) == y[400:]) > 0.9


def test_feedback_teaches_which_terms_matter():
    (rows, y), rng, learner = bags(600, 200), random.Random(0), sm.OnlineITML()
    by_topic = {topic: [x for x, t in zip(rows, y, strict=True) if t == topic] for topic in y}
    for _ in range(1500):
        own, other = rng.sample(sorted(by_topic), 2)
        learner.learn_triplet(*rng.sample(by_topic[own], 2), rng.choice(by_topic[other]))
    assert not any(name.startswith("word") for name in list(learner.feature_importances())[:10])
    assert learner.status().agreement > learner.status().prior_agreement


def test_the_regressor_takes_text():
    (rows, topics), value = bags(700), {"sport": 0.0, "bank": 10.0, "food": 25.0}
    y = np.array([value[topic] for topic in topics])
    assert np.abs(predictions(sm.KNNRegressor(), rows, y) - y)[400:].mean() < 1.5


def test_learners_with_terms_merge():
    (rows, y), parts = bags(700), [sm.OnlineITML() for _ in range(3)]
    for learner, span in zip(parts, [slice(300), slice(300, 595), slice(595, 600)], strict=True):
        learner.learn_many(rows[span], y[span])
    model = sm.KNNClassifier(copy.deepcopy(sm.merge(parts)))
    assert model.status().samples_stored == 600
    assert hits(model, rows[600:], y[600:]).mean() > 0.95


def test_an_endless_vocabulary_stays_bounded(monkeypatch):
    monkeypatch.setattr(store, "SPARE_TERMS", 1000)
    model, fresh, sizes = sm.KNNClassifier(window_size=50), itertools.count(), []
    for i in range(4000):
        model.learn_one({f"w{next(fresh)}": 1 for _ in range(8)} | {f"t{i % 2}": 1}, i % 2)
        sizes += [len(model.learner.features)] if i % 50 == 0 else []
    assert max(sizes) < 2700
    assert [model.predict_one({f"t{i}": 1, "new": 1}) for i in range(2)] == [0, 1]


def test_a_long_first_text_is_taken_and_an_endless_one_is_refused():
    model = sm.KNNClassifier()
    model.learn_one({f"w{i}": 1 for i in range(3000)}, "long")
    model.learn_one({"other": 2}, "short")
    before = state_of(model)
    with pytest.raises(ValueError, match="limit of 16,384"):
        model.learn_one({f"w{i}": 1 for i in range(20_000)}, "endless")
    assert state_of(model) == before and model.neighbors_one({"w7": 1})[0].y == "long"


def test_a_batch_that_passes_the_limit_halfway_changes_nothing():
    learner = sm.OnlineITML(hindsight=True)
    learner.learn_one({"a": 2.5}, 0)
    before, rows = state_of(learner), [{f"{i}-{j}": 2.5 for j in range(30)} for i in range(4)]
    with pytest.raises(ValueError, match="limit of 100"):
        learner.learn_many(rows, range(4))
    assert state_of(learner) == before


def test_a_measurement_that_a_frame_of_words_lacks_is_missing():
    rng, model, plain = np.random.default_rng(0), sm.KNNRegressor(), sm.OnlineITML()
    for i, heat in enumerate(rng.normal(size=200) + 20):
        words = {f"w{j}": 1.0 for j in rng.integers(500, size=8)}
        model.learn_one(words | {"heat": heat}, heat), plain.learn_one({"heat": heat}, i % 2)
    for x in {"w1": 1.0}, {"w1": 1.0, "heat": 0.0}:
        for frame in pd.DataFrame([x]), pd.DataFrame([x]).astype(pd.SparseDtype(float, 0)):
            assert model.predict_many(frame).tolist() == [model.predict_one(x)]
    plain.learn_many(pd.DataFrame({"a": [1, 0, 0], "b": [0, 1, 0]}), [0, 1, 0])
    assert plain.distance({"heat": 20.0}, {}) < plain.distance({"heat": 20.0}, {"heat": 21.0})


@pytest.mark.parametrize("kind", ["hashed", "a gap", "a common word"])
def test_tf_idf_is_known_when_hashed_or_beside_a_measurement(kind):
    rng, words, model = np.random.default_rng(0), feature_extraction.TFIDF(), sm.KNNClassifier()
    for i in range(150):
        text = " ".join([f"topic{i % 2}", *(f"w{j}" for j in rng.integers(9000, size=10))])
        text += " the" * (kind == "a common word")
        words.learn_one(text)
        x = words.transform_one(text)
        if kind == "hashed":
            x = dict(preprocessing.FeatureHasher(seed=0).transform_one(x))
        else:
            x["price"] = None if i == 5 and kind == "a gap" else rng.uniform(2, 9)
        model.learn_one(x, i % 2)
    assert len(model.learner.features) > 1024 and model.status().accuracy > 0.75


def test_a_category_that_is_noise_is_unimportant_beside_words():
    rng, model = np.random.default_rng(0), sm.KNNClassifier()
    for i in range(1000):
        x = {f"w{j}": 1 for j in rng.integers(900, size=8)} | {f"topic{i % 2}": 1}
        model.learn_one(x | {"colour": "rgb"[rng.integers(3)]}, i % 2)
    assert model.learner.feature_importances()["colour"] < 0.2


def test_a_union_of_two_text_steps_is_read_as_terms():
    lines, y = texts(600)
    rows = [{"title": " ".join(line.split()[:3]), "body": line} for line in lines]
    steps = feature_extraction.TFIDF(on="title") + feature_extraction.TFIDF(on="body")
    model = steps | sm.KNNClassifier()
    assert hits(model, rows, y)[300:].mean() > 0.85
    assert model[-1].learner.feature_kinds() == {}


def test_a_detector_scores_texts_from_polars_as_those_from_pandas():
    lines, scores = texts(400, words=4000)[0], []  # too many words for a dense table
    for library in pd, pl:
        model = feature_extraction.TFIDF() | sm.KNNAnomalyDetector()
        model.learn_many(library.Series(lines[1:]))
        scores.append(model.score_one(lines[0]))
    assert 0 < scores[0] == pytest.approx(scores[1])
