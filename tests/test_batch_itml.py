"""Batch and kernel ITML, against their optimality conditions and a generic solver."""

import numpy as np
import pytest
from helpers import logdet_divergence, random_definite, squared
from scipy.optimize import minimize
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsClassifier

from streamml import batch

NEAR, FAR = 1.0, 2.5
EXACTLY = {"standardize": False, "tol": 1e-12, "max_iter": 20_000}
BOUNDS = {"similar_within": NEAR, "dissimilar_beyond": FAR}


def pairs(n=14, d=3, seed=0):
    rng = np.random.default_rng(seed)
    return *rng.normal(size=(2, n, d)), np.arange(n) % 2 == 0


def generic_solution(cost, constraints, d, extra):
    """Minimise over a matrix, as a triangular factor, and `extra` more variables."""
    lower = np.tril_indices(d)

    def unpack(v):
        factor = np.zeros((d, d))
        factor[lower] = v[: len(lower[0])]
        return factor @ factor.T, v[len(lower[0]) :]

    found = minimize(
        lambda v: cost(*unpack(v)),
        np.r_[np.eye(d)[lower], np.zeros(extra)],
        constraints={"type": "ineq", "fun": lambda v: constraints(*unpack(v))},
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 2000},
    )
    return unpack(found.x)[0]


@pytest.mark.parametrize("gamma", [0.1, 1.0, 10.0])
def test_pairs_agree_with_a_generic_solver(gamma):
    (A, B, similar), prior = pairs(), random_definite(np.random.default_rng(1), 3)
    signs, bounds = np.where(similar, 1, -1), np.where(similar, NEAR, FAR) ** 2
    model = batch.ITML(gamma=gamma, prior=prior, **BOUNDS, **EXACTLY).fit_pairs(A, B, similar)
    expected = generic_solution(
        lambda M, s: logdet_divergence(M, prior) + gamma * np.sum(np.exp(s) - s - 1),
        lambda M, s: signs * (bounds * np.exp(s) - squared(A - B, M)),
        3,
        len(A),
    )
    np.testing.assert_allclose(model.matrix_, expected, atol=1e-4)
    inverse = np.linalg.inv(prior) + ((A - B).T * signs * model.duals_) @ (A - B)
    np.testing.assert_allclose(np.linalg.inv(model.matrix_), inverse, atol=1e-9)
    room = signs * (1 / (1 / bounds - signs * model.duals_ / gamma) - squared(A - B, model.matrix_))
    assert model.duals_.min() >= 0 and room.min() > -1e-8
    assert np.abs(room * model.duals_).max() < 1e-8


def test_triplets_agree_with_a_generic_solver():
    A, P, N = np.random.default_rng(0).normal(size=(3, 10, 3))
    model = batch.ITML(gamma=0.5, **EXACTLY).fit_triplets(A, P, N)
    expected = generic_solution(
        lambda M, s: logdet_divergence(M, np.eye(3)) + 0.5 * s.sum(),
        lambda M, s: np.r_[s, s + squared(A - N, M) - squared(A - P, M) - 1],
        3,
        len(A),
    )
    np.testing.assert_allclose(model.matrix_, expected, atol=1e-4)


def test_no_slack_meets_feasible_pairs_and_refuses_contradictions():
    A, B, similar = pairs(3, 4)
    model = batch.ITML(gamma=np.inf, **BOUNDS, **EXACTLY).fit_pairs(A, B, similar)
    distances = np.sqrt(squared(A - B, model.matrix_))
    assert distances[similar].max() < NEAR + 1e-8 and distances[~similar].min() > FAR - 1e-8
    with pytest.warns(UserWarning, match="did not converge"):
        batch.ITML(gamma=np.inf, **BOUNDS).fit_pairs(A[[0, 0]], B[[0, 0]], [True, False])
    with pytest.raises(ValueError, match="gamma must be finite"):
        batch.ITML(gamma=np.inf).fit_triplets(A, B, -B)


@pytest.mark.parametrize("prior", [None, "inverse_covariance"])
def test_bounds_are_percentiles_under_the_prior(prior):
    X = np.random.default_rng(0).normal(size=(120, 3)) @ [[3, 1, 0], [0, 1, 0], [0, 0, 9]]
    model = batch.ITML(prior=prior, standardize=False).fit_pairs(X[:60], X[60:], X[:60, 0] > 0)
    matrix = np.eye(3) if prior is None else np.linalg.inv(np.cov(X.T, bias=True))
    first, second = np.triu_indices(len(X), 1)
    expected = np.percentile(squared(X[first] - X[second], matrix), [5, 95])
    np.testing.assert_allclose(model.bounds_**2, expected, rtol=2e-3)


def test_a_linear_kernel_gives_the_linear_solution_on_any_points():
    (A, B, similar), new = pairs(), np.random.default_rng(1).normal(size=(6, 3))
    matrix = batch.ITML(**BOUNDS, **EXACTLY).fit_pairs(A, B, similar).matrix_
    model = batch.KernelITML(kernel="linear", **BOUNDS, **EXACTLY).fit_pairs(A, B, similar)
    X = np.vstack([A, B, new])
    np.testing.assert_allclose(model.pairwise_kernel(X), X @ matrix @ X.T, atol=1e-8)
    expected = squared(new[:, None] - A, matrix)
    np.testing.assert_allclose(model.pairwise_distances(new, A) ** 2, expected, atol=1e-8)


def test_the_learned_kernel_has_its_closed_form():
    (A, B, similar), new = pairs(), np.random.default_rng(1).normal(size=(6, 3))
    model = batch.KernelITML(kernel=rbf_kernel, **EXACTLY).fit_pairs(A, B, similar)
    X, E = np.vstack([A, B]), np.hstack([np.eye(len(A)), -np.eye(len(A))])
    G = (E.T * np.where(similar, 1, -1) * model.duals_) @ E
    sigma = -np.linalg.solve(np.eye(len(X)) + G @ rbf_kernel(X), G)
    expected = rbf_kernel(new) + rbf_kernel(new, X) @ sigma @ rbf_kernel(X, new)
    np.testing.assert_allclose(model.pairwise_kernel(new), expected, atol=1e-7)
    named = batch.KernelITML(**EXACTLY).fit_pairs(A, B, similar)
    np.testing.assert_allclose(named.pairwise_kernel(new), expected, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"kernel": "polynomial", "degree": 2}])
def test_a_kernel_separates_rings_that_no_matrix_can(options):
    X, y = make_circles(300, factor=0.6, noise=0.03, random_state=0)

    def accuracy(model):
        Z = model.fit(X[:100], y[:100]).transform(X)
        return KNeighborsClassifier(61).fit(Z[:100], y[:100]).score(Z[100:], y[100:])

    assert accuracy(batch.KernelITML(n_constraints=400, random_state=0, **options)) > 0.95
    assert accuracy(batch.ITML(n_constraints=400, random_state=0)) < 0.7


def test_kernel_refusals():
    A, B, similar = pairs(1001)
    with pytest.raises(ValueError, match="2,002 distinct rows, and the limit is 2,000"):
        batch.KernelITML().fit_pairs(A, B, similar)
    with pytest.raises(ValueError, match="positive semidefinite"):
        batch.KernelITML(kernel=lambda X, Y: -X @ Y.T).fit_pairs(*pairs())
