"""What both online learners must do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import dicts, hits, random_definite, squared, state_of, stream, trained
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

import streamml as sm


def test_distance_matrix_transform_and_export_agree(learner_class, rank):
    learner, X = trained(learner_class(rank=rank)), stream(20, seed=1)[0]
    rows, exported = dicts(X), learner.export()
    distances = np.array([[learner.distance(a, b) for b in rows] for a in rows])
    assert learner.features == exported.features == [f"f{i}" for i in range(6)]
    np.testing.assert_allclose(distances**2, squared(X[:, None] - X, learner.matrix), atol=1e-9)
    mapped = np.array([list(learner.transform_one(x).values()) for x in rows])
    assert mapped.shape[1] == (3 if rank == 3 else 6)
    np.testing.assert_allclose(cdist(mapped, mapped), distances, atol=1e-9)
    np.testing.assert_allclose(X @ exported.components.T + exported.offset, mapped, atol=1e-9)
    np.testing.assert_allclose(exported.transform(X), mapped, atol=1e-9)
    search = NearestNeighbors(
        metric="mahalanobis", metric_params={"VI": exported.matrix}, algorithm="brute"
    )
    np.testing.assert_allclose(search.fit(X).kneighbors(X)[0], np.sort(distances)[:, :5], atol=1e-6)


def test_mining_finds_the_features_that_matter(learner_class, rank):
    shares = trained(learner_class(rank=rank), 2000).feature_importances()
    assert sum(shares.values()) == pytest.approx(1)
    assert set(list(shares)[:2]) == {"f0", "f1"}
    assert shares["f0"] + shares["f1"] > 0.6


def test_units_do_not_matter(learner_class):
    X, y = stream(200)
    first, second, units = (
        learner_class(),
        learner_class(),
        2.0 ** np.array([20, -20, 3, 0, -7, 11]),
    )
    first.learn_many(X, y)
    second.learn_many(X * units, y)
    np.testing.assert_allclose(second.matrix * units * units[:, None], first.matrix, rtol=1e-6)
    assert second.feature_importances() == pytest.approx(first.feature_importances())


@pytest.mark.parametrize("kind", ["pairs", "triplets", "distances", "random mining"])
@pytest.mark.parametrize("solver", ["adaptive", "plain"])
def test_each_kind_of_feedback_teaches(learner_class, kind, solver):
    A, B, C = np.random.default_rng(0).normal(size=(3, 1500, 4))
    gap = abs(A - B)[:, 0]
    rate = 0.01 if solver == "plain" and learner_class is sm.OnlineITML else 1.0
    learner = learner_class(solver=solver, learning_rate=rate, mining="random")
    if kind == "pairs":
        learner.learn_pairs(A, B, gap < 0.7)
    elif kind == "distances":
        learner.learn_pairs(A, B, distance=2 * gap)
    elif kind == "triplets":
        nearer = (gap < abs(A - C)[:, 0])[:, None]
        learner.learn_triplets(A, np.where(nearer, B, C), np.where(nearer, C, B))
    else:
        learner.learn_many(A, np.digitize(A[:, 0], [-0.5, 0.5]))
    assert learner.feature_importances()[0] > 0.5  # twice an even share
    assert np.linalg.eigvalsh(learner.matrix)[0] > -1e-12


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e5])
def test_exact_distances_recover_a_planted_metric_in_any_unit(learner_class, scale):
    rng = np.random.default_rng(0)
    planted, (A, B) = scale**2 * random_definite(rng, 4), rng.normal(size=(2, 3000, 4))
    learner = learner_class()
    learner.learn_pairs(A, B, distance=np.sqrt(squared(A - B, planted)))
    np.testing.assert_allclose(learner.matrix, planted, atol=0.01 * scale**2)


def test_given_bounds_are_ordinary_distances(learner_class):
    learner = learner_class(standardize=False, similar_within=0.5, dissimilar_beyond=3.0)
    for _ in range(500):
        learner.learn_pair([0.0, 0.0], [1.0, 0.0], True)
        learner.learn_pair([0.0, 0.0], [0.0, 1.0], False)
    assert 0.1 < learner.distance([0, 0], [1, 0]) < 0.501
    assert learner.distance([0, 0], [0, 1]) == pytest.approx(3.0, rel=0.05)


def test_a_change_of_basis_changes_no_prediction():
    rng = np.random.default_rng(0)
    (A, B), T, prior = (
        rng.normal(size=(2, 200, 3)),
        rng.normal(size=(3, 3)),
        random_definite(rng, 3),
    )
    inverse, options = np.linalg.inv(T), {"solver": "plain", "learning_rate": 0.1}
    first = sm.OnlineITML(prior=prior, **options)
    second = sm.OnlineITML(prior=inverse @ prior @ inverse.T, **options)
    first.learn_pairs(A, B, distance=abs(A[:, 0]))
    second.learn_pairs(A @ T, B @ T, distance=abs(A[:, 0]))
    assert second.regret().loss == pytest.approx(first.regret().loss, rel=1e-8)


def test_an_export_warns_if_a_key_that_came_late_moved_a_column():
    X, learner = np.random.default_rng(0).normal(size=(50, 4)), sm.OnlineITML()
    X[0, 1], whole = np.nan, sm.OnlineITML()
    whole.learn_many(X, X[:, 0] > 0)
    assert whole.features == [0, 1, 2, 3]
    learner.learn_one({0: 1.0, 2: 1.0, 3: 1.0}, True)
    learner.learn_many(X, X[:, 0] > 0)
    with pytest.warns(UserWarning, match=r"X\[:, learner.features\]"):
        exported = learner.export()
    with pytest.warns(UserWarning, match="order of `features`"):
        np.testing.assert_allclose(learner.matrix, exported.matrix)
    mapped = exported.transform(X[:, learner.features])
    np.testing.assert_allclose(mapped, learner.transform_many(X), atol=1e-9)


@pytest.mark.parametrize("form", ["matrix", "frame", "learner", "export"])
def test_a_given_prior_is_the_starting_metric(learner_class, form):
    source, rows = trained(sm.OnlineITML()), dicts(stream(50)[0])
    frame = pd.DataFrame(source.matrix, source.features, source.features).iloc[::-1, ::-1]
    prior = {"matrix": source.matrix, "frame": frame, "learner": source, "export": source.export()}[
        form
    ]
    learner = learner_class(prior=prior, learning_rate=1e-12).clone()
    assert learner.distance(*rows[:2]) == pytest.approx(source.distance(*rows[:2]))
    learner.learn_pairs(rows[:25], rows[25:])
    np.testing.assert_allclose(learner.matrix, source.matrix, rtol=1e-6)


def test_a_prior_without_names_follows_the_first_row():
    learner = sm.OnlineITML(prior=np.diag([1.0, 100.0]))
    learner.learn_one({"z": 0.0, "a": 0.0}, 0)
    assert learner.distance({"a": 1, "z": 0}, {"a": 0, "z": 0}) == pytest.approx(10)


@pytest.mark.parametrize("prior", [np.eye(3), pd.DataFrame(np.eye(2), list("pq"), list("pq"))])
def test_a_prior_for_other_features_is_refused(prior):
    learner = sm.OnlineITML(prior=prior)
    before = state_of(learner)
    with pytest.raises(ValueError, match="prior is for"):
        learner.learn_one({"a": 1.0, "b": 2.0}, 0)
    assert state_of(learner) == before


@pytest.mark.parametrize("standardize", [True, False])
def test_inverse_covariance_prior(learner_class, standardize):
    rng = np.random.default_rng(0)
    mix = rng.normal(size=(3, 3)) * [1, 100, 0.01]
    A, B = rng.normal(size=(2, 600, 3)) @ mix
    learner = learner_class(
        prior="inverse_covariance", standardize=standardize, learning_rate=1e-12
    )
    learner.learn_pairs(A, B)
    np.testing.assert_allclose(mix @ learner.matrix @ mix.T, np.eye(3), atol=0.3)


def test_a_new_learner_answers_with_its_prior_and_stays_new(learner_class):
    learner = learner_class()
    before = state_of(learner)
    assert learner.distance({"a": 0, "b": 0}, {"a": 3, "b": 4}) == pytest.approx(5)
    assert learner.transform_one({"a": 1e6}) == {"a": 0.0}
    assert learner.transform_many(stream()[0]).std(axis=0) == pytest.approx(1, abs=0.25)
    assert (learner.features, learner.feature_importances(), learner.matrix.size) == ([], {}, 0)
    assert state_of(learner) == before


def test_the_seed_decides_the_result(learner_class):
    same, again, other = (trained(learner_class(seed=seed)).matrix for seed in (1, 1, 2))
    assert np.array_equal(same, again)
    assert not np.array_equal(same, other)


@pytest.mark.parametrize("labels", [[0.0, 1.0, 2.0, 3.0], [0.5, 1.5, -2.25, 1e-3], list("abcd")])
def test_float_labels_are_classes(labels):
    X, y = stream(500)
    learner, expected = sm.OnlineITML(), sm.OnlineITML(targets="classes")
    learner.learn_many(X, [labels[i] for i in y])
    expected.learn_many(X, y)
    assert np.array_equal(learner.matrix, expected.matrix)


def test_many_whole_floats_are_classes_and_fractions_are_continuous():
    X = stream(1500)[0]
    whole, fractions = sm.OnlineITML(), sm.OnlineITML()
    whole.learn_many(X, np.arange(1500.0) % 700)
    fractions.learn_many(X, X[:, 3])
    assert whole._engine._parts.memory.targets.kind == "auto"
    assert fractions.feature_importances()[3] > 0.8


@pytest.mark.parametrize("solver", ["adaptive", "plain"])
@pytest.mark.parametrize("case", ["contradictory", "zeros", "collinear", "scales", "outliers"])
def test_stress_leaves_a_valid_metric(learner_class, rank, case, solver):
    if solver == "plain" and learner_class is sm.OnlineDRIFT:
        rank, n = None, 300
    else:
        n = 10_000
    rng = np.random.default_rng(0)
    A, B, C = rng.normal(size=(3, n, 5))
    if case == "contradictory":
        A[:], B[:], C[:] = A[0], B[0], C[0]
    elif case == "zeros":
        B[::10] = A[::10]
    elif case == "collinear":
        for X in A, B, C:
            X[:, 0], X[:, 1] = 7.0, X[:, 2]
    elif case == "scales":
        A, B, C = (X * 10.0 ** np.linspace(-8, 8, 5) for X in (A, B, C))
    else:
        A[::1000] *= 1e8
    learner = learner_class(
        rank=rank, solver=solver, learning_rate=1.0 if solver == "plain" else 5.0
    )
    learner.learn_pairs(A, B, rng.random(n) < 0.5)
    learner.learn_triplets(A, B, C)
    learner.learn_many(A, rng.integers(3, size=n))
    assert np.isfinite(learner.matrix).all()
    assert 0 < learner.distance(A[1], B[1]) < np.inf


def test_damping_limits_the_harm_of_an_outlier(learner_class):
    rng = np.random.default_rng(0)
    learner, (A, B) = learner_class(), rng.normal(size=(2, 1000, 3))
    learner.learn_pairs(A, B, rng.random(1000) < 0.5)
    before = np.linalg.eigvalsh(learner.matrix)[0]
    learner.learn_pair(A[0] * 1e8, B[0], True)
    assert np.linalg.eigvalsh(learner.matrix)[0] > before / 10


def test_low_rank_beats_euclidean_among_nuisance_directions(learner_class):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=2000)
    hidden = np.c_[3 * np.eye(4)[y] + rng.normal(size=(2000, 4)), 3 * rng.normal(size=(2000, 30))]
    X = hidden @ np.linalg.qr(rng.normal(size=(200, 34)))[0].T
    frozen = {"rank": "diagonal", "learning_rate": 1e-12}

    def accuracy(learner, **options):
        return hits(sm.KNNClassifier(learner, **options), X, y)[1000:].mean()

    # The default vote's additive score finds these classes under any metric, so the Euclidean
    # distance is taken with the fixed vote.
    euclidean = accuracy(sm.OnlineITML(**frozen), adaptive_vote=False)
    assert accuracy(learner_class(rank=8), adaptive_vote=False) > max(euclidean + 0.15, 0.88)
    assert accuracy(learner_class(rank=8)) > 0.9


@pytest.mark.parametrize("rank", [8, "diagonal"])
def test_a_reduced_metric_needs_no_square_matrix(rank):
    learner, (A, B) = sm.OnlineITML(rank=rank), np.random.default_rng(0).normal(size=(2, 50, 5000))
    learner.learn_pairs(A, B)
    assert len(pickle.dumps(learner)) < 5000**2 * 8 / 20


def test_a_constant_feature_gains_no_weight(learner_class):
    X, y = stream(5000)
    learner = learner_class()
    learner.learn_many(np.c_[X, np.ones(len(X))], y)
    assert 0.01 < learner.matrix[-1, -1] < 1.2
