"""Given pairs and triplets must help, keep helping, and say so when they do not."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import logdet_divergence, random_definite, squared, state_of
from river import datasets
from scipy import linalg, special
from scipy.spatial.distance import cdist
from test_pairs import record_pairs

import streamml as sm
from streamml import _tuning as tuning
from streamml._encoder import statistics
from streamml._metric import geometry


def clicks(n, seed, d=10):
    """Triplets of nearby rows, ordered by three hidden directions."""
    rng = np.random.default_rng(seed)
    hidden, (A, P, N) = np.linalg.qr(rng.normal(size=(d, 3)))[0], rng.normal(size=(3, n, d))
    wrong = (((P @ hidden) ** 2).sum(axis=1) > ((N @ hidden) ** 2).sum(axis=1))[:, None]
    return A, A + np.where(wrong, N, P), A + np.where(wrong, P, N)


def agreement(matrix, A, P, N):
    return np.mean(squared(A - P, matrix) < squared(A - N, matrix))


def embeddings(n=600, d=48, seed=0):
    """Rows of unit length, with a falling spectrum and a dead last coordinate."""
    X = np.random.default_rng(seed).normal(size=(n, d)) * np.r_[np.linspace(3, 1, d - 1), 1e-9]
    return X / np.linalg.norm(X, axis=1)[:, None]


@pytest.mark.parametrize("kind", ["pairs", "triplets"])
def test_feedback_on_real_rows_improves_neighbours_and_does_not_decay(learner_class, kind):
    rows, labels = zip(*datasets.ImageSegments(), strict=True)
    X, y, rng = pd.DataFrame(rows).to_numpy(float), np.array(labels), np.random.default_rng(0)
    X, learner = np.c_[X, rng.normal(size=(len(X), 6))], learner_class()

    def precision(E):
        return np.mean(y[np.argsort(cdist(E[1000:], E[:1000]))[:, :5]] == y[1000:, None])

    found = [precision(X / X.std(axis=0))]
    for count in 3000, 30_000:
        a, p, n = rng.integers(1000, size=(3, 9 * count))
        a, p, n = (i[(y[a] == y[p]) & (y[a] != y[n])] for i in (a, p, n))
        if kind == "pairs":
            similar = rng.random(len(a)) < 0.5
            learner.learn_pairs(X[a], X[np.where(similar, p, n)], similar)
        else:
            learner.learn_triplets(X[a], X[p], X[n])
        found.append(precision(learner.transform_many(X)))
    assert found[1] > found[0] + 0.05 and found[2] > found[1] - 0.01


def test_easy_triplets_do_not_squeeze_the_metric(learner_class):
    rng, learner = np.random.default_rng(0), learner_class()
    A, P, N = rng.normal(size=(3, 20_000, 10))
    N[:, 0] += 6 * rng.choice([-1, 1], len(N))
    learner.learn_triplets(A, P, N)
    values = np.linalg.eigvalsh(learner.matrix)
    assert values.sum() ** 2 / (values @ values) > 4


def test_a_change_of_preference_takes_at_most_twice_the_feedback(learner_class):
    triplets, old, new = clicks(3000, 1), learner_class(), learner_class()
    old.learn_triplets(*clicks(20_000, 0))
    new.learn_triplets(*(members[:500] for members in triplets))
    old.learn_triplets(*(members[:1000] for members in triplets))
    assert agreement(old.matrix, *triplets) >= agreement(new.matrix, *triplets) > 0.85


def test_a_short_burst_of_wrong_feedback_is_no_change_of_preference(learner_class):
    (A, P, N), learner = clicks(3000, 0), learner_class()
    learner.learn_triplets(A, P, N)
    before = agreement(learner.matrix, A, P, N)
    learner.learn_triplets(A[:25], N[:25], P[:25])
    assert agreement(learner.matrix, A, P, N) > before - 0.08 and learner.status().agreement


@pytest.mark.parametrize("share", [0.0, 0.01, 1.0])
def test_lopsided_verdicts_leave_a_metric_of_sound_size(learner_class, rank, share):
    rng, learner = np.random.default_rng(0), learner_class(rank=rank)
    learner.learn_pairs(*rng.normal(size=(2, 30_000, 5)), rng.random(30_000) < share)
    assert 0.05 < learner.matrix.trace() < 500


def test_status_scores_the_metric_and_the_prior_before_each_triplet(learner_class):
    (A, P, N), learner, right = clicks(300, 0), learner_class(standardize=False), []
    assert learner.status() == sm.Status(*[0, 0, None, None], *learner.status()[4:])
    for a, p, n in zip(A, P, N, strict=True):
        right.append(learner.distance(a, p) < learner.distance(a, n))
        learner.learn_triplet(a, p, n)
    status = sm.Index(learner).status()
    assert (status.rows_seen, status.constraints) == (900, 300)
    assert status.agreement == pytest.approx(np.mean(right))
    assert status.prior_agreement == pytest.approx(agreement(np.eye(10), A, P, N))


def test_status_compares_a_pair_with_the_one_before_and_waits_for_enough():
    learner = sm.OnlineITML(standardize=False, learning_rate=1e-12)
    for turn in range(26):
        assert (learner.status().agreement is None) == (4 * turn - 1 < 100)
        for gap, similar in (1, True), (2, False), (5, False), (6, True), (7, False):
            learner.learn_pair([0.0], [gap], similar)
    assert learner.status().agreement == pytest.approx(77 / 103)


def test_one_warning_says_that_learning_does_harm():
    rng = np.random.default_rng(0)
    A, P, N = rng.normal(size=(3, 4000, 10))
    members = A, A + 0.6 * P, A + N
    with pytest.warns(UserWarning, match="learning is doing harm") as caught:
        sm.OnlineITML(learning_rate=1e3).learn_triplets(*members)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        sm.OnlineITML().learn_triplets(*members)
        sm.OnlineITML().learn_triplets(A, P, N)


def test_a_triplet_is_two_rank_one_steps_that_keep_the_volume():
    (A, P, N), learner = clicks(2, 0), sm.OnlineITML(standardize=False)
    learner.learn_triplet(A[0], P[0], N[0])
    inverse = np.linalg.inv(learner.matrix)
    change = inverse - np.median(np.linalg.eigvalsh(inverse)) * np.eye(10)
    assert np.linalg.matrix_rank(np.c_[change, A[0] - P[0], A[0] - N[0]], 1e-9) == 2
    assert np.linalg.det(learner.matrix) == pytest.approx(1)
    assert squared(A - P, learner.matrix)[0] < squared(A - P, np.eye(10))[0]


@pytest.mark.parametrize(("count", "good"), [(2, 1), (5, 1), (10, 3), (3, 3)])
def test_a_page_takes_the_steps_of_the_formula_in_turn(count, good):
    query, *shown = np.random.default_rng(count).normal(size=(count + 1, 4))
    learner = sm.OnlineITML(standardize=False)
    learner.learn_clicks(query, shown[::-1], shown[:good])
    Z = query - np.array([*shown[:good][::-1], *shown[good:][::-1]])
    soft = (distances := (Z**2).sum(axis=1)) + tuning.SOFTENING * distances.mean()
    chosen = special.softmax(-tuning.SHARPNESS * np.log(soft))
    wanted, expected = (np.arange(count) < good) / good**0.5, np.eye(4)
    slopes = (1 + tuning.COHESION) * wanted - chosen * wanted.sum()
    for z, step in zip(Z, tuning.STEP_SIZE * slopes * distances / soft, strict=True):
        change = np.expm1(step) / squared(z, expected) * np.outer(z, z)
        expected = np.linalg.inv(np.linalg.inv(expected) + change)
    np.testing.assert_allclose(learner.matrix / learner.matrix[0, 0], expected / expected[0, 0])


@pytest.mark.parametrize("solver", ["adaptive", "plain"])
def test_clicks_teach_by_rows_and_by_ids_alike(learner_class, solver):
    rng, options = np.random.default_rng(0), {"solver": solver, "learning_rate": 0.5}
    X, by_id = rng.normal(size=(200, 4)), sm.Index(learner_class(**options))
    by_id.add_many(range(200), X)
    by_row = copy.deepcopy(by_id)
    for query in rng.normal(size=(150, 4)):
        shown = by_id.search(query, 7)
        clicked = sorted(shown, key=lambda hit: abs(X[hit.id, 0] - query[0]))[:2]
        by_id.learn_clicks(query, shown, [hit.id for hit in clicked])
        by_row.learn_clicks(query, *(X[[hit.id for hit in hits]] for hits in (shown, clicked)))
    assert state_of(by_id) == state_of(by_row)
    assert next(iter(by_id.learner.feature_importances())) == 0


def test_a_page_without_a_click_changes_nothing_and_a_stray_click_is_refused(learner_class):
    X, index = np.random.default_rng(0).normal(size=(20, 3)), sm.Index(learner_class())
    index.add_many(range(20), X)
    before = state_of(index)
    index.learn_clicks(X[0] + 1, [1, 2, 3], []), index.learner.learn_clicks(X[0], X[1:4], [])
    with pytest.raises(ValueError, match="7 was clicked, but not shown"):
        index.learn_clicks(X[0], [1, 2, 3], [2, 7])
    with pytest.raises(ValueError, match="not among the rows that were shown"):
        index.learner.learn_clicks(X[0], X[1:4], X[3:5])
    with pytest.raises(KeyError, match="99"):
        index.learn_clicks(X[0], [1, 99], [])
    assert state_of(index) == before


def test_clicks_weigh_terms(learner_class, rank):
    rng, learner = np.random.default_rng(0), learner_class(absent="zero", rank=rank)

    def text(topic):
        return dict.fromkeys([f"topic{topic}", *(f"w{i}" for i in rng.integers(300, size=30))], 1)

    for _ in range(100):
        page = [text(topic) for topic in range(9)]
        learner.learn_clicks(text(3), page, [page[3]])
    assert next(iter(learner.feature_importances())) == "topic3"
    assert state_of(copy.deepcopy(learner)) == state_of(learner)


@pytest.mark.parametrize("first", [True, False])
def test_the_order_of_the_verdicts_hardly_matters(learner_class, first):
    A, B, match = record_pairs(5000, 0.3)
    scores = []
    for order in np.arange(3000), np.argsort(match[:3000] != first, kind="stable"):
        model = sm.PairClassifier(learner_class())
        model.learn_pairs(A[order], B[order], match[order])
        found = model.predict_proba_pairs(A[3000:], B[3000:])[:, 1]
        scores.append(np.mean((found > 0.5) == match[3000:]))
        assert found.mean() == pytest.approx(0.3, abs=0.04)
    assert scores[1] > scores[0] - 0.02 > 0.95


@pytest.mark.parametrize("is_shifted", [True, False])
def test_queries_apart_from_the_items_are_named_once_or_centred(is_shifted):
    items, queries = np.split(embeddings(1800), [600])
    queries = queries + 0.7 * items[0] * is_shifted
    for centres in False, True:
        index = sm.Index(center_queries=centres)
        index.add_many(range(600), items)
        with warnings.catch_warnings(record=True, action="always") as caught:
            index.learn_triplets(queries, np.arange(1200) % 600, np.arange(1, 1201) % 600)
        named = [warning for warning in caught if "center_queries" in str(warning.message)]
        assert len(named) == (is_shifted and not centres)
    query = items[5] + 0.7 * items[0] * is_shifted
    hit = index.search(query, 1)[0]
    assert hit.id == 5 and hit.distance == pytest.approx(index.distance(query, 5))
    assert hit.distance < 0.1 * index.distance(5, 6) and index.search(5, 1)[0].distance == 0


def test_a_pull_follows_the_geodesic():
    rng = np.random.default_rng(0)
    matrix, prior = random_definite(rng, 4), random_definite(rng, 4)
    factors = [linalg.cholesky(each) for each in (matrix, prior)]
    pulled, logs = geometry.pulled(0, *factors, 0.3)
    expected = prior @ linalg.fractional_matrix_power(np.linalg.solve(prior, matrix), 0.7)
    np.testing.assert_allclose(pulled.T @ pulled, expected, atol=1e-10)
    np.testing.assert_allclose(np.exp(logs), linalg.eigvalsh(matrix, prior))


@pytest.mark.parametrize("rank", [None, "diagonal"])
@pytest.mark.parametrize("kind", ["planted", "random", "change", "triplets", "pages"])
def test_default_feedback_keeps_the_bound_at_every_prefix(kind, rank):
    rng = np.random.default_rng(0)
    learner = sm.OnlineITML(hindsight=True, rank=rank, standardize=False)
    comparators = [np.eye(3), 0.01 * np.eye(3), np.diag([9, 0.3, 0.3]), np.diag([0.1, 30, 0.1])]
    for t in range(600):
        (z, *page), axis = rng.normal(size=(6, 3)), int(kind == "change" and t > 300)
        page.sort(key=lambda row: abs(row[0] - z[0]))
        if kind == "pages":
            learner.learn_clicks(z, page, page[: 1 + t % 2], w=1 + t % 3)
        elif kind == "triplets":
            learner.learn_triplet(z, *page[:2])
        else:
            similar = rng.random() < 0.5 if kind == "random" else abs(z[axis]) < 0.7
            learner.learn_pair(z, 0 * z, similar)
        for matrix in comparators:
            report = learner.regret(matrix)
            cost = logdet_divergence(matrix, report.origin) + report.penalty
            assert report.bound == pytest.approx(report.r1 * report.best_loss + report.r2 * cost)
            assert report.capped_loss <= report.bound * (1 + 1e-9)
            assert report.loss <= report.best_loss + cost / report.eta + report.certificate + 1e-9
    assert report.covers == range(600) and report.penalty > 0
    assert learner.regret(np.eye(3)).penalty == pytest.approx(0, abs=1e-6)
    assert learner.regret().best_loss <= learner.regret(learner.matrix).best_loss


def test_the_loss_is_that_of_the_distance_that_was_served():
    (A, B), learner, loss = (
        np.random.default_rng(0).normal(size=(2, 100, 3)),
        sm.OnlineITML(standardize=False),
        0,
    )
    for a, b in zip(A, B, strict=True):
        goal = 50 * abs(a - b)[0]  # in other units, so the whole metric is rescaled on the way
        loss += (learner.distance(a, b) ** 2 - goal**2) ** 2 / 2
        learner.learn_pair(a, b, distance=goal)
    assert learner.regret().loss == pytest.approx(loss)


def test_an_embeddings_coordinates_are_scaled_together(learner_class):
    X, index = embeddings(), sm.Index(learner_class())
    index.add_many(range(len(X)), X)
    np.testing.assert_allclose(index.learner.matrix, index.learner.matrix[0, 0] * np.eye(48))
    assert [hits[0].id for hits in index.search_many(X + 1e-5, 1)] == list(range(len(X)))
    merged = sm.merge([index.learner, copy.deepcopy(index.learner)])
    np.testing.assert_allclose(merged.matrix, index.learner.matrix, atol=1e-6)


@pytest.mark.parametrize("kind", ["offset", "circle", "one-hot", "units"])
def test_other_rows_of_steady_length_are_no_embedding(kind):
    rng = np.random.default_rng(0)
    small, angle = 0.01 * rng.normal(size=(200, 20)), rng.uniform(0, 7, (200, 1))
    large = {
        "offset": 1e6 + angle,
        "circle": 100 * np.c_[np.sin(angle), np.cos(angle)],
        "one-hot": np.eye(40)[rng.integers(40, size=200)],
        "units": rng.normal(size=(200, 20)),
    }[kind]
    assert not statistics.have_constant_length(np.c_[large, small])


def test_a_low_rank_starts_from_principal_components(learner_class):
    X = np.random.default_rng(0).normal(size=(5000, 4)) @ np.random.default_rng(1).normal(
        size=(4, 30)
    )
    X, index = (
        X + 0.1 * np.random.default_rng(2).normal(size=X.shape),
        sm.Index(learner_class(rank=4, standardize=False)),
    )
    index.add_many(range(len(X)), X)
    axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:4]
    np.testing.assert_allclose(index.learner.matrix, axes.T @ axes, atol=2e-3)


@pytest.mark.parametrize("named", [False, True])
def test_components_are_a_prior(learner_class, named):
    components, names = np.random.default_rng(0).normal(size=(2, 5)), list("edcba")
    prior = pd.DataFrame(components, columns=names) if named else components
    learner, z = learner_class(rank=2, prior=prior, learning_rate=1e-12).clone(), np.arange(5.0)
    a, b = (dict(zip(names, row, strict=True)) for row in (z, 0 * z))
    learner.learn_pair(a, b)
    assert learner.distance(a, b) == pytest.approx(np.linalg.norm(components @ z))


def test_the_limit_names_a_setting_for_wide_embeddings():
    learner = sm.OnlineITML()
    before = state_of(learner)
    with pytest.raises(ValueError, match="rank=512 for embeddings"):
        learner.learn_pair(*embeddings(2, 1536))
    assert state_of(learner) == before
