"""The memory that manages itself: spans, rare classes, bursts, and concepts that return."""

import copy
import logging

import numpy as np
import pytest
from helpers import hits, predictions, state_of, stream
from river import drift
from test_vote import clusters

import streamml as sm


def concepts(*lengths):
    """Two concepts take turns. Each has its classes in other features."""
    X, y = stream(sum(lengths), 10)
    other = np.repeat(np.arange(len(lengths)) % 2, lengths) == 1
    X[other] = (X / X.std(axis=0))[other, ::-1] * X.std(axis=0)
    return X, y


def test_a_fast_concept_gets_a_short_span_and_a_still_one_all():
    rng, fast, still = np.random.default_rng(0), sm.KNNClassifier(), sm.KNNClassifier()
    y, X = rng.integers(2, size=4000), rng.uniform(size=(4000, 2))
    still.learn_many(X, (5 * X).astype(int).sum(axis=1) % 2)
    X[:, 0] = (0.2 * X[:, 0] + 0.5 * y + np.arange(4000) / 800) % 1
    assert hits(fast, X, y)[2000:].mean() > 0.95
    assert (fast.status().span, still.status().span) == (96, 4000)


@pytest.mark.parametrize("managed", [True, False])
def test_a_rare_class_stays_unless_the_window_just_slides(managed):
    X, model = stream(2000)[0], sm.KNNClassifier(window_size=200, adaptive_memory=managed)
    model.learn_many(X, np.arange(2000) % 150 == 3)
    stored = model.neighbors_one(X[0], 1000)
    assert len(stored) == 200 and sum(n.y for n in stored) == (14 if managed else 2)
    assert managed or sorted(n.age for n in stored) == list(range(1, 201))


@pytest.mark.parametrize(
    ("kind", "length", "cost"), [("empty", 3000, 0.02), ("labels", 30, 0.02), ("labels", 300, 0.12)]
)
def test_an_outage_or_a_burst_destroys_nothing(kind, length, cost):
    (X, y), rng, model = (
        stream(2500, 10),
        np.random.default_rng(0),
        sm.KNNClassifier(window_size=2000),
    )
    model.learn_many(X[:2000], y[:2000])
    expected = hits(copy.deepcopy(model), X[2000:], y[2000:]).mean()
    rows = X[rng.integers(2000, size=length)] * (np.nan if kind == "empty" else 1)
    model.learn_many(rows, rng.integers(4, size=length))
    assert hits(model, X[2000:], y[2000:]).mean() > expected - cost
    assert model.status().samples_stored > 1400


def test_new_classes_do_not_erase_old_ones():
    (X, y, queries), model = clusters(20, 25), sm.KNNClassifier()
    order, (more, who, _) = np.random.default_rng(0).permutation(500), clusters(300, 1, seed=1)
    model.learn_many(X[order], y[order])
    model.learn_many(more, who + 100)
    assert (
        np.mean(model.predict_many(queries) == np.arange(20)) > 0.9 and not model.status().changes
    )


@pytest.mark.parametrize("model_class", [sm.KNNClassifier, sm.KNNRegressor])
def test_a_returning_concept_is_picked_up_faster_than_a_new_one(model_class, caplog):
    (X, y), model = concepts(1000, 2000, 300), model_class(window_size=1500)
    with caplog.at_level(logging.INFO, "streamml"):
        misses = np.abs(np.subtract(predictions(model, X, y)[1:], y[1:]))
    assert misses[3000:].mean() < 0.85 * misses[1000:1300].mean()
    status = model.status()
    assert status.changes == pytest.approx((1000, 3000), abs=30)
    assert status.samples_stored + status.samples_aside <= 1500
    assert [record.getMessage().split(" at ")[0] for record in caplog.records] == [
        "the concept changed",
        "an earlier concept returned",
    ]


def test_batches_and_copies_agree_through_changes_and_late_columns(learner_class, rank):
    X, y = concepts(800, 400)
    X[:900, 5] = np.nan
    one, many = (sm.KNNClassifier(learner_class(rank=rank), window_size=600) for _ in range(2))
    predictions(one, X, y)
    for part in np.split(np.arange(1200), [530, 830, 905]):
        many.learn_many(X[part], np.array(y)[part].tolist())
        many = copy.deepcopy(many)
        assert sum(many.status()[5:7]) <= 600
    assert state_of(one) == state_of(many) and one.status().changes


@pytest.mark.parametrize(
    "detector",
    [
        drift.binary.FHDDM(),
        drift.binary.HDDMA(),
        drift.KSWIN(),
        drift.DummyDriftDetector("random", 60, 20, True),
    ],
    ids=str,
)
def test_a_detector_sees_the_change_and_is_repeatable(detector):
    first, second = (sm.KNNClassifier(sm.OnlineITML(drift_detector=detector)) for _ in range(2))
    for model in first, second:
        model.learn_many(*concepts(700, 200))
    assert first.status().changes == pytest.approx((700,), abs=30)
    assert state_of(first) == state_of(second)


def test_the_memory_and_the_probabilities_are_drawn():
    model = sm.KNNClassifier()
    model.learn_many(*concepts(640, 320))
    span, stored, aside, change = sm.plot.span(model).lines
    assert stored.get_ydata()[-1] + aside.get_ydata()[-1] == span.get_xdata()[-1] == 960
    assert change.get_xdata()[0] == model.status().changes[0]
    assert sm.plot.reliability(model).lines[1].get_xydata()[-1] == pytest.approx([1, 1], abs=0.1)
