"""Given pairs and triplets must help, keep helping, and say so when they do not."""

import copy
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import squared, state_of
from river import datasets
from river.drift import NoDrift
from scipy.spatial.distance import cdist
from test_pairs import record_pairs

import streamml as sm
from streamml._encoder import statistics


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
    directions_in_use = values.sum() ** 2 / (values @ values)
    assert directions_in_use > (4 if learner_class is sm.OnlineITML else 3)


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


def test_a_long_run_of_noise_does_not_deafen_a_learner(learner_class):
    rng, learner = np.random.default_rng(0), learner_class()
    learner.learn_triplets(*rng.normal(size=(3, 300_000, 5)))
    A, P, N = rng.normal(size=(3, 10_000, 5))
    P[:, 0] = A[:, 0]
    learner.learn_triplets(A, P, N)
    assert learner.feature_importances()[0] > 0.8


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
            learner.learn_pair([100.0 * turn], [100.0 * turn + gap], similar)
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


def by_difficulty(triplets, matrix):
    """Sort triplets, the closest calls under a matrix first."""
    A, P, N = triplets
    order = np.argsort(abs(np.log(squared(A - P, matrix) / squared(A - N, matrix))))
    return [members[order] for members in triplets]


@pytest.mark.parametrize("then", ["close calls", "coin flips"])
def test_feedback_that_gets_harder_is_no_change_of_preference(learner_class, then):
    triplets, learner = clicks(12_000, 0), learner_class()
    learner.learn_triplets(*(members[:5000] for members in triplets))
    before = agreement(learner.matrix, *triplets)
    A, P, N = (m[:300] for m in by_difficulty([m[5000:] for m in triplets], learner.matrix))
    if then == "coin flips":
        A, P, N = np.random.default_rng(0).normal(size=(3, 150, 10))
    learner.learn_triplets(A, P, N)
    assert agreement(learner.matrix, *triplets) > before - 0.05 and not learner.status().changes


@pytest.mark.parametrize("kind", ["triplets", "pairs", "bounds", "distances"])
def test_a_new_preference_is_reported_unless_detection_is_off(learner_class, kind):
    def teach(learner, columns, n):
        A, B, C = np.random.default_rng(n).normal(size=(3, n, 20))
        gaps, others = (np.linalg.norm((A - X)[:, columns], axis=1) for X in (B, C))
        if kind == "triplets":
            is_right = (gaps < others)[:, None]
            learner.learn_triplets(A, np.where(is_right, B, C), np.where(is_right, C, B))
        elif kind == "distances":
            learner.learn_pairs(A, B, distance=gaps)
        else:
            learner.learn_pairs(A, B, gaps < 2)

    options = {"similar_within": 1.0} if kind == "bounds" else {}
    watched, blind = learner_class(**options), learner_class(drift_detector=NoDrift(), **options)
    for learner in watched, blind:
        teach(learner, [0, 1, 2], 12_000)
        assert not learner.status().changes
        teach(learner, [3, 4, 5], 3000)
    (change,) = watched.status().changes
    assert 12_000 < change < 14_000 and not blind.status().changes
    assert set(list(watched.feature_importances())[:3]) == {3, 4, 5}


def test_answers_that_were_learned_before_do_not_count_as_agreement(learner_class):
    noise, learner = np.random.default_rng(0).normal(size=(3, 3000, 30)), learner_class()
    learner.learn_triplets(*noise)
    first = learner.status().agreement
    for _ in range(3):
        learner.learn_triplets(*noise)
    assert learner.status().agreement == pytest.approx(first, abs=0.01)
    assert learner.status().constraints == 12_000


def test_repeats_of_pairs_and_of_texts_do_not_count_either():
    rng, learner = np.random.default_rng(0), sm.OnlineITML(absent="zero")
    A, B = (
        [dict.fromkeys(map(str, rng.integers(2000, size=20)), 1) for _ in range(300)] for _ in "AB"
    )
    similar = np.arange(300) % 2 == 0
    for _ in range(2):  # the first time, some words are still columns
        learner.learn_pairs(A, B, similar)
    before = learner.status().agreement
    learner.learn_pairs(A, B, similar)
    assert before is not None and learner.status().agreement == before


@pytest.mark.parametrize("similar", [True, False])
def test_one_verdict_alone_moves_its_pair_the_right_way(learner_class, rank, similar):
    (a, b), learner = (
        np.random.default_rng(0).normal(size=(2, 5)),
        learner_class(rank=rank, standardize=False),
    )
    learner.learn_pair(a, b, similar)
    before = learner.distance(a, b)
    for _ in range(20):
        learner.learn_pair(a, b, similar)
    assert (
        learner.distance(a, b) < 0.8 * before if similar else learner.distance(a, b) > 1.1 * before
    )


def test_similar_pairs_alone_are_set_against_random_rows(learner_class):
    (A, B), learner = np.random.default_rng(0).normal(size=(2, 2000, 6)), learner_class()
    B[:, 0] = A[:, 0] + 0.2 * B[:, 0]
    learner.learn_pairs(A, B, True)
    assert learner.feature_importances()[0] > 0.7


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
    moves_items = learner_class is sm.OnlineDRIFT and solver == "adaptive"
    if moves_items:  # and draws each from its own Gaussian, but the metric learns from the rows
        assert by_id.learner.matrix == pytest.approx(by_row.learner.matrix, abs=0.02)
    else:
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


@pytest.mark.parametrize("option", [None, True, False])
@pytest.mark.parametrize("queries", ["alike", "shifted", "in a corner", "repeated"])
def test_queries_are_centred_if_asked_or_if_the_chosen_items_lie_to_one_side(queries, option):
    items, index = embeddings(), sm.Index(center_queries=option)
    index.add_many(range(600), items)
    meant = np.argsort(-items[:, 0])[:60] if queries == "in a corner" else np.arange(600)
    meant = np.resize(meant[: 1 if queries == "repeated" else None], 600)
    offset = 0.7 * items[0] if queries in ("shifted", "repeated") else 0
    noise = 0 if queries == "repeated" else 0.3 * embeddings(seed=1)
    index.learn_triplets(items[meant] + offset + noise, meant, (meant + 1) % 600)

    query = items[5] + offset
    is_moved = index.distance(query, 5) != index.learner.distance(query, items[5])
    assert is_moved == (queries == "shifted" if option is None else option)
    assert index.search(5, 1)[0].distance == 0
    if queries in ("alike", "shifted") and option is not False:
        hit = index.search(query, 1)[0]
        assert hit.id == 5 and hit.distance == pytest.approx(index.distance(query, 5))
        assert hit.distance < 0.1 * index.distance(5, 6)


@pytest.mark.parametrize("make", [dict, pd.Series])
def test_rows_without_a_common_feature_are_refused(learner_class, make):
    a, b = make({"height": 1.8, "weight": 70.0}), make({"Height": 1.7, "Weight": 60.0})
    for model in learner_class(), sm.PairClassifier(learner_class()), sm.Index(learner_class()):
        before = state_of(model)
        with pytest.raises(ValueError, match="no feature in common.*height.*Height"):
            model.learn_pair(a, b)
        with pytest.raises(ValueError, match="no feature in common"):
            model.learn_pairs(pd.DataFrame([a, a]), pd.DataFrame([b, b]), [True, False])
        with pytest.raises(ValueError, match="no feature in common"):
            model.learn_triplet(a, a, b)
        assert state_of(model) == before


def test_texts_without_a_common_word_are_a_pair_like_any_other():
    learner = sm.OnlineITML()
    learner.learn_pair({"red": 1, "wine": 1}, {"blue": 1, "sky": 2}, False)
    learner.learn_pair({"red": 0.6, "wine": 0.8}, {"grey": 1.0}, False)
    assert learner.status().constraints == 2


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


def test_frames_without_a_common_column_are_refused_even_if_their_values_are_small(learner_class):
    A = pd.DataFrame(np.random.default_rng(0).random((5, 2)), columns=["height", "weight"])
    learner = learner_class()
    with pytest.raises(ValueError, match=r"no feature in common.*height.*Height"):
        learner.learn_pairs(A, A.rename(columns=str.title), True)
    assert learner.features == []


@pytest.mark.parametrize("seed", range(5))
def test_an_old_learner_notices_a_change_among_near_neighbours(seed):
    """The old metric is about as good for the new taste as the prior, so the evidence is thin."""
    rng = np.random.default_rng(seed)
    learner = sm.OnlineITML()
    for count in 20_000, 1000:
        taste = np.linalg.qr(rng.normal(size=(20, 20)))[0][:, :4]
        pages = rng.normal(size=(count, 10, 20))
        best = ((pages @ taste) ** 2).sum(axis=2).argmin(axis=1)
        queries = rng.normal(size=(count, 20))
        rows = np.arange(count)
        learner.learn_triplets(
            queries, queries + pages[rows, best], queries + pages[rows, best - 1]
        )
    (change,) = learner.status().changes
    assert 20_000 < change < 20_500
