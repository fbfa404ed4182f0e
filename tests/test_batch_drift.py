"""Batch DRIFT."""

import itertools

import numpy as np
import pytest
from helpers import random_definite, squared
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from streamml import batch
from streamml._metric.rules.gaussians import Gaussians
from streamml.batch._descent import SHARPNESS, Objective, Triplets
from streamml.batch.drift import _mended

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def sides(model):
    anchor, target, impostor = model.instances_[model.triplets_.T]
    return anchor - target, anchor - impostor


def iris():
    X, y = load_iris(return_X_y=True)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def error(model, X, y):
    return 1 - cross_val_score(make_pipeline(model, KNeighborsClassifier(3)), X, y, cv=3).mean()


def test_the_objective_and_its_gradient():
    rng = np.random.default_rng(0)
    X, indices, sums = rng.normal(size=(12, 3)), rng.integers(12, size=(40, 3)), rng.random(12)
    values, vectors = np.linalg.eigh(random_definite(rng, 3))
    gaussians = Gaussians(values, vectors.T.copy(), 0.3, 0.5)
    objective, M = Objective(Triplets(X, indices), gaussians, sums, 0.7), random_definite(rng, 3)
    a, p, n = X[indices.T]
    spread = [np.sum(gaussians.covariance(sums[j]) * M) for j in indices[:, 1]]
    hinge = np.logaddexp(0, SHARPNESS * (1 + squared(a - p, M) + spread - squared(a - n, M)))
    value, gradient = objective(M)
    assert value == pytest.approx(np.sum(M**2) / 2 + 0.7 * hinge.sum() / SHARPNESS)
    for _ in range(5):
        step = 1e-6 * random_definite(rng, 3)
        change = (objective(M + step)[0] - objective(M - step)[0]) / 2
        assert np.sum(gradient() * step) == pytest.approx(change, rel=1e-6)


def test_triplets_are_three_targets_by_ten_impostors():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = np.arange(40) % 3
    found = batch.DRIFT(standardize=False, max_iter=1).fit(X, y).triplets_
    expected = set()
    for i, order in enumerate(np.argsort(np.linalg.norm(X[:, None] - X, axis=2))[:, 1:]):
        same = y[order] == y[i]
        expected.update(itertools.product([i], order[same][:3], order[~same][:10]))
    assert set(map(tuple, found.tolist())) == expected and len(found) == 1200


@pytest.mark.parametrize("solver", ["batch", "stochastic"])
def test_alpha_and_the_covariances_are_optimal_for_the_matrix(solver):
    model = batch.DRIFT(solver=solver, standardize=False, random_state=0).fit(*iris())
    M, targets, (p, q) = model.matrix_, model.triplets_[:, 1], sides(model)
    sums = np.bincount(targets, model.alpha_, 150)
    covariances = np.linalg.inv(np.eye(4) / 0.1 + 2 * sums[:, None, None] * M / 0.01)
    np.testing.assert_allclose([model.covariance(j) for j in range(150)], covariances, atol=1e-10)
    violation = 1 + squared(p, M) + (covariances * M).sum(axis=(1, 2))[targets] - squared(q, M)
    assert (
        violation[model.alpha_ < 0.003].max() < 1e-7 and violation[model.alpha_ > 0].min() > -1e-7
    )
    assert model.skeleton_.tolist() == np.flatnonzero(sums == 0).tolist()
    assert 0 < len(model.skeleton_) < 150


def test_without_disturbance_both_solvers_minimise_the_triplet_hinge():
    def cost(M):
        hinge = np.maximum(1 + squared(p, M) - squared(q, M), 0)
        return np.sum(M**2) / 2 + 0.003 * hinge.sum()

    options = {"disturbance": 0, "standardize": False, "random_state": 0}
    models = [batch.DRIFT(solver=s, **options).fit(*iris()) for s in ("batch", "stochastic")]
    (p, q), M = sides(models[0]), np.eye(4)
    for step in range(1, 2001):
        active = 1 + squared(p, M) > squared(q, M)
        M = M - (M + 0.003 * (p[active].T @ p[active] - q[active].T @ q[active])) / step
        values, vectors = np.linalg.eigh(M)
        M = (vectors * np.maximum(values, 0)) @ vectors.T
    assert [cost(model.matrix_) for model in models] == pytest.approx([cost(M)] * 2, rel=0.02)


def test_collapse_begins_at_its_threshold_and_is_announced():
    p, q = sides(batch.DRIFT(max_iter=1).fit(*iris()))
    threshold = np.linalg.eigvalsh((q.T @ q - p.T @ p) / len(p))[-1]
    assert (
        np.trace(batch.DRIFT(disturbance=0.9 * threshold, kl_weight=1e9).fit(*iris()).matrix_) > 0
    )
    with pytest.warns(UserWarning, match="collapsing"):
        model = batch.DRIFT(disturbance=1.1 * threshold, kl_weight=1e9).fit(*iris())
    assert np.trace(model.matrix_) == 0


@pytest.mark.filterwarnings("ignore:the matrix is at risk")
def test_learning_the_gaussians_rescues_a_prior_that_is_too_wide():
    fixed, learned = (batch.DRIFT(disturbance=5, kl_weight=w) for w in (1e9, 0.01))
    assert error(learned, *iris()) < 0.1 < 0.5 < error(fixed, *iris())


def test_the_disturbance_helps_on_balance_scale():
    X = np.random.default_rng(0).permutation(list(itertools.product(range(1, 6), repeat=4)))
    y = np.sign(X[:, 0] * X[:, 1] - X[:, 2] * X[:, 3])
    assert error(batch.DRIFT(), X, y) < error(batch.DRIFT(disturbance=0), X, y) - 0.02


def test_fewer_rows_than_features_and_given_triplets():
    rng = np.random.default_rng(0)
    A, P, N = rng.normal(size=(3, 8, 40))
    model = batch.DRIFT(loss_weight=1).fit_triplets(A, P, N)
    assert (squared(A - P, model.matrix_) + 0.5 < squared(A - N, model.matrix_)).all()
    np.testing.assert_allclose(model.instances_[model.triplets_[:, 1]], P, atol=1e-12)
    assert np.linalg.eigvalsh(model.covariance(0))[0] > 0


def test_a_matrix_that_has_lost_useful_directions_is_mended():
    X, y = load_iris(return_X_y=True)
    poor, good = np.diag([0.0, 1, 0, 0]), np.diag([0.0, 0, 1, 1])
    with pytest.warns(UserWarning, match="lost most directions"):
        assert np.linalg.matrix_rank(_mended(X, y, poor)) == 4
    assert _mended(X, y, good) is good
