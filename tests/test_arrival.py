"""Streams as they come: late labels, sorted batches, repeats, and rows that coincide."""

import copy
import pickle

import numpy as np
import pytest
import scipy.signal
from helpers import dicts, hits, predictions, state_of, stream
from river import ensemble, imblearn
from test_memory import concepts

import streamml as sm
from streamml._memory.pending import MOST_PENDING
from streamml.learners.base import engine_of


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def wandering(n, d, memory, seed=0):
    """Columns of unit variance, in which a row keeps the share `memory` of the one before."""
    return scipy.signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], normal(n, d, seed), axis=0)


def late(model, X, y, delays, start=0, stop=None):
    """Predict each row, and learn it so many rows later. Return the predictions."""
    due = np.arange(len(X)) + delays
    made = []
    for i in range(start, stop or len(X)):
        made.append(model.predict_one(X[i]))
        for j in np.flatnonzero(due == i):
            model.learn_one(X[j], y[j])
    return np.array(made)


def waiting(model):
    return len(engine_of(model.learner).bound().pending)


# Late labels


@pytest.mark.parametrize("model_class", [sm.KNNClassifier, sm.KNNRegressor])
def test_prompt_labels_have_no_delay(model_class):
    X, y = stream(400)
    measured, told = model_class(), model_class(delay=0)
    assert predictions(measured, dicts(X), y) == predictions(told, dicts(X), y)
    assert measured.status() == told.status() and waiting(measured) == 0


def test_late_targets_keep_the_intervals_wide():
    X = wandering(2000, 3, 0.98)
    y = X[:, 0] + wandering(2000, 1, 0.95, 1)[:, 0]
    model, inside, misses = sm.KNNRegressor(), [], []
    for i in range(2000):
        low, high = model.predict_interval_one(X[i], 0.9)
        inside.append(low <= y[i] <= high)
        misses.append(abs(model.predict_one(X[i]) - y[i]))
        if i >= 24:
            model.learn_one(X[i - 24], y[i - 24])
    assert np.mean(inside[500:]) > 0.83
    assert model.status().error == pytest.approx(np.mean(misses[500:]), rel=0.15)


def test_status_is_true_under_uneven_delays():
    X = wandering(4000, 4, 0.97)
    y = 0.5 * X[:, 0] + wandering(4000, 1, 0.97, 1)[:, 0] > 0
    delays = np.random.default_rng(0).integers(300, size=4000)
    claims = {}
    for delay in None, 0:
        model = sm.KNNClassifier(delay=delay)
        real = np.mean((late(model, X, y, delays) == y)[2000:-150])
        claims[delay] = model.status().accuracy - real
    assert abs(claims[None]) < 0.06 and claims[0] > 0.15


def test_a_lag_is_no_change_and_hides_none():
    X, y = concepts(1500, 1000)
    model = sm.KNNClassifier()
    late(model, X, y, 100)
    assert model.status().changes == pytest.approx((1500,), abs=30)


def test_a_change_is_seen_within_large_batches():
    (X, y), model = concepts(3200, 2800), sm.KNNClassifier()
    for start in range(0, 6000, 1000):
        model.predict_many(X[start : start + 1000])
        model.learn_many(X[start : start + 1000], y[start : start + 1000])
    assert model.status().changes == pytest.approx((3200,), abs=30)


@pytest.mark.parametrize("positives_first", [True, False])
@pytest.mark.parametrize(("size", "cost"), [(200, 0.02), (600, 0.08)])
def test_batches_that_are_sorted_by_label_stay_calibrated(size, cost, positives_first):
    X = normal(4800, 10)
    y = 0.5 * (X[:, 0] + X[:, 1]) + normal(4800, 1, 1)[:, 0] > 0.7

    def loss(is_sorted):
        model, chances = sm.KNNClassifier(), []
        for batch in np.arange(4800).reshape(-1, size):
            chances += [model.predict_proba_one(X[i]).get(y[i], 0) for i in batch]
            if is_sorted:
                batch = batch[np.argsort(y[batch] != positives_first, kind="stable")]
            model.learn_many(X[batch], y[batch])
        assert not model.status().changes
        return -np.log(chances[1800:]).mean()

    assert loss(True) < loss(False) + cost


def test_a_block_of_one_class_is_no_change():
    X, model = normal(2300, 4), sm.KNNClassifier(adaptive_vote=False)
    model.learn_many(X[:2000], X[:2000, 0] > 1)
    model.learn_many(X[2000:], [True] * 300)
    assert not model.status().changes and model.status().samples_stored == 2300


def test_rows_that_were_all_predicted_first_still_teach():
    (X, y), model = stream(1000, 10), sm.KNNClassifier()
    model.predict_many(X)
    model.learn_many(X[:800], y[:800])
    assert np.mean(model.predict_many(X[800:]) == y[800:]) > 0.9


def test_a_prediction_changes_nothing_unless_its_row_is_learned():
    (X, y), asked, quiet = stream(400), sm.KNNClassifier(), sm.KNNClassifier()
    for x, label in zip(X, y, strict=True):
        asked.predict_one(x + 1)
        asked.learn_one(x, label)
    quiet.learn_many(X, y)
    assert state_of(asked) == state_of(quiet)


def test_the_rows_that_wait_are_saved(tmp_path):
    (X, y), model = stream(500), sm.KNNClassifier()
    late(model, X, y, 40, stop=300)
    sm.save(model, tmp_path / "model.sml")
    twins = [sm.load(tmp_path / "model.sml"), pickle.loads(pickle.dumps(model))]
    assert [waiting(twin) for twin in twins] == [40, 40]
    for each in model, *twins:
        late(each, X, y, 40, start=300)
    assert state_of(model) == state_of(twins[0]) == state_of(twins[1])


def test_the_rows_that_wait_are_bounded():
    model = sm.KNNClassifier()
    model.learn_many(normal(10, 2), range(10))
    model.predict_many(normal(MOST_PENDING, 2, 1))
    for x in normal(100, 2, 2):
        model.predict_one(x)
    assert MOST_PENDING // 2 < waiting(model) <= MOST_PENDING


# Repeats


@pytest.mark.parametrize("model_class", [sm.KNNClassifier, sm.KNNRegressor])
def test_a_repeat_adds_weight_and_is_not_graded(model_class):
    (X, y), model = stream(101), model_class()
    model.learn_many(X, y)
    before = model.status()
    for _ in range(4):
        model.learn_one(X[-1], y[-1])
    assert model.status()[1:] == before[1:]
    assert engine_of(model.learner).bound().memory.window.weights[100] == 5


def test_a_row_that_is_predicted_again_or_has_another_label_is_no_repeat():
    model = sm.KNNClassifier()
    predictions(model, [{"a": 1.0}] * 5, [0] * 5)
    model.learn_one({"a": 1.0}, 1)
    model.predict_many([{"a": 2.0}] * 3)
    model.learn_many([{"a": 2.0}] * 3, [0] * 3)
    assert model.status().samples_stored == 9


@pytest.mark.parametrize("options", [{}, {"adaptive_memory": False}, {"adaptive_vote": False}])
def test_bagging_does_not_flatter_its_members(options):
    y = np.random.default_rng(0).integers(2, size=1000).tolist()
    bagging = ensemble.BaggingClassifier(sm.KNNClassifier(**options), n_models=2, seed=0)
    hits(bagging, dicts(normal(1000, 3, 1)), y)
    assert [member.status().accuracy for member in bagging] == pytest.approx([0.5] * 2, abs=0.06)


def test_oversampling_finds_more_of_a_rare_class():
    X = normal(4000, 4)
    y = 0.6 * (X[:, 0] + X[:, 1]) + normal(4000, 1, 1)[:, 0] > 2.2
    model = imblearn.RandomOverSampler(sm.KNNClassifier(), {False: 0.5, True: 0.5}, seed=0)
    said = np.array(predictions(model, dicts(X), y.tolist()))
    assert said[1000:][y[1000:]].mean() > 0.4


# Rows that coincide


@pytest.mark.parametrize(("columns", "values"), [(1, 1), (1, 3), (2, 4), (3, 2), (2, 12)])
def test_votes_among_copies_stay_within_their_targets(columns, values):
    rng = np.random.default_rng(values)
    X = rng.integers(values, size=(3000, columns))
    y = 5000 + 300 * X.sum(axis=1) + rng.normal(0, 800, 3000)
    regressor, classifier = sm.KNNRegressor(), sm.KNNClassifier()
    made = predictions(regressor, X, y)
    assert min(made[1:]) > 1000 and np.abs(made - y)[1000:].mean() < 750
    hits(classifier, X, y > 5000)
    for x in X[:30]:
        voters = regressor.neighbors_one(x)
        targets = [voter.y for voter in voters]
        assert sum(voter.weight for voter in voters) == pytest.approx(1)
        assert min(targets) <= regressor.predict_one(x) <= max(targets)
        assert sum(classifier.predict_proba_one(x).values()) == pytest.approx(1)
    low, high = regressor.predict_interval_one(X[0] + 1)
    assert 1000 < high - low < 50_000


# A learner on its own, and with two models


@pytest.mark.parametrize("step", [1, 1000, 5000])
def test_whole_prices_are_amounts(step):
    X, learner = normal(1500, 6), sm.OnlineITML()
    prices = [step * round((200_000 + 50_000 * a) / step) for a in X[:, 0]]
    learner.learn_many(X, prices)
    assert learner.status().error < 15_000 and learner.feature_importances()[0] > 0.8


def test_whole_amounts_without_a_trend_are_known_by_not_repeating():
    X, learner = normal(1500, 3), sm.OnlineITML()
    learner.learn_many(X, np.rint(1e5 * np.abs(X[:, 0])).astype(int))
    assert learner.status().accuracy is None


@pytest.mark.parametrize("classes", [50, 400, 2000])
def test_numbered_classes_stay_classes(classes):
    rng, learner = np.random.default_rng(0), sm.OnlineITML()
    y = rng.integers(classes, size=2100)
    learner.learn_many(normal(classes, 6)[y] + 0.1 * normal(2100, 6, 1), 100_000 + 7 * y)
    assert learner.status().error is None


def test_ids_that_rise_with_a_clock_stay_classes():
    learner = sm.OnlineITML()
    learner.learn_many(np.c_[np.arange(600), normal(600, 2)], np.arange(600) // 3)
    assert learner.status().error is None


@pytest.mark.parametrize("size", [1, 20])
def test_a_second_model_cannot_teach_a_learner_the_same_samples(size):
    (X, y), learner = stream(size), sm.OnlineITML()
    first, second = sm.KNNClassifier(learner), sm.KNNClassifier(learner)
    for first, second in [(first, second), copy.deepcopy((first, second))]:  # noqa: B020
        first.learn_many(X, y)
        before = state_of(first)
        with pytest.raises(ValueError, match="its own learner"):
            second.learn_many(X, y)
        with pytest.raises(ValueError, match="its own learner"):
            second.learn_one(X[0], y[0])
        assert state_of(first) == before


def test_a_model_may_take_a_learner_over_or_change_its_options():
    (X, y), first = stream(60), sm.KNNClassifier()
    first.learn_many(X[:30], y[:30])
    second = sm.KNNClassifier(first.learner)
    second.learn_many(X[30:], y[30:])
    second.n_neighbors = 3
    second.learn_many(X, y)
    assert second.status().samples_seen == 120
