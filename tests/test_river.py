"""The models as citizens of River."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dicts, hits, predictions, state_of, stream, trained
from river import (
    checks,
    cluster,
    compose,
    datasets,
    drift,
    ensemble,
    evaluate,
    linear_model,
    metrics,
    model_selection,
    neighbors,
    preprocessing,
    utils,
)
from sklearn.metrics import adjusted_rand_score

import streamml as sm

ESTIMATORS = [
    sm.OnlineITML(),
    sm.OnlineDRIFT(),
    sm.OnlineITML(rank=2),
    sm.OnlineDRIFT(rank="diagonal"),
    sm.KNNClassifier(),
    sm.KNNClassifier(sm.OnlineDRIFT()),
    sm.KNNRegressor(),
    sm.KNNAnomalyDetector(),
    sm.Index(),
    sm.LearnedSearch(),
    neighbors.KNNClassifier(engine=sm.LearnedSearch()),
]


def score(model, rows=800, **options):
    data = datasets.ImageSegments().take(rows)
    return evaluate.progressive_val_score(data, model, metrics.Accuracy(), **options).get()


def rivers_knn():
    return neighbors.KNNClassifier(engine=neighbors.LazySearch(1000))


@pytest.mark.parametrize("model", ESTIMATORS, ids=str)
def test_check_estimator(model, monkeypatch):
    X = stream(5000)[0]
    is_fraud = abs(X[:, 0]) > 2.5 * X[:, 0].std()
    frauds = list(zip(dicts(X), is_fraud.tolist(), strict=True))
    # River would download its data for a detector.
    monkeypatch.setattr(datasets.CreditCard, "__iter__", lambda self: iter(frauds))
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_a_pipeline_trains_the_next_step_on_transformed_rows(learner_class):
    (X, y), one, many = stream(50), trained(learner_class()), trained(learner_class())
    expected = one.transform_one(dicts(X)[0])
    single, batch = one | sm.KNNClassifier(), many | sm.KNNClassifier()
    single.learn_one(dicts(X)[0], y[0])
    batch.learn_many(pd.DataFrame(dicts(X)), pd.Series(y))
    for pipeline in single, batch:
        assert pipeline[-1].neighbors_one(expected)[0].x == pytest.approx(expected)


def test_transformed_rows_stay_valid_for_a_later_step(learner_class):
    assert (
        score(learner_class() | rivers_knn())
        > score(preprocessing.StandardScaler() | rivers_knn()) - 0.02
    )
    learner, x = trained(learner_class()), {"f3": 1.0, "f0": 2.0}
    assert list(learner.transform_one(x)) == learner.features


def test_in_front_of_a_linear_model():
    regression = (
        sm.OnlineITML()
        | preprocessing.StandardScaler()
        | linear_model.LinearRegression(intercept_lr=0.1)
    )
    assert (
        evaluate.progressive_val_score(datasets.TrumpApproval(), regression, metrics.MAE()).get()
        < 1.5
    )


def test_in_front_of_a_clusterer():
    X, y = stream(1500)
    # KMeans draws its centres over a set of the keys, and only numbers come in a fixed order.
    rows = [dict(enumerate(row)) for row in X.tolist()]

    def agreement(seed, **options):
        clusterer = cluster.KMeans(4, halflife=0.05, sigma=0.1, seed=seed)
        made = predictions(sm.OnlineITML(**options) | clusterer, rows, y)
        return adjusted_rand_score(y[1000:], made[1000:])

    gains = [agreement(seed) - agreement(seed, learning_rate=1e-12) for seed in range(5)]
    assert sum(gains) / len(gains) > 0.15


def test_weights_pass_through_a_pipeline():
    piped, direct = compose.Discard("none") | sm.KNNClassifier(), sm.KNNClassifier()
    X, y = stream(100)
    for x, label in zip(dicts(X), y, strict=True):
        piped.learn_one(x, label, w=3)
        direct.learn_one(x, label, w=3)
    assert state_of(piped[-1]) == state_of(direct) != state_of(trained(sm.KNNClassifier(), 100))


def test_clones():
    model = trained(sm.KNNClassifier(sm.OnlineDRIFT(prior=trained(sm.OnlineITML()))))
    assert state_of(model.clone(include_attributes=True)) == state_of(model)
    assert model.clone().predict_one({"f0": 1}) is None
    assert model.clone().learner.prior.features == model.learner.features
    changed = model.clone({"n_neighbors": 2}, include_attributes=True)
    assert len(changed.neighbors_one({"f0": 1})) == 2
    with pytest.raises(AttributeError, match="rank cannot be changed"):
        model.learner.clone({"rank": 2}, include_attributes=True)


def test_mutate_takes_effect_and_is_checked():
    model, (X, y) = trained(sm.KNNClassifier()), stream(20)
    model.mutate({"n_neighbors": 2, "window_size": 50, "learner": {"learning_rate": 1e-12}})
    before = model._engine.bound().metric.matrix(True)
    model.learn_many(dicts(X), y)
    after = model._engine.bound().metric.matrix(True)  # the same but for its overall scale
    assert after / after[0, 0] == pytest.approx(before / before[0, 0])
    assert len(model.neighbors_one({"f0": 1})) == 2
    with pytest.raises(ValueError, match="learning_rate"):
        model.mutate({"learner": {"learning_rate": -1.0}})
    assert model.learner.learning_rate == 1e-12


def test_delayed_labels(learner_class):
    assert score(sm.KNNClassifier(learner_class()), delay=50) > 0.83


def test_ensembles_and_a_scaler_that_starts_with_zeros(learner_class):
    model = preprocessing.StandardScaler() | sm.KNNClassifier(learner_class())
    assert score(ensemble.BaggingClassifier(model, n_models=3, seed=0)) > 0.87
    assert score(drift.DriftRetrainingClassifier(sm.KNNClassifier(learner_class()))) > 0.85


def test_model_selection():
    grid = {"n_neighbors": [3, 5], "learner": [(sm.OnlineITML, {"learning_rate": [1e-9, 1.0]})]}
    models = utils.expand_param_grid(sm.KNNClassifier(), grid)
    selector = model_selection.SuccessiveHalvingClassifier(models, metrics.Accuracy(), budget=3000)
    X, y = stream(1500, 12)
    predictions(selector, dicts(X), y)
    assert selector.best_model.learner.learning_rate == 1.0


@pytest.mark.parametrize("k", [1, 9])
def test_the_engine_gives_rivers_knn_our_search(k):
    X, y = stream(400)
    theirs = neighbors.KNNClassifier(k, sm.LearnedSearch(window_size=100), cleanup_every=50)
    rows = dicts(X)
    assert hits(theirs, rows, y)[200:].mean() > 0.8
    items, distances = theirs._nn.search((rows[0], None), k)
    expected = sorted((theirs._nn.dist_func(rows[0], rows[i]), i) for i in range(300, 400))[:k]
    assert distances == pytest.approx([distance for distance, _ in expected])
    assert items == [(rows[i], y[i]) for _, i in expected]
    for twin in (
        pickle.loads(pickle.dumps(theirs)),
        copy.deepcopy(theirs),
        theirs.clone(include_attributes=True),
    ):
        assert [twin.predict_one(x) for x in rows] == [theirs.predict_one(x) for x in rows]
    assert theirs.clone().predict_one(rows[0]) is None


def test_the_engine_serves_rivers_regressor():
    X = stream(1000)[0]
    made = predictions(
        neighbors.KNNRegressor(engine=sm.LearnedSearch()), dicts(X), X[:, 0].tolist()
    )
    assert abs(made - X[:, 0])[500:].mean() < 0.1 * X[:, 0].std()


def test_the_engine_returns_the_item_that_it_found():
    engine = sm.LearnedSearch()
    engine.append(({"a": "0"}, "zero")), engine.append(({"a": "10"}, "ten"))
    engine.learner.learn_one({"a": 4.0}, "four")
    items = [({"a": "10"}, "ten"), ({"a": 4.0}, "four"), ({"a": "0"}, "zero")]
    assert engine.search(({"a": 10.0}, None), 3)[0] == items


def test_rivers_memory_count_is_of_the_model_alone():
    model = trained(sm.KNNClassifier())
    model.predict_one({"f0": 1.0})
    assert model._raw_memory_usage < 2 * 10**6


def test_a_repr_shows_the_learners_options():
    assert "rank=8" in repr(sm.KNNClassifier(sm.OnlineITML(rank=8)))


def test_a_clone_takes_a_new_prior_or_says_that_it_cannot():
    X, first, second = stream(300)[0], trained(sm.OnlineITML()), sm.OnlineITML()
    second.learn_many(dicts(X), X[:, 2] > 0)
    warm, (a, b) = sm.OnlineITML(prior=first), dicts(X[:2])
    assert warm.clone({"prior": second}).distance(a, b) == pytest.approx(second.distance(a, b))
    with pytest.raises(AttributeError, match="prior cannot be changed"):
        warm.clone({"prior": second}, include_attributes=True)


def test_low_rank_outputs_answer_to_their_numbers_after_polars():
    (X, y), learner = stream(100), sm.OnlineITML(rank=2)
    assert list(trained(learner.clone()).transform_one(dicts(X)[0])) == [0, 1]
    learner.learn_many(pl.DataFrame(dicts(X)), y)
    found = pickle.loads(pickle.dumps(learner)).transform_one(dicts(X)[0])
    assert list(found) == ["0", "1"] and [found[0], found[1]] == list(found.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": 2, "diagonal_rate": 2.0}, "diagonal_rate does nothing at a low rank"),
        ({"mining": "random", "diagonal_rate": 2.0}, "diagonal_rate needs"),
        ({"solver": "plain", "forgetting": 0.01}, "forgetting does nothing"),
        ({"solver": "plain", "drift_detector": drift.ADWIN()}, "drift_detector does nothing"),
        ({"similar_within": 1.0}, "do nothing for the triplets"),
    ],
)
def test_an_option_that_does_nothing_says_so(learner_class, options, message):
    with pytest.warns(UserWarning, match=message) as caught:
        trained(learner_class(**options), 400)
    assert len(caught) == 1


def test_a_pipeline_is_not_taken_for_the_learner_at_its_end():
    pipeline = preprocessing.StandardScaler() | trained(sm.OnlineITML())
    for call in sm.KNNClassifier, lambda learner: sm.merge([learner]):
        with pytest.raises(TypeError, match="learner"):
            call(pipeline)


def test_models_that_share_a_learner_are_warned_of_the_leak():
    learner = sm.OnlineITML()
    first, second = (sm.KNNClassifier(learner, n_neighbors=k) for k in (5, 15))
    first.learn_one({"a": 1.0}, 0)
    with pytest.warns(UserWarning, match="its own learner"):
        second.learn_one({"a": 1.0}, 0)


def test_a_learner_before_a_clusterer_takes_a_row_without_a_label():
    pipeline = sm.OnlineITML() | cluster.KMeans(3)
    pipeline.learn_one({"a": 1.0, "b": 2.0})
    assert pipeline["OnlineITML"].features == ["a", "b"]


def test_several_targets_get_their_cure_named():
    with pytest.raises((TypeError, ValueError), match="multioutput"):
        sm.KNNRegressor().learn_one({"a": 1.0}, {"u": 1.0, "v": 2.0})


def test_a_small_model_is_small():
    X, y = stream(20, 10)
    (model := sm.KNNClassifier()).learn_many(X, np.array(y) % 2)
    assert len(pickle.dumps(model)) < 25_000


def test_the_distances_of_many_pairs_are_those_of_each(learner_class):
    learner, X = trained(learner_class()), stream(20, seed=1)[0]
    A, B = dicts(X[:10]), dicts(X[10:])
    expected = list(map(learner.distance, A, B))
    assert learner.distances(pd.DataFrame(A), pl.DataFrame(B)) == pytest.approx(expected)
    with pytest.raises(ValueError, match="numbers of rows differ"):
        learner.distances(A, B[1:])


def test_a_mini_batch_without_labels_is_its_rows_without_labels(learner_class):
    rows, one, many = dicts(stream(300)[0]), learner_class(), learner_class()
    for i, x in enumerate(rows):
        one.learn_one(x, w=i % 5)
    many.learn_many(pd.DataFrame(rows), w=np.arange(300) % 5)
    assert state_of(many) == state_of(one) and many.status().rows_seen == 240


def test_rivers_knn_draws_on_the_samples_of_a_taught_learner():
    theirs = neighbors.KNNClassifier(engine=sm.LearnedSearch(trained(sm.OnlineITML(), 600)))
    X, y = stream(600)
    rows = dicts(X * 1.01)
    assert theirs.predict_one(rows[0]) is None
    theirs.learn_one(rows[0], y[0])
    assert {theirs.predict_one(x) for x in rows[:20]} == {y[0]}
    hits(theirs, rows[:30], y[:30])
    assert np.mean([theirs.predict_one(x) for x in rows] == np.array(y)) > 0.95


class Tagged(sm.KNNClassifier):
    def __init__(self, tag="none", n_neighbors=3):
        self.tag = tag
        super().__init__(n_neighbors=n_neighbors)


class TaggedLearner(sm.OnlineITML):
    def __init__(self, tag="none", rank=2):
        super().__init__(rank=rank)
        self.tag, self.rank = tag, rank


@pytest.mark.parametrize("make", [Tagged, TaggedLearner])
def test_a_subclass_keeps_its_own_arguments(make):
    model = trained(make("shop 7"), 50)
    for twin in pickle.loads(pickle.dumps(model)), model.clone(include_attributes=True):
        assert (type(twin), twin.tag, twin.status()) == (make, "shop 7", model.status())
    assert model.clone().tag == "shop 7" and "shop 7" in repr(model)
    assert model.clone({"tag": "new"}, include_attributes=True).tag == "new"
    with pytest.raises(TypeError, match="Tagged"):
        state_of(model)


@pytest.mark.parametrize(
    "make",
    [
        *(sm.KNNClassifier, sm.KNNRegressor, sm.KNNAnomalyDetector, sm.LearnedSearch),
        *(sm.Index, sm.PairClassifier, sm.TripletClassifier),
    ],
)
def test_every_model_takes_every_kind_of_feedback(make):
    model, learner, (a, b, c) = make(), sm.OnlineITML(), dicts(stream(3)[0])
    for each in model, learner:
        each.learn_pair(a=a, b=b, similar=False, w=2)
        each.learn_pair(a=a, b=b, distance=1.0, w=2)
        each.learn_pairs(A=[a], B=[c], similar=[True], w=[3])
        each.learn_triplet(anchor=a, positive=b, negative=c, w=2)
        each.learn_triplets(A=[a], P=[c], N=[b], w=[3])
        each.learn_clicks(query=a, shown=[b, c], clicked=[c], w=2)
    assert model.status().constraints == 6
    assert model.learner.matrix == pytest.approx(learner.matrix)


def test_a_detector_and_an_engine_take_weights():
    detector, engine, x = sm.KNNAnomalyDetector(), sm.LearnedSearch(), {"a": 1.0}
    detector.learn_many([x, x, x], w=[0, 1, 2])
    for w in 0, 1, 2:
        engine.append((x, "yes"), w=w)
    assert detector.status().samples_stored == engine.status().samples_stored == 2
