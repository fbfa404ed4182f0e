"""The report's inequalities, checked against losses and divergences that the tests work out."""

import numpy as np
import pytest
from helpers import logdet_divergence, random_definite, squared, stream
from river import drift
from scipy import optimize

import streamml as sm

NEAR, FAR = 1.0, 4.0  # squared
BOUNDS = {"similar_within": NEAR**0.5, "dissimilar_beyond": FAR**0.5}


def next_round(kind, rng, learner, t):
    """Return a difference, and what is said about it."""
    z, said = rng.normal(size=3), int(rng.integers(3))
    if kind == "contradictory":
        z, said = np.array([1.0, 0.5, -1.0]), t % 2
    elif kind == "adversarial" and t:  # go where the learner is most wrong, at any length
        said = t % 2
        z = np.linalg.eigh(learner.matrix)[1][:, said - 1] * 10 ** rng.uniform(-1.5, 1.5)
    return z * (t % 17 != 16), said, [NEAR, FAR, rng.uniform(0, 6)][said]


def loss_of(distance, said, target, relative):
    error = [max(distance - target, 0), max(target - distance, 0), distance - target][said]
    return (error / (target if relative and said < 2 else 1)) ** 2 / 2


@pytest.mark.parametrize("kind", ["random", "adversarial", "contradictory"])
@pytest.mark.parametrize("rank", [None, "diagonal"])
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "plain", "standardize": False, "learning_rate": 0.01},
        {"solver": "plain", "standardize": False, "learning_rate": 3.0},
        {"standardize": False},
        {},
    ],
    ids=["small steps", "large steps", "adaptive", "rescaled"],
)
def test_inequalities_hold_at_every_prefix(kind, rank, options):
    rng = np.random.default_rng(0)
    unwatched = {} if "solver" in options else {"drift_detector": drift.NoDrift()}
    learner = sm.OnlineITML(hindsight=True, rank=rank, **BOUNDS, **options, **unwatched)
    comparators = [np.eye(3), random_definite(rng, 3), 0.01 * random_definite(rng, 3)]
    comparators = [np.diag(A.diagonal()) for A in comparators] if rank else comparators
    losses, bounded = np.zeros(3), 0
    for t in range(150):
        z, said, target = next_round(kind, rng, learner, t)
        w = [1.0, 1.0, 3.0][t % 3]
        feedback = [{"similar": True}, {"similar": False}, {"distance": target**0.5}][said]
        learner.learn_pair(z, np.zeros(3), w=w, **feedback)
        for i, A in enumerate(comparators):
            losses[i] += w * loss_of(squared(z, A), said, target, "solver" not in options)
            report = learner.regret(A)
            assert report.best_loss == pytest.approx(losses[i], abs=1e-9)
            if report.covers:
                divergence = logdet_divergence(A, report.origin)
                bound = report.uncovered_loss + report.r1 * losses[i] + report.r2 * divergence
                assert report.bound == pytest.approx(bound, rel=1e-6, abs=1e-8)
                assert report.capped_loss <= bound + 1e-9 * (1 + bound)
                limit = losses[i] + divergence / report.eta + report.certificate
                assert report.loss <= limit + 1e-9 * (1 + abs(limit))
                bounded += 1
    assert bounded == 450
    is_rescaled = "standardize" not in options and kind != "contradictory"  # whose rows are equal
    assert report.covers.stop == 150 and (report.covers.start > 0) == is_rescaled


def test_the_certificate_is_the_dual_value():
    """Sum of step minima = ln det A0 - ln det A - sum(g y + g^2 / 2 eta)."""
    rng, eta, total = np.random.default_rng(0), 0.2, 0.0
    learner = sm.OnlineITML(solver="plain", standardize=False, learning_rate=eta)
    for z, target in zip(rng.normal(size=(200, 3)), rng.uniform(0, 5, 200), strict=True):
        learner.learn_pair(z, 0 * z, distance=target**0.5)
        g = eta * (squared(z, learner.matrix) - target)
        total += g * target + g * g / (2 * eta)
    report, moves = learner.regret(), -np.linalg.slogdet(learner.matrix)[1] - total
    assert report.loss - report.certificate == pytest.approx(moves / eta)


def test_the_certificate_holds_for_triplets_and_no_bound_is_shown():
    rng = np.random.default_rng(0)
    learner = sm.OnlineITML(solver="plain", standardize=False, learning_rate=0.1, hindsight=True)
    A, P, N = rng.normal(size=(3, 200, 3))
    for t in range(200):
        learner.learn_triplet(A[t], P[t], N[t])
        best, report = learner.matrix, learner.regret(learner.matrix)
        loss = np.maximum(squared(A - P, best) - squared(A - N, best) + 1, 0)[: t + 1].sum()
        assert report.best_loss == pytest.approx(loss)
        assert (
            report.loss
            <= loss + logdet_divergence(best, np.eye(3)) / 0.1 + report.certificate + 1e-9
        )
        assert report.bound is report.r1 is None


def test_one_wild_prediction_breaks_a_constant_bound_but_not_this_one():
    learner = sm.OnlineITML(solver="plain", standardize=False, hindsight=True)
    learner.learn_pairs(np.r_[np.full(200, 0.1), 1.0][:, None], np.zeros((201, 1)), distance=1.0)
    report = learner.regret(np.eye(1))
    assert (report.loss, report.best_loss) == pytest.approx((4948.07, 98.01), abs=0.01)
    assert 3.62 * report.best_loss < report.loss <= report.bound


@pytest.mark.parametrize("rank", [None, "diagonal"])
def test_hindsight_is_exact_for_distances(rank):
    rng, units = np.random.default_rng(0), np.array([1e-3, 1.0, 1e4])
    A, B = rng.normal(size=(2, 7000, 3))
    targets = np.maximum(squared(A - B, np.diag([2.0, 1.0, -0.3])) + rng.normal(size=7000), 0)
    learner = sm.OnlineITML(hindsight=True, rank=rank)
    learner.learn_pairs(A * units, B * units, distance=targets**0.5)
    report = learner.regret()

    def residuals(v):
        factor = np.diag(v[:3]) if rank else v.reshape(3, 3)
        return squared(A - B, factor.T @ factor) - targets

    assert (report.basis, report.compared) == ("exact", range(7000))
    best = optimize.least_squares(residuals, np.eye(3).ravel() + 0.1).cost
    assert report.best_loss == pytest.approx(best, rel=1e-6)
    replayed = ((squared((A - B) * units, report.best_matrix) - targets) ** 2).sum() / 2
    assert report.best_loss == pytest.approx(replayed)
    assert report.regret == report.loss - report.best_loss
    assert report.capped_loss <= report.bound <= learner.regret(report.origin).bound


def test_moments_survive_a_new_feature():
    rng, learner = np.random.default_rng(0), sm.OnlineITML(hindsight=True)
    A, B = rng.normal(size=(2, 3000, 3))
    A[:1500, 2] = B[:1500, 2] = np.nan
    learner.learn_pairs(A, B, distance=1.5)
    report = learner.regret(np.eye(3))
    assert report.best_loss == pytest.approx(
        ((np.nansum((A - B) ** 2, axis=1) - 2.25) ** 2).sum() / 2
    )
    assert report.covers.start >= 1500
    assert report.uncovered_loss > 0


@pytest.mark.parametrize(("n", "basis", "start"), [(500, "replay", 0), (6000, "window", 1000)])
def test_hindsight_for_pairs_says_what_it_spans(n, basis, start):
    learner, (A, B) = sm.OnlineITML(hindsight=True), np.random.default_rng(0).normal(size=(2, n, 3))
    learner.learn_pairs(A, B, abs(A - B)[:, 0] < 0.5)
    report = learner.regret()
    assert (report.basis, report.compared) == (basis, range(start, n))
    assert report.best_loss <= learner.regret(learner.matrix).best_loss
    assert report.capped_loss <= report.bound


def test_no_bound_is_shown_where_none_applies():
    (X, y), full, low = stream(), sm.OnlineITML(), sm.OnlineITML(rank=2)
    full.learn_many(X, y)
    low.learn_pairs(X[:300], X[300:])
    for report in full.regret(), low.regret():
        assert report.rounds > 0 and not report.covers
        assert report.bound is None and report.certificate == report.loss
    full.learn_pair(X[0], X[1])
    assert len(full.regret().covers) == 1
    assert full.regret(np.eye(6)).bound is None  # its loss is unknown without hindsight
    diagonal = sm.OnlineITML(rank="diagonal", hindsight=True)
    diagonal.learn_pairs(X[:300], X[300:])
    assert diagonal.regret(np.eye(6) + 0.1).bound is None
    assert diagonal.regret(np.diag([0.0, 1, 1, 1, 1, 1])).bound is None


def test_forgetting_restarts_the_cover():
    learner = sm.OnlineITML(mining="random", forgetting=0.01)
    learner.learn_many(*stream(2100))
    assert len(learner.regret().covers) == 2100 % 256


def test_history_is_bounded_and_even():
    learner, (A, B) = sm.OnlineITML(), np.random.default_rng(0).normal(size=(2, 2**14, 2))
    learner.learn_pairs(A, B, distance=1.0)
    report = learner.regret()
    assert report.history[:, 0].tolist() == list(range(512, 2**14 + 1, 512))
    assert report.history[-1, 1:].tolist() == [report.loss, report.capped_loss, report.certificate]


def test_refusals():
    with pytest.raises(ValueError, match="hindsight"):
        sm.OnlineITML(hindsight=True).learn_pair(np.zeros(101), np.ones(101), distance=1.0)
    with pytest.raises(ValueError, match="order of `features`"):
        sm.OnlineITML().regret(np.eye(2))
    assert sm.OnlineITML(hindsight=True).regret().rounds == 0
