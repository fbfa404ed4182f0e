"""The anomaly detector, and River's outlier factor on our engine."""

import concurrent.futures
import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import dicts, state_of, stream
from river import anomaly
from sklearn.metrics import roc_auc_score

import streamml as sm
from streamml._encoder import unfamiliar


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
    assert detector.score_one(rows[0]) < 0.5
    assert detector.score_one(rows[0] | {"door": None}) > 0.99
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


FILTERS = {
    "threshold": lambda level: anomaly.ThresholdFilter(sm.KNNAnomalyDetector(), level),
    "quantile": lambda level: anomaly.QuantileFilter(sm.KNNAnomalyDetector(), level),
}
# Each takes a row's number and its two normal values.
CHANGES = {
    "none": lambda i, a, b: {"a": a, "b": b},
    "quiet start": lambda i, a, b: {"a": a, "b": b} if i > 300 else {"a": a / 99, "b": b / 99},
    "shift": lambda i, a, b: {"a": a + 30 * (i > 700), "b": b},
    "trend": lambda i, a, b: {"a": a + i / 200, "b": b},
    "lost column": lambda i, a, b: {"a": a, "b": b if i < 700 else None},
    "new category": lambda i, a, b: {"a": a, "b": "uvw"[(b > 0) + (b > 0.8 and i > 700)]},
    "ids": lambda i, a, b: {"a": a, "b": f"id{i}"},
    "meter replaced": lambda i, a, b: {"a": a, "b": 10 * i + b + 1e5 * (i > 700)},
}


@pytest.mark.filterwarnings("ignore:feature")
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("kind", "level"), [("threshold", 0.95), ("quantile", 0.98)])
def test_a_filter_keeps_its_alarm_rate_through_a_change(kind, level, change):
    rows = [CHANGES[change](i, a, b) for i, (a, b) in enumerate(normal(4000, 2).tolist())]
    model = FILTERS[kind](level)
    scores = []
    for x in rows[:2000]:
        model.learn_one(x)
    for x in rows[2000:]:
        scores.append(model.score_one(x))
        model.learn_one(x)
    assert (1 - level) / 2 < np.mean(np.array(scores) >= level) < 2 * (1 - level)
    # A quantile filter's own threshold remembers the alarms of the change, so it may flag fewer.
    assert np.mean([model.classify(score) for score in scores]) < 2 * (1 - level)
    assert model.classify(model.score_one(rows[-1] | {"a": -99.0}))


def detector_of(rows):
    detector = sm.KNNAnomalyDetector()
    detector.learn_many(rows)
    return detector


def test_a_burst_of_odd_rows_does_not_excuse_itself():
    scores = detector_of(normal(1000, 2)).score_many(normal(600, 2) + 9)
    assert scores[:250].min() > 0.99 and np.median(scores[-100:]) < 0.9


def plant(i, a, b):
    return {
        "heat": a,
        "count": int(20 + 3 * b),
        "host": f"h{i * 37 % 90}",
        "meter": 10 * i + b,
        "when": datetime.datetime(2024, 1, 1) + datetime.timedelta(minutes=i),
    }


@pytest.mark.parametrize(
    ("name", "value", "word"),
    [
        ("heat", None, "missing"),
        ("heat", "n/a", "missing"),
        ("host", None, "missing"),
        ("when", None, "missing"),
        ("heat", "ERROR", "unreadable"),
        ("count", "many", "unreadable"),
        ("when", "never", "unreadable"),
        ("host", "intruder", "new"),
        ("meter", 10_200, "jump"),
        ("meter", 1e6, "jump"),
        ("fault", 1.0, "unknown"),
    ],
)
def test_a_rare_sign_is_noticed_and_explained(name, value, word):
    detector = detector_of([plant(i, a, b) for i, (a, b) in enumerate(normal(1000, 2).tolist())])
    usual = plant(1000, 0.0, 0.0)
    assert detector.score_one(usual) < 0.9
    assert detector.score_one(usual | {name: value}) > 0.99
    first_line = detector.debug_one(usual | {name: value}).splitlines()[1].split()
    assert (first_line[0], first_line[-1]) == (name, word)


def test_a_key_that_is_left_out_is_a_gap_and_an_array_may_hold_a_word():
    assert detector_of(dicts(normal(300, 2))).score_one({"f0": 0.0}) > 0.99
    assert detector_of(normal(300, 2)).score_one([0.0, "ERROR"]) > 0.99


def test_a_usual_sign_means_nothing_and_hides_nothing():
    X = normal(600, 2).tolist()
    rows = [{"a": a, "b": b if i % 3 else None, "id": f"u{i}"} for i, (a, b) in enumerate(X)]
    detector = detector_of(rows)
    assert detector.score_one({"a": 0.0, "b": None, "id": "next"}) < 0.8
    assert detector.score_one({"a": None, "b": 0.0, "id": "next"}) > 0.99
    assert detector.score_one({"a": 9.0, "b": 0.0, "id": "next"}) > 0.99


def test_a_meter_may_rise_for_each_row_that_was_not_learned():
    rows = [{"a": a, "meter": 10 * i + b} for i, (a, b) in enumerate(normal(1200, 2).tolist())]
    assert np.mean(detector_of(rows[:1000]).score_many(rows[1000:]) > 0.99) < 0.05


@pytest.mark.parametrize("row", [{}, {"heat": None, "door": None}, {"heat": "hot", "door": 3}])
def test_any_row_that_is_scored_is_explained(row):
    detector = detector_of([{"heat": a, "door": "shut"} for a in normal(100, 1)[:, 0]])
    score = detector.score_one(row)
    assert detector.debug_one(row).endswith(f"Score: {score:.3f}")


def test_only_the_first_scoring_of_a_row_changes_the_detector():
    detector, X = detector_of(normal(100, 2)), normal(200, 2, seed=1)
    for x in X:
        score = detector.score_one(x)
    before = state_of(detector)
    assert detector.score_one(X[-1]) == score
    detector.debug_one(X[0]), detector.neighbors_one(X[0]), detector.learn_one(X[0], w=0)
    with pytest.raises(ValueError, match="row 1 of X"):
        detector.score_many([[0.0, 0.0], [0.0, np.inf]])
    with pytest.raises(ValueError, match="has held numbers"):
        detector.learn_one([0.0, "ERROR"])
    assert state_of(detector) == before


def test_scoring_goes_alike_in_batches_and_after_saving(tmp_path):
    rows = [plant(i, a, b) for i, (a, b) in enumerate(normal(500, 2).tolist())]
    single, batch = detector_of(rows[:200]), detector_of(rows[:200])
    expected = [single.score_one(x) for x in rows[200:]]
    found = batch.score_many(rows[200:350]).tolist()
    sm.save(batch, tmp_path / "model")
    batch = sm.load(tmp_path / "model")
    assert found + batch.score_many(rows[350:]).tolist() == expected
    assert state_of(batch) == state_of(single)


def test_threads_may_score_while_one_learns():
    detector, X = detector_of(normal(1000, 2)), normal(900, 2, seed=1)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        learning = pool.map(detector.learn_one, X[:300])
        scores = list(pool.map(detector.score_one, X[300:]))
        list(learning)
    assert np.median(scores) == pytest.approx(0.5, abs=0.1)
    assert state_of(pickle.loads(pickle.dumps(detector))) == state_of(detector)


def test_a_weight_counts_as_in_the_other_models():
    (X, y), w = stream(200), np.arange(200) % 3
    detector, single = sm.KNNAnomalyDetector(), sm.KNNAnomalyDetector()
    detector.learn_many(X, y, w)
    for x, label, weight in zip(X, y, w, strict=True):
        single.learn_one(x, label, weight)
    unweighted = sm.KNNAnomalyDetector()
    unweighted.learn_many(X[w > 0], np.array(y)[w > 0].tolist())
    assert state_of(single) == state_of(detector)
    assert detector.status().samples_stored == unweighted.status().samples_stored
    assert not np.allclose(detector.learner.matrix, unweighted.learner.matrix)


def test_a_forgotten_category_leaves_no_hash_and_is_new_again():
    rows = [{"a": a, "user": "uv"[i % 2]} for i, a in enumerate(normal(400, 1)[:, 0].tolist())]
    rows[5] = {"a": 0.0, "user": "secret"}
    detector = detector_of(rows)
    key = np.int64(unfamiliar.value_keys(rows[5])["user"]).tobytes()
    assert key in pickle.dumps(detector)
    assert detector.forget_one(rows[5]) == detector.forget_one(rows[6]) == 1
    assert key not in pickle.dumps(detector)
    assert detector.score_one(rows[5]) > 0.99 > detector.score_one(rows[6])


def test_a_detector_catches_up_with_a_learner_that_has_rows():
    rows = [{"a": a, "b": "uv"[i % 2]} for i, a in enumerate(normal(600, 1)[:, 0].tolist())]
    detector = sm.KNNAnomalyDetector(detector_of(rows[:400]).learner)
    assert np.median(detector.score_many(rows[400:])) == pytest.approx(0.5, abs=0.15)
    assert detector.score_one({"a": 0.0, "b": "w"}) > 0.99


def test_old_distances_in_another_unit_are_measured_afresh():
    detector = sm.KNNAnomalyDetector(n_neighbors=3)
    detector.learn_many(normal(600, 4))
    state = detector.__getstate__()
    shrunk = {"count": 599, "distances": state["learned"]["ranks"]["distances"] / 2}
    opened = object.__new__(sm.KNNAnomalyDetector)
    opened.__setstate__(state | {"format_version": 3, "learned": shrunk})
    assert np.median(opened.score_many(normal(200, 4, seed=1))) == pytest.approx(0.5, abs=0.15)
