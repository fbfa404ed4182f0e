"""The default step and its regret, against plain NumPy and a general solver."""

import copy
import itertools

import numpy as np
import pytest
from helpers import logdet_divergence, random_definite, squared
from scipy import optimize, special

import streamml as sm
from streamml._metric import geometry

BETA, KAPPA = 3.0, 0.05
D = 3


def page_loss(matrix, Z, good, prior=None):
    """The loss of docs/regret.md. The first `good` differences were chosen."""
    tau = squared(Z, np.eye(Z.shape[1]) if prior is None else prior).mean()
    scores = BETA * squared(Z, matrix) / tau
    return -(good**0.5) * special.log_softmax(-scores)[:good].mean() + KAPPA * scores[:good].mean()


def gradient(loss, matrix):
    """By central differences, along symmetric directions."""
    found = np.zeros(matrix.shape)
    for i, j in itertools.product(range(len(matrix)), repeat=2):
        step = np.zeros(matrix.shape)
        step[i, j] = 1e-6
        found[i, j] = (loss(matrix + step) - loss(matrix - step)) / 2e-6
    return found


def teach(learner, Z, good, w=1.0):
    learner.learn_clicks(0 * Z[0], -Z, -Z[:good], w=w)


def next_page(kind, rng, learner, t):
    """Return some differences, and how many of the first were chosen."""
    Z = rng.normal(size=(2 + t % 4, D))
    if kind == "contradictory":
        return np.array([[1.0, 0.5, -1.0], [0.2, -1.0, 0.3]])[:: 1 if t % 2 else -1], 1
    if kind == "adversarial" and t:  # choose what the learner finds farthest, at any length
        axes = np.linalg.eigh(learner.matrix)[1].T[::-1]
        return axes * 10 ** rng.uniform(-1.5, 1.5), 1
    if kind == "planted":
        Z = Z[np.argsort(abs(Z[:, 0]))]
    return Z, 1 + t % 3 // 2


def least_regularised_loss(pages, eta, is_diagonal, start):
    """Minimise L(M) + D(M, I)/eta over Cholesky factors. Return the minimum and the factor."""
    mask = np.eye(D, dtype=bool) if is_diagonal else np.tri(D, dtype=bool)
    longest = max(len(Z) for Z, _, _ in pages)
    padded = np.array([np.pad(Z, [(0, longest - len(Z)), (0, 0)]) for Z, _, _ in pages])
    sizes, goods, weights = np.array([(len(Z), good, w) for Z, good, w in pages]).T
    taus = (padded**2).sum(axis=(1, 2)) / sizes
    is_shown, is_good = (np.arange(longest) < counts[:, None] for counts in (sizes, goods))

    def objective(entries):
        factor = np.zeros((D, D))
        factor[mask] = entries
        scores = BETA * ((padded @ factor) ** 2).sum(axis=2) / taus[:, None]
        near = (scores * is_good).sum(axis=1) / goods
        soft = special.logsumexp(-scores, axis=1, b=is_shown)
        loss = weights @ (goods**0.5 * (near + soft) + KAPPA * near)
        return loss + logdet_divergence(factor @ factor.T, np.eye(D)) / eta

    found = optimize.minimize(objective, np.eye(D)[mask] if start is None else start, tol=1e-7)
    return found.fun, found.x


@pytest.mark.parametrize("rank", [None, "diagonal"])
@pytest.mark.parametrize(("count", "good"), [(2, 1), (5, 1), (10, 3), (3, 3)])
def test_a_step_adds_the_gradient_of_the_loss_to_the_inverse(count, good, rank):
    rng, prior = np.random.default_rng(count), np.diag([0.5, 1.0, 2.0, 4.0])
    prior = prior if rank else random_definite(rng, 4)
    learner = sm.OnlineITML(prior=prior, rank=rank, learning_rate=0.1)
    Z = rng.normal(size=(count, 4))
    teach(learner, Z, good)
    slope = gradient(lambda matrix: page_loss(matrix, Z, good, prior), prior)
    slope = np.diag(slope.diagonal()) if rank else slope
    expected = np.linalg.inv(prior) + 0.1 * 0.2 / BETA * slope
    np.testing.assert_allclose(np.linalg.inv(learner.matrix), expected, atol=1e-8)
    assert learner.regret().loss == pytest.approx(page_loss(prior, Z, good, prior))


@pytest.mark.parametrize("rank", [None, "diagonal"])
def test_no_step_more_than_doubles_a_distance(rank):
    rng = np.random.default_rng(0)
    learner = sm.OnlineITML(rank=rank, standardize=False, learning_rate=20)
    before, growths = np.eye(D), []
    for t in range(20):
        teach(learner, *next_page("adversarial", rng, learner, t))
        growths.append(np.linalg.eigvals(np.linalg.solve(before, learner.matrix)).real.max())
        before = learner.matrix
    assert 1.2 < max(growths) <= 2 + 1e-9


@pytest.mark.parametrize("rank", [None, "diagonal"])
@pytest.mark.parametrize("rate", [1.0, 30.0])
@pytest.mark.parametrize("kind", ["random", "planted", "adversarial", "contradictory"])
def test_the_certificate_holds_against_the_best_matrix_at_every_prefix(kind, rate, rank):
    rng = np.random.default_rng(0)
    learner = sm.OnlineITML(rank=rank, standardize=False, learning_rate=rate, hindsight=True)
    pages, loss, prior_loss, factor = [], 0.0, 0.0, None
    for t in range(60):  # in which the step size falls a dozen times
        (Z, good), w = next_page(kind, rng, learner, t), [1.0, 0.5, 3.0, 1.0, 40.0][t % 5]
        loss += w * page_loss(learner.matrix if t else np.eye(D), Z, good)
        prior_loss += w * page_loss(np.eye(D), Z, good)
        teach(learner, Z, good, w)
        pages.append((Z, good, w))

        report = learner.regret(np.eye(D))
        least, factor = least_regularised_loss(pages, report.eta, rank, factor)
        assert (report.loss, report.prior_loss) == pytest.approx((loss, prior_loss))
        assert report.best_loss == pytest.approx(prior_loss)
        assert report.loss <= least + report.certificate + 1e-7 * (1 + least)

    report = learner.regret()
    assert report.covers == range(60) and report.penalty == 0 and report.basis == "replay"
    assert report.bound == pytest.approx(least + report.certificate, rel=1e-5)
    assert report.best_loss == pytest.approx(
        least_regularised_loss(pages, 1e9, rank, factor)[0], 1e-3
    )
    rounds, _, regrets, bounds = report.trajectory.T
    assert rounds.tolist() == list(range(1, 61)) and (regrets <= bounds + 1e-9).all()


def test_the_certificate_is_the_dual_value_in_closed_form():
    """With no damping, S = (β/η)·(ln det A0 - ln det A) + the sum of the forecasts' entropies."""
    rng, learner, entropy = np.random.default_rng(0), sm.OnlineITML(standardize=False), 0.0
    misses = 0.0
    for t, Z in enumerate(rng.normal(size=(300, 2, D))):
        scores = BETA * squared(Z, learner.matrix if t else np.eye(D)) / (Z**2).sum(axis=1).mean()
        entropy += special.entr(special.softmax(-scores)).sum()
        misses += special.softmax(-scores)[1]
        learner.learn_triplet(0 * Z[0], *Z)
    report = learner.regret()
    assert report.eta == pytest.approx(0.2 / BETA / (1 + misses / (6 * D)) ** 0.5, rel=0.05)
    dual = entropy - np.linalg.slogdet(learner.matrix)[1] / report.eta
    assert report.loss - report.certificate == pytest.approx(dual)


@pytest.mark.parametrize("rank", [None, "diagonal"])
@pytest.mark.parametrize("order", ["mixed", "similar first", "dissimilar first", "with goals"])
def test_the_inequality_holds_for_pairs_and_from_another_origin(order, rank):
    rng, learner = np.random.default_rng(0), sm.OnlineITML(hindsight=True, rank=rank)
    X = rng.normal(size=(200, D))
    learner.learn_many(X, X[:, 0] > 0)  # so that the proof starts from a matrix that was mined
    start, comparators = learner.status().constraints, [np.eye(D), np.diag([9, 0.1, 0.1])]
    earlier = [learner.regret(matrix).best_loss for matrix in comparators]
    A, B = rng.normal(size=(2, 150, D))
    similar = abs(A - B)[:, 0] < 1
    positions = np.argsort(similar == (order == "dissimilar first"), kind="stable")
    for t in positions if order.endswith("first") else range(150):
        learner.learn_pair(A[t], B[t], similar[t])
        if order == "with goals" and t % 7 == 0:
            learner.learn_pair(A[t], B[t], distance=np.linalg.norm(A[t] - B[t]))
        for matrix, before in zip(comparators, earlier, strict=True):
            report = learner.regret(matrix)
            cost = (logdet_divergence(matrix, report.origin) + report.penalty) / report.eta
            covered = report.best_loss - before
            assert report.loss <= covered + cost + report.certificate + 1e-6
    assert report.covers.stop == report.rounds and (report.covers.start == start or "goal" in order)


def test_the_proof_goes_on_while_the_scales_settle_and_the_certificate_is_tight():
    rng = np.random.default_rng(0)
    A, P, N = rng.normal(size=(3, 3000, 6))
    is_wrong = (abs(A - P)[:, :1] > abs(A - N)[:, :1]) ^ (rng.random((3000, 1)) < 0.15)
    members = np.array([A, np.where(is_wrong, N, P), np.where(is_wrong, P, N)]) * 10.0 ** np.arange(
        6
    )
    for weights in 1.0, rng.choice([1.0, 2.0, 3.0], 3000):
        learner = sm.OnlineITML(hindsight=True)
        learner.learn_triplets(*members, w=weights)
        report = learner.regret()
        assert report.covers == range(3000)
        assert report.best_loss < report.loss < 0.85 * report.prior_loss
        assert report.loss <= report.bound < 1.06 * report.loss
        rounds, _, regrets, bounds = report.trajectory.T
        assert (regrets <= bounds).all() and regrets[-1] / rounds[-1] < regrets[0] / rounds[0] / 4


def test_one_heavy_answer_and_a_lower_learning_rate_wipe_nothing(learner_class):
    rng, learner = np.random.default_rng(0), learner_class(standardize=False)
    Z = rng.normal(size=(2000, 2, D))
    Z = np.take_along_axis(Z, abs(Z[..., :1]).argsort(axis=1), axis=1)
    learner.learn_triplets(0 * Z[:, 0], Z[:, 0], Z[:, 1])
    before, frozen = learner.matrix, copy.deepcopy(learner)
    learner.learn_triplet(0 * Z[0, 0], *Z[0], w=1e9)
    frozen.learning_rate = 1e-9
    frozen.learn_triplets(0 * Z[:, 0], Z[:, 0], Z[:, 1])
    for each in learner, frozen:
        assert logdet_divergence(each.matrix, before) < logdet_divergence(np.eye(D), before) / 10


@pytest.mark.parametrize("form", [geometry.FULL, geometry.DIAGONAL])
def test_shrinking_mixes_the_inverses(form):
    rng = np.random.default_rng(0)
    factor, prior = rng.uniform(0.5, 2, size=(2, 4 if form == geometry.FULL else 1, 4))
    each = factor, prior, geometry.shrunk(form, factor, prior, 0.3)
    own, start, mixed = (np.linalg.inv((L := geometry.dense(form, f)).T @ L) for f in each)
    np.testing.assert_allclose(mixed, 0.3 * own + 0.7 * start, rtol=1e-7)
