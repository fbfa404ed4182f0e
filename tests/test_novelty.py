"""The anomaly detector, and River's outlier factor on our engine."""

import numpy as np
import pandas as pd
import pytest
from helpers import dicts, state_of, stream
from river import anomaly
from sklearn.metrics import roc_auc_score

import streamml as sm


def test_a_score_is_a_rank_that_stays_steady_while_the_metric_moves(learner_class):
    (X, y), detector, scores = stream(3000), sm.KNNAnomalyDetector(learner_class()), []
    for x, label in zip(X, y, strict=True):
        scores.append(detector.score_one(x))
        detector.learn_one(x, label)
    for part in scores[1000:2000], scores[2000:]:
        assert np.quantile(part, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.1)
    far = [detector.score_one(X.std(axis=0) * size) for size in (10, 20, 40)]
    assert 0.99 < far[0] < far[1] < far[2] < 1


def test_labels_show_which_features_matter_even_among_unlabelled_rows():
    rng, found = np.random.default_rng(0), []
    X, y = rng.normal(size=(1400, 8)), rng.integers(2, size=1400)
    X[:, 0] = 0.3 * X[:, 0] + np.where(np.arange(1400) < 1200, 2 * y - 1, 0)
    for targets in None, [label if i % 3 else None for i, label in enumerate(y[:1000])]:
        detector = sm.KNNAnomalyDetector()
        detector.learn_many(X[:1000], targets)
        found.append(roc_auc_score(np.arange(400) >= 200, detector.score_many(X[1000:])))
    assert found[1] > max(0.9, found[0] + 0.1)


def test_a_new_category_and_a_change_in_a_constant_are_novel():
    detector = sm.KNNAnomalyDetector()
    X = np.random.default_rng(0).normal(size=(300, 30))
    rows = [x | {"door": "ab"[i % 2], "leak": 1e-6} for i, x in enumerate(dicts(X))]
    detector.learn_many(rows)
    assert detector.score_one(rows[0]) < 0.5 > detector.score_one(rows[0] | {"door": None})
    assert detector.score_one(rows[0] | {"door": "c"}) > 0.99
    assert detector.score_one(rows[0] | {"leak": 1e-3}) > 0.99


def test_it_works_in_a_quantile_filter():
    model = anomaly.QuantileFilter(sm.KNNAnomalyDetector(), q=0.98)
    rows = dicts(stream(600)[0])
    for x in rows[:500]:
        model.learn_one(x)
    assert np.mean([model.classify(model.score_one(x)) for x in rows[500:]]) < 0.1
    assert model.classify(model.score_one(rows[0] | {"f0": 1.0}))


@pytest.mark.parametrize("continuous", [False, True])
def test_batches_single_rows_and_saved_models_agree(continuous, tmp_path):
    X, y = stream(400)
    y = [None if i % 4 == 0 else X[i, 0] if continuous else y[i] for i in range(400)]
    single, batch = sm.KNNAnomalyDetector(), sm.KNNAnomalyDetector()
    for x, target in zip(dicts(X), y, strict=True):
        single.learn_one(x, target)
    batch.learn_many(pd.DataFrame(dicts(X[:150])), y[:150])
    sm.save(batch, tmp_path / "model")
    batch = sm.load(tmp_path / "model")
    with pytest.raises(ValueError, match="row 1 of X"):
        batch.learn_many([{"f0": 1.0}, {"f0": np.inf}])
    batch.learn_many(dicts(X[150:]), y[150:])
    assert state_of(batch) == state_of(single)


def test_the_engine_takes_items_without_a_target():
    model = anomaly.LocalOutlierFactor(engine=sm.LearnedSearch(window_size=60))
    for a, b in np.random.default_rng(0).random((100, 2)).tolist():
        model.learn_one({"a": a, "b": 1000 * b})
    assert model.score_one({"a": 9, "b": 500}) > 3 > model.score_one({"a": 0.5, "b": 500})
    assert model._nn.refresh_targets() == set()


def test_a_bad_batch_changes_nothing():
    detector, X = sm.KNNAnomalyDetector(), stream(200)[0]
    before = state_of(detector)
    with pytest.raises(TypeError, match="row 199 of y"):
        detector.learn_many(X, [*X[:199, 0], "cat"])
    with pytest.raises(ValueError, match="pass the limit"):
        detector.learn_many([{(i, j): j + 0.5 for j in range(600)} for i in range(2)])
    assert state_of(detector) == before


def test_rows_without_a_target_make_no_class():
    (X, y), detector = stream(200), sm.KNNAnomalyDetector()
    detector.learn_many(X, [label if i % 2 else None for i, label in enumerate(y)])
    model = sm.KNNClassifier(detector.learner)
    probabilities = model.predict_proba_one(X[1])
    assert sorted(probabilities) == sorted(model.classes) == [0, 1, 2, 3]
    assert sum(probabilities.values()) == pytest.approx(1) and model.predict_one(X[1]) == y[1]


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def late_alarms(model, rows):
    flags = []
    for x in rows:
        flags.append(model.classify(model.score_one(x)))
        model.learn_one(x)
    return np.mean(flags[len(flags) // 2 :])


def test_a_tight_group_of_outliers_stays_unusual():
    X, detector = normal(1000, 2), sm.KNNAnomalyDetector()
    X[25::50] = [50, 0] + 0.1 * normal(20, 2)
    detector.learn_many(X)
    assert detector.score_one([50.0, 0.0]) > 0.95
    assert len(detector.neighbors_one(X[0])) == 100


def test_a_threshold_filter_fires_at_its_rate():
    model = anomaly.ThresholdFilter(sm.KNNAnomalyDetector(), 0.99)
    assert 0.002 < late_alarms(model, normal(5000, 4)) < 0.03


@pytest.mark.parametrize("extra", [lambda i: "uvw"[i * i % 7 % 3], lambda i: 1.7e9 + 60 * i])
def test_a_quantile_filter_locks_no_ordinary_rows_out(extra):
    rows = [{"a": a, "b": extra(i)} for i, a in enumerate(normal(1500, 1)[:, 0].tolist())]
    model = anomaly.QuantileFilter(sm.KNNAnomalyDetector(), q=0.99)
    assert 0 < late_alarms(model, rows) < 0.06
    assert model.classify(model.score_one(rows[-1] | {"a": 9.0}))


def test_the_oddest_feature_comes_first():
    detector = sm.KNNAnomalyDetector()
    detector.learn_many([{"heat": a, "flow": b} for a, b in normal(300, 2)])
    lines = detector.debug_one({"heat": 0.0, "flow": 9.0}).splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["flow", "heat"]


def test_rows_without_a_label_do_not_vote():
    detector = sm.KNNAnomalyDetector()
    X = normal(300, 3)
    detector.learn_many(X, [None if i % 10 else x > 0 for i, x in enumerate(X[:, 0])])
    assert set(sm.KNNClassifier(detector.learner).predict_many(X)) == {False, True}
