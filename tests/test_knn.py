import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dicts, hits, mahalanobis, predictions, state_of, stream, trained
from river import drift, neighbors

import streamml as sm


def test_search_is_exact_under_the_current_metric(learner_class, rank):
    X, y = stream(400)
    rows, model = (
        dicts(X),
        sm.KNNClassifier(learner_class(rank=rank), window_size=70, adaptive_memory=False),
    )
    model.learn_many(rows[:5], y[:5])
    for t in range(5, 400):
        window = np.arange(max(t - 70, 0), t)
        distances = mahalanobis(X[window], X[t], model.learner.matrix)
        found = model.neighbors_one(rows[t], 5)
        assert [t - n.age for n in found] == window[np.argsort(distances)[:5]].tolist()
        assert [n.distance for n in found] == pytest.approx(np.sort(distances)[:5])
        assert [(n.x, n.y) for n in found] == [(rows[t - n.age], y[t - n.age]) for n in found]
        if t % 3 == 0:
            model.learn_pair(rows[t], rows[t - 1], y[t] == y[t - 1])
        if t % 5 == 0:
            model.learner.learn_triplet(*rows[t - 2 : t + 1])
        model.learn_one(rows[t], y[t])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (sm.KNNClassifier(adaptive_vote=False), neighbors.KNNClassifier()),
        (
            sm.KNNClassifier(weighted=False, n_neighbors=40),
            neighbors.KNNClassifier(40, weighted=False),
        ),
        (sm.KNNRegressor(weighted=False), neighbors.KNNRegressor()),
        *(
            (sm.KNNRegressor(aggregation_method=m), neighbors.KNNRegressor(aggregation_method=m))
            for m in ("mean", "median", "weighted_mean")
        ),
    ],
)
def test_votes_agree_with_rivers_under_the_same_metric(ours, theirs):
    X, y = stream(220)
    ours, theirs = ours.clone(), theirs.clone({"engine": neighbors.LazySearch(1000)})
    method = "predict_proba_one" if isinstance(ours, sm.KNNClassifier) else "predict_one"
    assert ours.predict_one({"f0": 1}) == theirs.predict_one({"f0": 1})
    assert getattr(ours, method)({"f0": 1}) == getattr(theirs, method)({"f0": 1})
    ours.learn_many(dicts(X[:200]), y[:200])
    for x, label in zip(dicts(X[:200]), y, strict=False):
        theirs.learn_one(ours.learner.transform_one(x), label)
    for x in dicts(X[200:]):
        expected = getattr(theirs, method)(ours.learner.transform_one(x))
        assert getattr(ours, method)(x) == pytest.approx(expected)


def test_the_adaptive_vote_learns_to_favour_recent_samples():
    rng = np.random.default_rng(0)
    y = np.repeat(rng.integers(2, size=200), 10)
    X = rng.normal(size=(2000, 2))
    options = {"window_size": 20}
    fixed = hits(sm.KNNClassifier(adaptive_vote=False, **options), X, y).mean()
    assert hits(sm.KNNClassifier(**options), X, y).mean() > fixed + 0.05


def test_the_evidence_explains_the_prediction():
    model, x = trained(sm.KNNClassifier()), dicts(stream(1, seed=3)[0])[0]
    found, shares = model.neighbors_one(x), model.predict_proba_one(x)
    voted = {n.y: shares[n.y] / sum(shares[c] for c in {n.y for n in found}) for n in found}
    assert voted == pytest.approx({c: sum(n.weight for n in found if n.y == c) for c in voted})
    assert model.predict_one(x) == max(shares, key=shares.get)
    lines = [line.split() for line in model.debug_one(x, decimals=9).splitlines()]
    table = {line[0]: line[2:] for line in lines if line and line[0] in x}
    parts = np.array(
        [[cell.strip("(%)") for cell in cells[1::2]] for cells in table.values()], float
    )
    shown = sorted(sorted(found, key=lambda n: -n.weight)[:6], key=lambda n: n.distance)
    assert parts.min() >= 0 and parts.sum(axis=0) == pytest.approx([100] * 6, abs=3)
    assert np.array(table["f0"][::2], float) == pytest.approx([n.x["f0"] for n in shown], abs=1e-8)
    assert "additive" in lines[-2]
    assert lines[-1] == ["Prediction:", str(model.predict_one(x))]


def test_asking_changes_nothing(learner_class):
    X, y = stream(400)
    quiet, asked, rows = (
        sm.KNNClassifier(learner_class()),
        sm.KNNClassifier(learner_class()),
        dicts(X),
    )
    for t, (x, label) in enumerate(zip(rows, y, strict=True)):
        asked.predict_proba_one({"unknown": 1.0, **rows[t // 2]})
        asked.learner.transform_one(x)
        asked.debug_one(x)
        asked.predict_one(rows[t - t % 2])
        for model in quiet, asked:
            model.learn_one(x, label)
    assert state_of(asked) == state_of(quiet)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, list, np.array])
@pytest.mark.parametrize("model_class", [sm.KNNClassifier, sm.KNNRegressor])
def test_mini_batches_equal_single_calls(learner_class, convert, model_class):
    X, y = stream(1200)
    X[:150, 4] = X[::7, 1] = np.nan
    rows, weights = X if convert is np.array else dicts(X), np.arange(1200.0) % 3
    many, one = model_class(learner_class()), model_class(learner_class())
    for part in slice(0, 1), slice(1, 1001), slice(1001, 1001), slice(1001, 1200):
        many.learn_many(convert(rows[part]), y[part], w=weights[part])
    A, B, C = (rows[start : start + 300] for start in (0, 300, 600))
    many.learner.learn_pairs(convert(A), convert(B), np.array(y[:300]) > 1)
    many.learner.learn_pairs(convert(A), convert(C), distance=weights[:300])
    many.learner.learn_triplets(convert(A), convert(B), convert(C), w=2)
    for x, label, w in zip(rows, y, weights.tolist(), strict=True):
        one.learn_one(x, label, w=w)
    for i in range(300):
        one.learn_pair(A[i], B[i], y[i] > 1)
    for i in range(300):
        one.learn_pair(A[i], C[i], distance=weights[i])
    for i in range(300):
        one.learn_triplet(A[i], B[i], C[i], w=2)
    assert state_of(many) == state_of(one)
    assert list(many.predict_many(convert(B))) == [one.predict_one(x) for x in B]
    mapped = many.learner.transform_many(convert(B))
    assert type(mapped) is (np.ndarray if convert in (list, np.array) else convert)
    np.testing.assert_allclose(
        mapped, [list(one.learner.transform_one(x).values()) for x in B], atol=1e-12
    )


def test_frames_keep_their_index():
    model, frame = trained(sm.KNNClassifier()), pd.DataFrame(dicts(stream(3)[0]), list("xyz"))
    for method in model.predict_many, model.predict_proba_many, model.learner.transform_many:
        assert list(method(frame).index) == list("xyz")
    assert list(model.predict_proba_many(frame).columns) == model.classes


def test_regression_learns_its_metric(learner_class):
    X = stream(1500, 10)[0]
    y = np.sin(200 * X[:, 0])
    learned, fixed = (sm.KNNRegressor(learner_class(learning_rate=rate)) for rate in (1.0, 1e-12))
    errors = [abs(predictions(model, X, y) - y)[500:].mean() for model in (learned, fixed)]
    assert errors[0] < errors[1] / 3


def test_recovery_from_concept_drift(learner_class):
    X, y = stream(3000, 10)
    X[2000:] = X[2000:, ::-1] * X.std(axis=0) / X.std(axis=0)[::-1]
    watched, unwatched = (
        hits(sm.KNNClassifier(learner_class(drift_detector=detector)), X, y)
        for detector in (None, drift.NoDrift())
    )
    assert watched[2300:].mean() > 0.9
    assert watched[2000:].mean() > unwatched[2000:].mean() + 0.1
    assert np.array_equal(watched[:2000], unwatched[:2000])


@pytest.mark.parametrize("detector", [drift.binary.DDM(), drift.PageHinkley()], ids=str)
def test_other_detectors_start_a_new_concept_too(detector):
    X, y = stream(1500)
    model = sm.KNNRegressor(sm.OnlineITML(drift_detector=detector))
    model.learn_many(X, np.where(np.arange(1500) < 1200, y, 3 - np.array(y)))
    assert max(n.age for x in X[:50] for n in model.neighbors_one(x)) < 350


def test_a_trained_learner_brings_its_window_and_is_not_changed_by_the_constructor():
    learner = trained(sm.OnlineITML())
    before, model = state_of(learner), sm.KNNClassifier(learner, window_size=10, n_neighbors=20)
    assert model.learner is learner and state_of(learner) == before
    assert sorted(n.age for n in model.neighbors_one({"f0": 0})) == list(range(1, 11))


def test_a_question_under_other_settings_discards_nothing():
    (X, y), model = stream(500), sm.KNNClassifier()
    model.learn_many(X, y)
    before = state_of(model)
    small = sm.KNNClassifier(model.learner, window_size=10, n_neighbors=3)
    numeric = sm.KNNRegressor(model.learner, aggregation_method="weighted_mean")
    assert [n.age <= 10 for n in small.neighbors_one(X[0])] == [True] * 3
    assert numeric.predict_one(X[0]) == pytest.approx(y[0])
    assert state_of(model) == before
    model.learn_one(X[0], y[0])
    assert small.neighbors_one(X[0])[0][2::2] == (0.0, 1)


def test_a_second_model_searches_exactly_after_a_step_that_was_planned_and_not_taken():
    rng, model = np.random.default_rng(0), sm.KNNClassifier()
    X = rng.normal(size=(300, 4))
    model.learn_many(X, X[:, 0] > 0)
    other = sm.KNNClassifier(model.learner, n_neighbors=3)
    for query in rng.normal(size=(30, 4)):
        model.learn_triplet(*rng.normal(size=(3, 4)))
        with pytest.raises(TypeError):
            other.predict_one("no row")
        model.predict_one(query)
        model.learn_triplet(X[3], X[4], X[4])
        nearest = np.argsort([model.learner.distance(query, x) for x in X])[:5]
        found = [neighbor.x[0] for neighbor in other.neighbors_one(query, 5)]
        assert found == X[nearest, 0].tolist()
