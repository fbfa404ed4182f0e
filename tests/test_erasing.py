"""A row that is forgotten leaves no copy in what a model saves."""

import pickle

import numpy as np
import pytest
from helpers import dicts, mahalanobis, state_of, stream
from test_memory import concepts

import streamml as sm
from streamml.learners.base import engine_of

SECRET = {"f0": 0.00123456789, "mail": "someone@example.test"}


def holds_secret(model):
    saved = pickle.dumps(model)
    return [b"someone@" in saved, np.float64(SECRET["f0"]).tobytes() in saved]


@pytest.mark.parametrize(
    "make",
    [
        lambda: sm.OnlineITML(hindsight=True),
        sm.KNNClassifier,
        lambda: sm.KNNRegressor(sm.OnlineDRIFT()),
        lambda: sm.KNNClassifier(sm.OnlineITML(landmarks=128)),
        lambda: sm.KNNClassifier(sm.OnlineITML(landmarks=400)),
        sm.KNNAnomalyDetector,
    ],
    ids=["hindsight", "classifier", "drift", "landmark", "before landmarks", "detector"],
)
def test_a_forgotten_row_leaves_no_trace(make):
    (X, y), model = stream(300, 2), make()
    rows = [x | {"mail": "other"} for x in dicts(X)]
    rows[0] = rows[200] = SECRET
    model.learn_many(rows, y)
    model.learn_pair(SECRET, rows[1], False)
    assert holds_secret(model) == [True, True]
    assert (model.forget_one(SECRET), model.forget_one(SECRET)) == (2, 0)
    assert holds_secret(model) == [False, False]
    twin = pickle.loads(pickle.dumps(model))
    model.learn_many(rows[1:50], y[1:50]), twin.learn_many(rows[1:50], y[1:50])
    assert state_of(model) == state_of(twin) and model.status().samples_stored == 347


def test_a_sample_that_is_set_aside_is_erased_and_the_search_stays_exact():
    (X, y), model = concepts(1000, 300), sm.KNNClassifier()
    model.learn_many(X, y)
    aside = model.status().samples_aside
    assert model.forget_one(X[500]) == model.forget_one(X[-1]) == 1
    assert model.status().samples_aside == aside - 1 and X[500, 0].tobytes() not in pickle.dumps(
        model
    )
    expected = np.sort(mahalanobis(X[aside:-1], X[-1], model.learner.matrix))[:5]
    assert [n.distance for n in model.neighbors_one(X[-1], 5)] == pytest.approx(expected)


def test_words_that_no_other_row_has_go():
    model, row = sm.KNNClassifier(), {"someone@": 1, "w0_0": 1}
    model.learn_many([{f"w{i}_{j}": 1 for j in range(10)} for i in range(30)] + [row], [0] * 31)
    assert model.forget_one({"someone@": 1}) == 0 and model.forget_one(row) == 1
    assert "w0_0" in model.learner.features and b"someone@" not in pickle.dumps(model)


def test_a_wrong_label_is_corrected():
    (X, y), model = stream(100), sm.KNNClassifier()
    model.learn_many(X, ["slip", *y[1:]])
    before = state_of(model)
    assert model.forget_one(X[0] + 1) == 0 and state_of(model) == before
    model.forget_one(X[0]), model.learn_one(X[0], y[0])
    assert model.neighbors_one(X[0])[0].y == y[0] and "slip" not in model.classes


def test_a_removed_item_leaves_no_trace(learner_class):
    index = sm.Index(learner_class())
    index.add_many(range(200), [x | {"mail": "other"} for x in dicts(stream(199, 2)[0])] + [SECRET])
    index.learn_pair(199, 0, False), index.learn_triplet(1, 199, 2), index.search(0)
    assert holds_secret(index) == [True, True]
    index.remove(199)
    assert holds_secret(index) == [False, False] and index.search(5, 1)[0].id == 5


def test_only_the_rows_of_one_user_go():
    users = [f"u{i}" for i in range(600)] + ["007", "7", 2**60, 2**60 + 1]
    rows = [{"user": user, "plan": "abc"[i % 3], "paid": i % 2} for i, user in enumerate(users)]
    rows += [rows[-1] | {"paid": 0}, rows[-1] | {"paid": None}]
    model = sm.KNNClassifier()
    model.learn_many(rows, [i % 2 for i in range(len(rows))])
    for x in rows[300], *rows[600:]:
        assert (model.forget_one(x), model.forget_one(x)) == (1, 0)
    assert model.status().samples_stored == 599


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("early", "late"), [(True, int), ("2020-01-31", "c{}".format), ("low", lambda i: i / 7)]
)
def test_a_row_is_found_after_its_column_has_changed_kind(early, late):
    numbers = stream(200)[0][:, 0]
    rows = [{"code": early if i < 10 else late(i % 50), "a": a} for i, a in enumerate(numbers)]
    model = sm.KNNClassifier()
    for i, x in enumerate(rows):
        model.learn_one(x, i % 2)
    assert model.forget_one({"a": numbers[3]}) == 0 and model.forget_one(rows[3]) == 1
    assert numbers[3].tobytes() not in pickle.dumps(model)


def test_a_zero_may_be_left_out_where_absence_means_zero():
    model = sm.KNNClassifier(sm.OnlineITML(absent="zero"))
    model.learn_many([{"a": 1, "b": 0}, {"b": 2}, {"a": 3, "b": 3}], [0, 1, 0])
    assert model.forget_one({"a": 1}) == model.forget_one({"a": 0, "b": 2}) == 1


def test_a_sample_without_a_digest_goes_by_its_values():
    (X, y), model = stream(50), sm.KNNClassifier()
    model.learn_many(dicts(X), y)
    engine_of(model.learner).bound().memory.window.digests[:] = 0  # as from an older file
    x = dicts(X)[7]
    assert model.forget_one(x | {"other": 1.0}) == 0 and model.forget_one(x) == 1


@pytest.mark.parametrize("x", [None, "text", {"f0": {}}, {"f0": np.inf}, np.zeros((2, 6))])
def test_what_is_no_row_is_refused(x):
    model = sm.KNNClassifier()
    model.learn_many(dicts(stream(20)[0]), range(20))
    with pytest.raises((TypeError, ValueError)):
        model.forget_one(x)


def test_an_item_that_is_added_again_unchanged_erases_nothing():
    X, index = stream(50)[0], sm.Index(sm.OnlineDRIFT())
    index.add_many(range(50), X)
    index.learn_triplets(X[:10], X[10:20], X[20:30])
    index.add_many(range(50), X)
    assert engine_of(index.learner).bound().metric.erasures == 0
