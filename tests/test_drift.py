"""What makes streaming DRIFT the method of its paper."""

import copy

import numpy as np
import pytest
from helpers import squared, stream

import streamml as sm


def triplets(n, seed=0):
    rng = np.random.default_rng(seed)
    targets = rng.normal(size=(12, 3))[rng.integers(12, size=n)]
    anchors = targets + 0.5 * rng.normal(size=(n, 3))
    return anchors, targets, anchors + rng.normal(size=(n, 3))


def test_a_target_that_arrives_again_is_one_instance():
    learner, (A, P, N) = sm.OnlineDRIFT(), triplets(500)
    learner.learn_triplets(A, P, N)
    found = [tuple(instance.x.values()) for instance in learner.instances()]
    assert sorted(found) == sorted(set(map(tuple, P)))


def test_the_buffer_is_bounded_and_pairs_have_targets_only_if_similar():
    learner, (A, B) = (
        sm.OnlineDRIFT(buffer_size=20),
        np.random.default_rng(0).normal(size=(2, 300, 3)),
    )
    learner.learn_pairs(A, B, np.arange(300) % 2 == 0)
    assert [list(instance.x.values()) for instance in learner.instances()] == B[280::2].tolist()
    assert learner.status().constraints == 300


def test_the_alpha_step_runs_every_refresh_every_constraints():
    learner, sums = sm.OnlineDRIFT(refresh_every=25), []
    for triplet in zip(*triplets(100), strict=True):
        learner.learn_triplet(*triplet)
        sums.append(learner._engine._parts.metric.solver.eigenvalues.sum())
    assert (np.flatnonzero(np.diff(sums)) + 2).tolist()[-4:] == [25, 50, 75, 100]


def test_dual_sums_and_covariances_are_optimal():
    (A, P, N), variance, kl_weight, box = triplets(200), 0.05, 0.1, 0.5
    options = {"disturbance": variance, "kl_weight": kl_weight, "loss_weight": box}
    learner = sm.OnlineDRIFT(solver="plain", standardize=False, **options)
    learner.learn_triplets(A, P, N)
    matrix = learner.matrix
    slack = squared(A - N, matrix) - squared(A - P, matrix) - 1
    for x, dual_sum, covariance, _ in learner.instances():
        expected = np.linalg.inv(np.eye(3) / variance + 2 * dual_sum / kl_weight * matrix)
        np.testing.assert_allclose(covariance, expected, atol=1e-10)
        slopes = np.sum(covariance * matrix) - slack[(list(x.values()) == P).all(axis=1)]
        assert box * (slopes > 1e-9).sum() <= dual_sum <= box * (slopes > -1e-9).sum()
    assert len({instance.dual_sum for instance in learner.instances()}) > 2


@pytest.mark.parametrize("solver", ["adaptive", "plain"])
def test_steps_sample_the_learned_gaussians(solver):
    """With Gaussians narrowed to nothing, a step is undisturbed; with wide ones, it is not."""
    (A, P, N), changes = triplets(200), []
    for kl_weight in 1e-12, 1e12:
        learner = sm.OnlineDRIFT(
            solver=solver, kl_weight=kl_weight, buffer_size=1, refresh_every=200
        )
        N[-1] = (A[-1] + P[-1]) / 2  # violated, so its target has a positive dual sum
        learner.learn_triplets(A[:-1], P[:-1], N[:-1])
        learner.learn_triplet(A[-1], P[-1], N[-1])
        learner._engine._parts.metric.solver.variance = 0.1
        quiet = copy.deepcopy(learner)
        quiet._engine._parts.metric.solver.variance = 0
        for model in learner, quiet:
            model.learn_triplet(A[-1], P[-1], N[-1])
        changes.append(np.abs(learner.matrix - quiet.matrix).max())
    assert changes[0] < 1e-3 * changes[1]


def test_too_wide_a_disturbance_cannot_collapse_the_matrix():
    learner, members = sm.OnlineDRIFT(solver="plain", disturbance=1000.0), triplets(600)
    with pytest.warns(UserWarning, match="collapse"):
        learner.learn_triplets(*members)
    adaptive = sm.OnlineDRIFT(disturbance=1000.0)
    adaptive.learn_triplets(*members)
    for model in learner, adaptive:
        values = np.linalg.eigvalsh(model.matrix)
        assert values[0] > -1e-12 and values.sum() > 0.1


@pytest.mark.parametrize("solver", ["adaptive", "plain"])
def test_a_violated_constraint_is_never_reported_as_met(solver):
    learner, (A, P, N) = sm.OnlineDRIFT(solver=solver), triplets(210)
    learner.learn_triplets(A, P, N)
    learner.learn_triplet(A[0], A[0] + 5, A[0] + 0.01)
    first, newest = learner.instances()[0], learner.instances()[-1]
    assert newest.dual_sum == 1.0 and list(newest.x.values()) == (A[0] + 5).tolist()
    assert first.covariance.shape == newest.covariance.shape


def test_each_weight_has_its_own_effect():
    def taught(**options):
        learner = sm.OnlineDRIFT(standardize=False, **options)
        learner.learn_many(*small)
        sizes = [instance.covariance.trace() for instance in learner.instances()]
        return learner.matrix, min(sizes) / max(sizes)

    X, y = stream(600, 4)
    small = X / X.std(axis=0), y
    (matrix, narrowest), both = taught(), taught(kl_weight=0.1, loss_weight=0.1)
    assert taught(kl_weight=0.1)[1] < narrowest < 0.9 < taught(kl_weight=1e3)[1]
    assert np.abs(both[0] - matrix).max() > 0.05 * np.abs(matrix).max()


@pytest.mark.parametrize("noise", [{"b": 30.0, "a": 0.002}, np.array([30.0, 0.002, 0.0])])
def test_known_noise_is_the_prior_gaussian(noise):
    learner, units = (
        sm.OnlineDRIFT(noise=noise, kl_weight=1, refresh_every=100).clone(),
        [100, 0.01, 1],
    )
    rows = [[dict(zip("bac", x, strict=True)) for x in X * units] for X in triplets(200)]
    learner.learn_triplets(*rows)
    deviations = np.array([{"a": 0.002, "b": 30.0, "c": 0.0}[name] for name in learner.features])
    rule, matrix = learner._engine._parts.metric.solver, learner.matrix
    for _, dual_sum, covariance, _ in learner.instances():
        narrowing = 2 * dual_sum / rule.distance_unit * matrix * deviations * deviations[:, None]
        expected = np.linalg.inv(np.eye(3) + narrowing) * deviations * deviations[:, None]
        np.testing.assert_allclose(covariance, expected, rtol=1e-6, atol=1e-12)


def test_a_noisy_feature_loses_weight_to_a_clean_copy():
    X, y = stream(1500, 2)
    X = X[:, [0, 0, 1]]
    learner = sm.OnlineDRIFT(noise=[X[:, 0].std(), 0, 0])
    learner.learn_many(X, y)
    assert learner.feature_importances()[0] < learner.feature_importances()[1] / 3


@pytest.mark.parametrize(
    ("noise", "problem"),
    [
        ([1, 2], "noise has 2 values"),
        ({"z": 1}, "noise is for"),
        ({"a": -1}, "zero or more"),
        (3, "dict"),
    ],
)
def test_noise_that_does_not_fit_is_refused(noise, problem):
    with pytest.raises((TypeError, ValueError), match=problem):
        sm.OnlineDRIFT(noise=noise).learn_one({"a": 1.0}, 0)
