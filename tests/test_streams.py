"""Streams whose features change, misbehave or never end."""

import tracemalloc

import numpy as np
import pytest
from helpers import dicts, hits, predictions, stream

import streamml as sm


@pytest.mark.filterwarnings("error")
def test_an_id_feature_does_no_harm_and_stays_bounded():
    (X, y), model = stream(6000), sm.KNNClassifier()
    right = hits(model, [x | {"id": f"u{t}"} for t, x in enumerate(dicts(X))], y)
    assert len(model.learner.features) == 6 + 16
    assert right[3000:].mean() > 0.93
    assert right[3000:].mean() > hits(sm.KNNClassifier(), dicts(X), y)[3000:].mean() - 0.01


@pytest.mark.parametrize(
    "rows", [[{}], [{"only": 1.0}, {"only": 2.0}], [{1: 1.0, "1": 2.0, (1, "a"): 3, 2.5: "x"}]]
)
def test_odd_but_valid_rows(learner_class, rank, rows):
    model = sm.KNNClassifier(learner_class(rank=rank))
    made = predictions(model, rows * 300, [-1] * 300 * len(rows))
    model.learn_pair(rows[0], rows[-1], False)
    model.learn_triplet(rows[0], rows[-1], {})
    assert made[0] is None and set(made[1:]) == {-1}
    assert model.learner.distance(rows[0], rows[0]) == 0
    assert model.neighbors_one(rows[-1])[0].x == rows[-1]


def test_features_that_come_and_go_lose_nothing(learner_class):
    X, y = stream(9000)
    X[:3000, 1] = X[6000:, 0] = np.nan
    model = sm.KNNClassifier(learner_class())
    model.learn_many(dicts(X[:3000]), y[:3000])
    before = model.learner.matrix
    model.learn_pair(*[{"f1": 1.0}] * 2)
    np.testing.assert_allclose(model.learner.matrix[:5, :5], before)
    right = hits(model, dicts(X[3000:6000]), y[3000:6000])
    assert right[1500:].mean() > 0.93
    model.learn_many(dicts(X[6000:7000]), y[6000:7000])
    weight = model.learner.matrix[0, 0] * np.nanvar(X[:, 0])
    model.learn_many(dicts(X[7000:]), y[7000:])
    assert model.learner.matrix[0, 0] * np.nanvar(X[:, 0]) == pytest.approx(weight, rel=0.1)
    assert weight > 1


def test_endless_new_features_and_classes_stay_bounded():
    model, sizes = sm.KNNClassifier(window_size=50), []
    for t in range(16_000):
        model.learn_one({"steady": t % 7, f"passing{t // 200}": t % 3}, t // 4)
        if t % 4000 == 3999:
            sizes.append((len(model.learner.features), len(model.classes)))
    assert sizes[-1][0] == sizes[-2][0] < 50
    assert max(classes for _, classes in sizes) < 400
    assert model.predict_one({"steady": 15_999 % 7, "passing79": 0}) in range(3987, 4000)


@pytest.mark.parametrize(
    "case", ["units", "timestamp", "constant", "duplicate", "outlier", "first outlier", "gap"]
)
def test_accuracy_is_that_of_the_clean_stream(learner_class, case):
    X, y = stream(2000)
    clean = hits(sm.KNNClassifier(learner_class()), X, y)[200:].mean()
    if case == "units":
        X = X / X.std(axis=0) * 10.0 ** np.linspace(8, -8, 6)
    elif case.endswith("outlier") or case == "gap":
        X[0 if "first" in case else 150, 0] *= np.nan if case == "gap" else 1e8
    else:
        X = np.c_[
            X,
            {"timestamp": 1.7e9 + 60 * np.arange(2000), "constant": np.full(2000, 0.1)}.get(
                case, X[:, 4]
            ),
        ]
    assert hits(sm.KNNClassifier(learner_class()), X, y)[200:].mean() > clean - 0.02


def test_memory_after_a_million_pairs(learner_class):
    rng, learner, sizes = np.random.default_rng(0), learner_class(), []
    for n in 100_000, 900_000:  # by the first, the table of repeats has its full size
        learner.learn_pairs(*rng.normal(size=(2, n, 3)), rng.random(n) < 0.5)
        sizes.append(learner._raw_memory_usage)
    assert sizes[1] < 1.01 * sizes[0]


@pytest.mark.parametrize(("rank", "width"), [(None, 1025), (None, 200_000), (4, 16_385)])
def test_too_many_features_are_refused_before_allocating(rank, width):
    learner, x = sm.OnlineITML(rank=rank), dict.fromkeys(range(width), 1.0)
    X = np.ones((1, width))
    tracemalloc.start()
    for call in (
        lambda: learner.learn_one(x, 0),
        lambda: learner.learn_pairs(X, X),
        lambda: learner.distance(x, x),
    ):
        with pytest.raises(ValueError, match="rank="):
            call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000
