"""Compiled code against plain references. CI runs this file again with bounds checking on."""

import functools
import math
import os

import mpmath
import numba
import numpy as np
import pytest
from helpers import dicts, logdet_divergence, mahalanobis, predictions, squared, stream
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import streamml as sm
from streamml._kernels import linalg, random, search
from streamml._kernels.numba_ext import simd
from streamml._kernels.state import FULL, LOW_RANK
from streamml._memory import mining as neighbors
from streamml._memory import scan
from streamml._memory.samples import empty_blocks, whole_blocks
from streamml._metric.rules import diagonal as diagonal_rule
from streamml._metric.rules import goal, hinge, mining
from streamml._metric.rules.gaussians import Gaussians

seeds = st.integers(0, 10**6)


@functools.cache
def compiled(function):
    return numba.njit(error_model="numpy")(function)


def blocks_of(points):
    padded = np.pad(points, [(0, whole_blocks(len(points)) - len(points)), (0, 0)])
    blocks = empty_blocks(*padded.shape)
    blocks[:] = padded.reshape(len(blocks), 32, points.shape[1]).transpose(0, 2, 1)
    return blocks


def stepped(geometry, factor, differences, rho_p, rho_q):
    """Return the new factor, and the probes and shifts that made it."""
    size, width = factor.shape
    probes, shifts, new = np.zeros((2, width)), np.zeros((3, size)), factor.copy()
    compiled(linalg.plan_first)(
        geometry, differences, differences @ factor.T, rho_p, probes, shifts
    )
    compiled(linalg.plan_second)(geometry, differences[1], rho_q, probes, shifts)
    compiled(linalg.move_factor)(geometry, new, probes, shifts)
    return new, probes, shifts


def generic_minimum(loss, start, constraint=None, diagonal=False):
    """Minimise D(A, start) + loss(A, slack) with a general solver, over Cholesky factors."""
    mask = np.eye(len(start), dtype=bool) if diagonal else np.tri(len(start), dtype=bool)

    def matrix(v):
        factor = np.zeros(start.shape)
        factor[mask] = v[1:]
        return factor @ factor.T

    limits = [{"type": "ineq", "fun": lambda v: [v[0], v[0] - constraint(matrix(v))]}]
    found = optimize.minimize(
        lambda v: logdet_divergence(matrix(v), start) + loss(matrix(v), v[0]),
        np.r_[10.0, np.linalg.cholesky(start)[mask]],
        method="SLSQP",
        jac="3-point",
        constraints=limits if constraint else (),
        options={"ftol": 1e-13, "maxiter": 1000},
    )
    return matrix(found.x), found.fun


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="bounds checking is off")
def test_bounds_checking_reaches_inline_functions_and_vector_loads():
    with pytest.raises(IndexError):
        numba.njit(lambda a: simd.total(simd.load(a, 1)))(np.zeros(32))
    with pytest.raises(IndexError):
        numba.njit(lambda a, b: linalg.copy(a, b))(np.zeros(3), np.zeros(2))


@pytest.mark.parametrize("width", [1, 4, 20, 39, 71])
@pytest.mark.parametrize("geometry", [FULL, LOW_RANK])
def test_vectorised_step_and_product_agree_with_numpy(geometry, width):
    rng, size = np.random.default_rng(width), width if geometry == FULL else 3
    factor, probes, shifts = (rng.normal(size=s) for s in [(size, width), (2, width), (3, size)])
    probed = probes @ factor if geometry == FULL else probes
    expected = shifts[2][:, None] * (factor + shifts[:2].T @ probed)
    compiled(linalg.move_factor)(geometry, factor, probes, shifts)
    np.testing.assert_allclose(factor, expected, atol=1e-12)
    assert compiled(linalg.dot)(*probes) == pytest.approx(probes[0] @ probes[1])


def test_pair_root_is_accurate_over_many_magnitudes():
    mpmath.mp.dps = 120
    for distance, target, eta in 10 ** np.random.default_rng(0).uniform(-1, 1, (500, 3)):
        distance, target, eta = distance**16, target**8, eta**8
        d, y, e = map(mpmath.mpf, (distance, target, eta))
        exact = (e * y * d - 1 + mpmath.sqrt((e * y * d - 1) ** 2 + 4 * e * d * d)) / (
            2 * e * d * d
        )
        assert compiled(goal.pair_step)(distance, target, eta)[0] == pytest.approx(
            float(exact), 1e-13
        )


@pytest.mark.parametrize("seed", range(6))
def test_pair_step_solves_its_problem(seed):
    rng = np.random.default_rng(seed)
    factor, z = np.eye(3) + 0.3 * rng.normal(size=(3, 3)), rng.normal(size=3)
    start, target, eta = factor.T @ factor, rng.uniform(0, 6), rng.uniform(0.05, 2)
    rho, move = compiled(goal.pair_step)(z @ start @ z, target, eta)
    new = stepped(FULL, factor, np.array([z, 0 * z]), rho, 1.0)[0]
    best, minimum = generic_minimum(lambda A, _: eta / 2 * (z @ A @ z - target) ** 2, start)
    np.testing.assert_allclose(new.T @ new, best, atol=1e-5)
    assert move == pytest.approx(minimum, abs=1e-8)
    multiplier = eta * (rho * (z @ start @ z) - target)
    change = np.linalg.inv(new.T @ new) - np.linalg.inv(start)
    np.testing.assert_allclose(change, multiplier * np.outer(z, z), atol=1e-10)


@pytest.mark.parametrize("eta", [0.05, 5.0])
@pytest.mark.parametrize("case", ["generic", "parallel", "zero p", "zero q", "negative margin"])
@pytest.mark.parametrize("diagonal", [False, True])
def test_hinge_step_solves_its_problem(eta, case, diagonal):
    rng = np.random.default_rng(1)
    factor = np.diag(rng.uniform(0.5, 2, 3)) + (not diagonal) * 0.3 * rng.normal(size=(3, 3))
    p, q, margin = np.array([1.0, -1.5, 0.5]), np.array([0.4, 0.3, -0.9]), 0.7
    p, q = {"parallel": (p, p / 2), "zero p": (0 * p, q / 3), "zero q": (p, 0 * q)}.get(
        case, (p, q)
    )
    margin, start = -margin if case == "negative margin" else margin, factor.T @ factor
    images = np.array([p, q]) @ factor.T
    if diagonal:
        scale = images[0] ** 2 - images[1] ** 2
        move = compiled(diagonal_rule.diagonal_step)(margin, eta, 0.0, scale)
        new = factor * scale
    else:
        lengths, gram = (images**2).sum(axis=1), compiled(linalg.gram)(*images)
        rho_p, rho_q, move, _ = compiled(hinge.hinge_step)(*lengths, gram, margin, eta)
        new = stepped(FULL, factor, np.array([p, q]), rho_p, rho_q)[0]
    best, minimum = generic_minimum(
        lambda _, slack: eta * slack, start, lambda A: p @ A @ p - q @ A @ q + margin, diagonal
    )
    assert minimum > 1e-3
    np.testing.assert_allclose(new.T @ new, best, atol=1e-4, rtol=1e-4)
    assert move == pytest.approx(minimum, abs=1e-6)


@pytest.mark.parametrize("target", [0.0, 0.5, 40.0])
def test_diagonal_pair_step_solves_its_problem(target):
    z, eta = np.array([1.0, -2.0, 0.3]), 0.8
    sign = 1 if z @ z > target else -1
    scale = sign * z**2
    move = compiled(diagonal_rule.diagonal_step)(
        -sign * target, eta * abs(z @ z - target), 1 / eta, scale
    )
    best, minimum = generic_minimum(
        lambda A, _: eta / 2 * (z @ A @ z - target) ** 2, np.eye(3), None, True
    )
    np.testing.assert_allclose(scale**2, best.diagonal(), rtol=1e-4)
    assert move == pytest.approx(minimum, abs=1e-7)


def test_low_rank_step_is_the_smallest_change_with_that_effect():
    rng = np.random.default_rng(0)
    factor, differences = rng.normal(size=(3, 7)), rng.normal(size=(2, 7))
    expected = factor
    for z, rho in zip(differences, (0.5, 1.7), strict=True):
        expected = expected + np.outer((rho**0.5 - 1) * expected @ z, np.linalg.pinv(z[None]))
    np.testing.assert_allclose(stepped(LOW_RANK, factor, differences, 0.5, 1.7)[0], expected)


def scanned(blocks, rows, point, geometry=FULL, behind=0, scales=None, stretch=1.0, **journal):
    parts, out = sm.OnlineITML()._engine.bound(), np.zeros(whole_blocks(len(rows)))
    parts.metric.dense.geometry, parts.memory.window.count, parts.memory.window.behind = (
        geometry,
        len(rows),
        behind,
    )
    vars(parts.metric.dense).update(journal), vars(parts.encoder.scaler).update(scales or {})
    vars(parts.memory.window).update(
        blocks=blocks, rows=rows, stretch=stretch * np.ones(len(point))
    )
    vars(parts.memory.query).update(point=point, distances=out)
    scan.scan(
        *(
            part.handle()
            for part in (
                parts.metric.dense,
                parts.encoder.scaler,
                parts.memory.window,
                parts.memory.query,
            )
        )
    )
    return out


@given(seeds, st.integers(1, 70), st.integers(1, 80), st.sampled_from([FULL, LOW_RANK]))
def test_stored_points_follow_a_step(seed, width, count, geometry):
    rng = np.random.default_rng(seed)
    size = 3 if geometry == LOW_RANK else width
    rows, centre, gain = (
        rng.normal(size=(count, width)),
        rng.normal(size=width),
        rng.uniform(1, 2, width),
    )
    rows[rng.random(rows.shape) < 0.1] = np.nan
    z = np.nan_to_num(rows - centre) * gain
    factor, scale = rng.normal(size=(size, width)), rng.uniform(0.5, 2, size)
    new, probes, shifts = stepped(geometry, factor, rng.normal(size=(2, width)), 0.6, 1.3)
    blocks, point = blocks_of(z @ factor.T), rng.normal(size=size)
    journal = {
        "probes": probes[None],
        "shifts": shifts[None],
        "scales": {"centre": centre, "inverse_scale": gain},
    }
    distances = scanned(blocks, rows, point, geometry, behind=1, stretch=scale, **journal)
    np.testing.assert_allclose(blocks, blocks_of(z @ new.T), atol=1e-9)
    np.testing.assert_allclose(distances[:count], ((z @ new.T * scale - point) ** 2).sum(axis=1))


@given(seeds, st.integers(0, 400), st.integers(1, 80), st.booleans())
def test_scan_and_select_find_the_nearest(seed, count, k, ties):
    rng = np.random.default_rng(seed)
    points, query = rng.normal(size=(count, 3)), rng.normal(size=3)
    points, query = (points.round(), query.round()) if ties else (points, query)
    out, stamps = np.zeros(k, np.int64), rng.permutation(count)
    distances = scanned(blocks_of(points), points, query)
    expected = ((points - query) ** 2).sum(axis=1)
    np.testing.assert_allclose(distances[:count], expected)
    found = compiled(search.select)(distances, count, stamps, np.zeros((2, 32)), out)
    assert out[:found].tolist() == np.lexsort((-stamps, expected))[:k].tolist()
    scratch, many = sm.OnlineITML()._engine.bound().memory.query.handle(), np.zeros(k, np.int64)
    assert compiled(search.select_many)(distances, count, stamps, scratch, many) == found
    assert many[:found].tolist() == out[:found].tolist()


@given(seeds, st.integers(0, 100))
def test_dot(seed, size):
    a, b = np.random.default_rng(seed).normal(size=(2, size))
    assert compiled(linalg.dot)(a, b) == pytest.approx(a @ b, abs=1e-12)


def test_random_numbers_have_the_right_distributions():
    state, normal = random.seeded(0), np.zeros(20_001)
    compiled(random.fill_normal)(state, normal)
    assert stats.kstest(normal, "norm").pvalue > 0.01
    assert stats.chisquare(np.bincount(random.integers(state, 7, 20_000))).pvalue > 0.01


@pytest.mark.parametrize("continuous", [False, True])
def test_mining_follows_the_gradient_of_the_soft_neighbour_loss(continuous):
    X, y = stream(200, 4)
    model = (sm.KNNRegressor if continuous else sm.KNNClassifier)()
    model.learn_many(X, X[:, 0] if continuous else y)
    parts, anchor = model.learner._engine.bound(), 17
    window, query, mined = parts.memory.window, parts.memory.query, parts.metric.neighborhood
    parts.predict(parts.state, window.rows[anchor], 0)
    query.distances[anchor], growth = np.inf, parts.metric.steps.growth
    find = neighbors.find_by_number if continuous else neighbors.find_by_class
    compiled(find)(parts.state, anchor)
    compiled(neighbors.describe)(window.handle(), query.handle(), mined.handle(), anchor)
    choose = mining.choose_by_number if continuous else mining.choose_by_class
    target, impostor = mined.slots[list(compiled(choose)(parts.state)[:2])]
    compiled(mining._reweigh)(parts.state, 1e-3)

    offsets = (
        parts.encoder.scaler.offsets(window.rows[anchor], window.rows[:200])
        @ parts.metric.dense.factor.T
    )
    distances, gaps = (offsets**2).sum(axis=1), window.targets[:200] - window.targets[anchor]
    order = np.argsort(distances)[1:]
    near = (
        order[:16]
        if continuous
        else np.r_[order[gaps[order] == 0][:4], order[gaps[order] != 0][:4]]
    )
    assert mined.slots[: mined.count].tolist() == near.tolist()
    assert abs(gaps[target]) < abs(gaps[impostor])

    def attention(log_weights):
        weights = (offsets[near] ** 2 @ np.exp(log_weights) + 0.01 * distances[near].mean()) ** -2
        return weights / weights.sum()

    def loss(log_weights):
        weights, gap = attention(log_weights), gaps[near]
        if continuous:
            return (abs(weights @ gap) + weights @ abs(gap) / 2) / abs(gap).mean()
        return -np.log(weights[:4].sum())

    discount = 1 if continuous else attention(np.zeros(4))[:4].sum() ** 0.25
    gradient = optimize.approx_fprime(np.zeros(4), loss, 1e-7)
    np.testing.assert_allclose(growth, -1e-3 / 4 * discount * gradient, rtol=1e-3, atol=1e-10)


@given(seeds)
def test_alpha_step_has_no_duality_gap(seed):
    rng = np.random.default_rng(seed)
    spectrum = rng.exponential(size=4) * (rng.random(4) < 0.8)
    variance, kl_weight = 10 ** rng.uniform(-2, 0.5, 2)
    instances, slack = rng.integers(5, size=30), rng.normal(0.3, size=30).round(1)
    limits = rng.uniform(0.01, 1, 30)
    alpha = Gaussians(spectrum, np.eye(4), variance, kl_weight).alphas(instances, slack, limits)
    sums = np.bincount(instances, alpha, 5)
    shrink = 1 / (1 + 2 * variance * np.outer(sums, spectrum) / kl_weight)
    primal = kl_weight * np.sum(shrink - 1 - np.log(shrink)) / 2
    primal += limits @ np.maximum((variance * shrink @ spectrum)[instances] - slack, 0)
    dual = -kl_weight / 2 * np.log(shrink).sum() - alpha @ slack
    assert primal == pytest.approx(dual, abs=1e-10)
    assert np.all((alpha >= 0) & (alpha <= limits))
    assert np.bincount(instances, (alpha > 0) & (alpha < limits)).max() <= 1


@pytest.mark.parametrize("size", [0, 2, 4], ids=["diagonal", "low-rank", "full"])
def test_disturbances_have_their_instances_covariance(size):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(4, 4)))[0][:size]
    spectrum, axes = np.array([5.0, 1.0, 0.3, 0.0])[: size or 4], basis if size else np.eye(4)
    gaussians = Gaussians(spectrum, basis, 0.5, 0.2)
    expected = np.linalg.inv(np.eye(4) / 0.5 + 2 * 0.7 / 0.2 * (axes.T * spectrum) @ axes)
    np.testing.assert_allclose(gaussians.covariance(0.7), expected, atol=1e-12)
    drawn = gaussians.sample(np.full(100_000, 0.7), random.seeded(0))
    np.testing.assert_allclose(drawn.T @ drawn / len(drawn), expected, atol=0.006)


def test_plain_itml_is_the_textbook_update():
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(2, 300, 4))
    learner = sm.OnlineITML(
        solver="plain",
        standardize=False,
        learning_rate=0.1,
        similar_within=1.0,
        dissimilar_beyond=3.0,
    )
    expected, loss = np.eye(4), 0.0
    for a, b, kind in zip(A, B, rng.integers(3, size=300), strict=True):
        learner.learn_pair(a, b, **[{"similar": True}, {"similar": False}, {"distance": 2.0}][kind])
        z, y, d = a - b, [1.0, 9.0, 4.0][kind], squared(a - b, expected)
        if [d > y, d < y, True][kind]:
            new = (0.1 * y * d - 1 + math.sqrt((0.1 * y * d - 1) ** 2 + 0.4 * d * d)) / (0.2 * d)
            expected = np.linalg.inv(np.linalg.inv(expected) + 0.1 * (new - y) * np.outer(z, z))
            loss += (d - y) ** 2 / 2
    np.testing.assert_allclose(learner.matrix, expected, rtol=1e-8)
    assert learner.regret().loss == pytest.approx(loss)


@pytest.mark.parametrize("window_size", [1, 33, 1100])
def test_every_loop_keeps_the_window_embedded(learner_class, rank, window_size):
    X, y = stream(1300, 5)
    rows, model = (
        dicts(X),
        sm.KNNClassifier(learner_class(rank=rank), window_size=window_size, adaptive_memory=False),
    )
    predictions(model, [{"f0": 1.0}, {}, *rows], [0, 1, *y])
    model.learner.learn_pairs(rows[:20], rows[20:40], distance=np.arange(20))
    model.learn_triplet(*rows[:3])
    model.predict_one({})
    parts = model.learner._engine.bound()
    assert len(parts.memory.window) == window_size
    kept = parts.memory.window.blocks.transpose(0, 2, 1).reshape(-1, parts.metric.dense.size)[
        : len(parts.memory.window)
    ]
    z = parts.encoder.scaler.standardise(parts.memory.window.rows[: len(parts.memory.window)])
    fresh = z * parts.metric.dense.factor if rank == "diagonal" else z @ parts.metric.dense.factor.T
    np.testing.assert_allclose(kept * parts.memory.window.stretch, fresh, atol=1e-9)


def test_a_diagonal_step_leaves_the_stored_points_as_they_are():
    (X, y), model = stream(300), sm.KNNClassifier(sm.OnlineITML(rank="diagonal"))
    model.learn_many(X, y)
    memory, before = model._engine.bound().memory.window, model.learner.matrix
    blocks = memory.blocks.copy()
    model.learn_triplets(X[:3], X[3:6], X[6:9])
    expected = np.sort(mahalanobis(X, X[0] + 1, model.learner.matrix))[:5]
    assert [n.distance for n in model.neighbors_one(X[0] + 1, 5)] == pytest.approx(expected)
    assert (memory.blocks == blocks).all() and (model.learner.matrix != before).any()
