"""The learned votes: calibrated probabilities, local fits and intervals."""

import pickle

import numba
import numpy as np
import pytest
from helpers import hits, predictions, random_definite, stream, trained
from river import active, datasets
from scipy import optimize, special

import streamml as sm
from streamml._memory.votes import cholesky, class_vote, local_fits
from streamml._persistence import version_3


def clusters(count, each, seed=0):
    """Well-parted classes, one after another, and a new query for each."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(count, 32))
    X = np.repeat(centres, each, 0) + 0.5 * rng.normal(size=(count * each, 32))
    return X, np.repeat(np.arange(count), each), centres + 0.5 * rng.normal(size=(count, 32))


def test_probabilities_are_calibrated_and_near_the_true_ones():
    rng, model = np.random.default_rng(0), sm.KNNClassifier()
    X = rng.normal(size=(5000, 3))
    y = rng.random(5000) < (truth := special.expit(2 * X[:, 0]))
    model.learn_many(X[:4000], y[:4000])
    probabilities = model.predict_proba_many(X[4000:])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert np.abs(probabilities[:, model.classes.index(True)] - truth[4000:]).mean() < 0.09
    assert list(model.predict_many(X[4000:])) == [
        model.classes[i] for i in probabilities.argmax(axis=1)
    ]


def test_the_gradient_is_that_of_the_log_loss():
    model, (X, y) = trained(sm.KNNClassifier(), 304), stream(1, seed=5)
    x, parts = dict(zip(model.learner.features, X[0], strict=True)), model._engine.bound()
    weights, wrong = parts.memory.vote.weights.copy(), (y[0] + 1) % 4

    def loss(changed):
        parts.memory.vote.weights[:], parts.memory.query.version = changed, -1
        return -np.log(model.predict_proba_one(x)[wrong])

    expected = optimize.approx_fprime(weights, loss, 1e-7)
    loss(weights)
    parts.memory.vote.gradient[:] = 0
    numba.njit(class_vote._add_log_loss)(parts.state, model.classes.index(wrong), 1.0)
    np.testing.assert_allclose(parts.memory.vote.gradient, expected, atol=1e-4)


def test_solve_agrees_with_numpy():
    rng = np.random.default_rng(0)
    matrix, vector = random_definite(rng, 9), rng.normal(size=9)
    expected = np.linalg.solve(matrix[:7, :7], vector[:7])
    numba.njit(cholesky.factorise)(factor := np.tril(matrix), 7)
    numba.njit(cholesky.solve)(factor, vector, 7)
    np.testing.assert_allclose(vector[:7], expected)


def test_wrong_labels_cost_less_than_under_a_fixed_vote():
    (X, y), rng = stream(3000), np.random.default_rng(0)
    taught, scores = np.where(rng.random(3000) < 0.4, rng.integers(4, size=3000), y), []
    for model in sm.KNNClassifier(), sm.KNNClassifier(adaptive_vote=False):
        model.learn_many(X[:2500], taught[:2500])
        scores.append(np.mean(model.predict_many(X[2500:]) == y[2500:]))
    assert scores[0] > max(scores[1] + 0.05, 0.85)


def test_one_duplicate_does_not_make_a_prediction_certain():
    rng, model = np.random.default_rng(0), sm.KNNClassifier()
    model.learn_many(rng.random((800, 1)), rng.random(800) < 0.05)
    model.learn_one([0.5], True)
    assert model.predict_proba_one([0.5])[True] < 0.5


def test_rows_grouped_by_class_do_not_favour_the_latest():
    (X, y, queries), model = clusters(30, 3), sm.KNNClassifier()
    model.learn_many(X, y)
    assert np.mean(model.predict_many(queries) == np.arange(30)) > 0.9


@pytest.mark.parametrize("model_class", [sm.KNNClassifier, sm.KNNRegressor])
def test_one_neighbour_predicts_the_nearest_sample(model_class):
    (X, y), model = stream(600), model_class(n_neighbors=1)
    model.learn_many(X[:500], np.random.default_rng(0).permutation(y[:500]))
    for x in X[500:]:
        assert [model.predict_one(x)] == [n.y for n in model.neighbors_one(x)]
        assert model.neighbors_one(x, 7)[0].age == model.neighbors_one(x)[0].age


def test_rivers_active_learner_runs():
    model = active.EntropySampler(sm.KNNClassifier(), seed=0)
    right = [
        (model.predict_one(x)[0] == y, model.learn_one(x, y))[0] for x, y in datasets.Phishing()
    ]
    assert np.mean(right) > 0.85


def test_the_linear_fit_is_a_weighted_ridge_fit():
    X = np.random.default_rng(0).normal(size=(100, 3))
    model = sm.KNNRegressor(n_neighbors=20)
    model.learn_many(X, X @ [1, 2, 3] + X[:, 0] ** 2)
    found = model.neighbors_one([0.3, 0.2, 0.1])
    scheme = model._engine._parts.memory.vote.fits[local_fits.LINEAR]
    rows = np.array([[*n.x.values()] for n in found]) - [0.3, 0.2, 0.1]
    offsets = rows @ model.learner.export().components.T
    offsets /= np.sqrt(np.mean([n.distance**2 for n in found]))
    inputs = np.c_[np.ones(20), offsets]
    weighted = inputs.T / (local_fits.FIT_RIDGE * (1 + (offsets**2).sum(axis=1)) ** 2)
    expected = np.linalg.solve(weighted @ inputs + np.diag([0, 1, 1, 1]), weighted)[0]
    np.testing.assert_allclose(scheme, expected, atol=1e-8)


def test_the_regressor_follows_a_slope_and_its_neighbours_explain_it():
    X = np.random.default_rng(0).normal(size=(1000, 5))
    y, model = X @ [3, -2, 1, 1, 2], sm.KNNRegressor()
    plain = sm.KNNRegressor(aggregation_method="weighted_mean")
    errors = [np.abs(predictions(each, X, y) - y)[500:].mean() for each in (model, plain)]
    assert errors[0] < errors[1] / 2
    explained = sum(n.weight * n.y for n in model.neighbors_one(X[0] + 1))
    assert model.predict_one(X[0] + 1) == pytest.approx(explained)


@pytest.mark.parametrize("method", ["local_fit", "median"])
def test_intervals_suit_the_query_and_hold_under_drift(method):
    rng, model = np.random.default_rng(0), sm.KNNRegressor(aggregation_method=method)
    X = rng.uniform(size=(4000, 2))
    y = (X[:, 1] + (0.05 + X[:, 0]) * rng.normal(size=4000)) * np.linspace(1, 4, 4000)
    assert model.predict_interval_one(X[0]) == (-np.inf, np.inf)
    bounds = np.array(
        [
            (model.predict_interval_one(x, 0.8), model.learn_one(x, t))[0]
            for x, t in zip(X, y, strict=True)
        ]
    )
    (low, high), quiet = bounds[500:].T, X[500:, 0] < 0.25
    assert np.mean((low <= y[500:]) & (y[500:] <= high)) == pytest.approx(0.8, abs=0.03)
    assert (high - low)[quiet].mean() < 0.6 * (high - low)[~quiet].mean()
    with pytest.raises(ValueError, match="confidence"):
        model.predict_interval_one(X[0], 90)


def test_status_gives_the_recent_score():
    (X, y), classifier, regressor = stream(500), sm.KNNClassifier(), sm.KNNRegressor()
    right, misses = hits(classifier, X, y), np.abs(np.subtract(predictions(regressor, X, y), y))
    assert classifier.status()[4:] == (
        500,
        500,
        0,
        500,
        pytest.approx(right[1:].mean(), 0.01),
        None,
        (),
    )
    assert regressor.status()[8:10] == (None, pytest.approx(misses[1:].mean(), 0.01))


def test_three_equal_rows_give_their_mean():
    model = sm.KNNRegressor(n_neighbors=3)
    model.learn_many([{"v": 1.0}] * 3, [0.0, 10.0, 20.0])
    assert model.predict_one({"v": 1.0}) == pytest.approx(10, abs=0.5)


def test_one_wild_target_spoils_few_predictions():
    X = np.random.default_rng(0).normal(size=(1500, 5))
    y = 10 + X @ [1, 0.5, 0, 0, 0.1]
    y[400] *= 1000
    made = np.array(predictions(sm.KNNRegressor(), X[:, :4], y))[401:]
    assert made.min() > 0 and (abs(made - y[401:]) > 2).sum() <= 10


def test_an_interval_widens_far_from_the_data():
    (noise, other), model = np.random.default_rng(0).normal(size=(2, 2000)), sm.KNNRegressor()
    model.learn_many(np.c_[np.arange(2000), other], 0.1 * np.arange(2000) + noise)
    near, far = (np.ptp(model.predict_interval_one([t, 0.0])) for t in (2000.0, 4000.0))
    assert far > 3 * near


def test_the_only_cause_is_the_most_important_feature():
    rng, model = np.random.default_rng(0), sm.KNNClassifier()
    plans, noise = rng.integers(2, size=2000), rng.normal(size=(2000, 3)).tolist()
    rows = [dict(enumerate(x), plan="ab"[plan]) for x, plan in zip(noise, plans, strict=True)]
    model.learn_many(rows, (rng.random(2000) < 0.2) != plans)
    shares = model.learner.feature_importances()
    assert next(iter(shares)) == "plan" and min(shares.values()) >= 0


def test_the_additive_score_finds_steps_among_noise_and_follows_a_change():
    X = np.random.default_rng(0).normal(size=(6000, 20))
    y = ((abs(X[:, :6]) > 0.67).sum(axis=1) > 2) != (np.arange(6000) >= 3000)
    with_it, without = (
        hits(sm.KNNClassifier(make()), X, y) for make in (sm.OnlineITML, sm.OnlineDRIFT)
    )
    for late in slice(2000, 3000), slice(5000, 6000):
        assert with_it[late].mean() > without[late].mean() + 0.05


def test_labels_in_turn_do_not_turn_the_vote_against_the_nearest(rank):
    model = sm.KNNClassifier(sm.OnlineITML(rank=rank))
    model.learn_many([{f"w{i}_{j}": 1 for j in range(10)} for i in range(30)], [0, 1] * 15)
    assert pickle.loads(pickle.dumps(model)).predict_one({"w1_1": 1}) == 1


def taught_vote(model_class):
    """A vote between two Newton steps, so that it has a gradient."""
    vote = trained(model_class(), 300)._engine.bound().memory.vote
    assert vote.gradient.any()
    return vote


def restored(vote, saved):
    twin = type(vote)()
    twin.restore(saved, {})
    return twin


def with_scores(vote, places):
    """What the vote would save, had it only the scores in these places, in this order."""
    symmetric = vote.hessian + np.tril(vote.hessian, -1).T
    return vote.saved() | {
        "score_names": [vote.score_names[place] for place in places],
        "weights": vote.weights[places],
        "gradient": vote.gradient[places],
        "hessian": np.tril(symmetric[np.ix_(places, places)]),
    }


@pytest.mark.parametrize("model_class", [sm.KNNClassifier, sm.KNNRegressor])
def test_saved_scores_are_found_by_name_and_a_missing_one_starts_anew(model_class):
    vote, missing = taught_vote(model_class), 1
    places = [place for place in reversed(range(len(vote.weights))) if place != missing]
    twin = restored(vote, with_scores(vote, places))
    weights, gradient, hessian = vote.weights.copy(), vote.gradient.copy(), vote.hessian.copy()
    assert weights[missing] != vote.first_weights[missing]
    weights[missing] = vote.FIRST_WEIGHTS[vote.score_names[missing]]
    gradient[missing] = hessian[missing] = hessian[:, missing] = 0
    assert twin.score_names == vote.score_names
    np.testing.assert_array_equal(twin.weights, weights)
    np.testing.assert_array_equal(twin.gradient, gradient)
    np.testing.assert_array_equal(twin.hessian, hessian)


@pytest.mark.parametrize(
    ("names", "problem"),
    [
        (["nearest", "luck"], "unknown scores.*luck"),
        (["nearest", "nearest"], "score_names cannot be"),
        (["nearest"], "differ in number"),
    ],
)
def test_scores_with_wrong_names_are_refused(names, problem):
    vote = class_vote.ClassVote()
    with pytest.raises(ValueError, match=problem):
        restored(vote, with_scores(vote, [0, 1]) | {"score_names": names})


@pytest.mark.parametrize(
    ("model_class", "names"),
    [
        (sm.KNNClassifier, "nearest all fresh recent closest centre frequency additive"),
        (sm.KNNRegressor, "linear curved all fresh recent"),
    ],
)
def test_the_places_of_format_3_get_their_names(model_class, names):
    vote = taught_vote(model_class)
    places = [vote.score_names.index(name) for name in names.split()]
    old = with_scores(vote, places)
    del old["score_names"]
    twin = restored(vote, version_3.votes.upgrade({"vote": old})["vote"])
    for name in "weights", "gradient", "hessian":
        np.testing.assert_array_equal(getattr(twin, name), getattr(vote, name))
