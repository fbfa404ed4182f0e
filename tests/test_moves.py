"""An index with DRIFT learns where its items really are."""

import copy
import pickle

import numpy as np
import pytest
from helpers import dicts, state_of
from scipy import optimize, special
from scipy.spatial.distance import cdist

import streamml as sm
from streamml._metric.rules import means


def judged(places, n, seed=0, wrong=0.0):
    """Triplets of item numbers, as their true places order them, and which ones were swapped."""
    rng, apart = np.random.default_rng(seed), cdist(places, places)
    T = np.array([rng.choice(len(places), 3, replace=False) for _ in range(n)])
    is_swapped = rng.random(n) < wrong
    is_right = (apart[T[:, 0], T[:, 1]] < apart[T[:, 0], T[:, 2]]) != is_swapped
    return np.where(is_right[:, None], T, T[:, [0, 2, 1]]), is_swapped


def index_of(X, T=(), learner=None, **options):
    index = sm.Index(learner or sm.OnlineDRIFT(**options))
    index.add_many(range(len(X)), X)
    for triplet in np.asarray(T).tolist():
        index.learn_triplet(*triplet)
    return index


def agreement(index, T):
    a, p, n = index.embedding()[T.T]
    return np.mean(((a - p) ** 2).sum(axis=1) < ((a - n) ** 2).sum(axis=1))


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


def test_the_alpha_step_converges_to_the_minimum_of_the_objective():
    """Against BFGS on the weighted sum of the means' squares and the answers' losses."""
    X, (T, _) = normal(6, 3), judged(normal(6, 2, 1), 12)
    index = index_of(X, T, standardize=False, refresh_every=10**6)
    metric, gaussians = index._engine.bound().metric, index._gaussians()
    for _ in range(300):
        gaussians.alpha_step(metric)

    L, trust = index.learner.export().components, gaussians.means.trust
    origin = metric.encoder.scaler.centre @ L.T
    raw, found = X @ L.T - origin, index.embedding() - origin
    dual_sums = np.array([index.instance(i).dual_sum for i in range(6)])
    variances = trust * means.FIRST_MOVE / (1 + means.NARROWING * dual_sums)
    radial = found / np.linalg.norm(found, axis=1)[:, None]
    temperatures = ((X[T[:, :1]] - X[T[:, 1:]]) ** 2).sum(axis=2).mean(axis=1) / 3

    def near_and_margin(shifts):
        a, p, n = (raw + shifts)[T.T]
        near = ((a - p) ** 2).sum(axis=1)
        return near, (near - ((a - n) ** 2).sum(axis=1)) / temperatures

    def objective(flat):
        shifts = flat.reshape(6, 3)
        squares = (shifts**2).sum(axis=1) + (3**0.5 - 1) * (shifts * radial).sum(axis=1) ** 2
        near, margin = near_and_margin(shifts)
        return (squares / variances).sum() + (
            temperatures * np.logaddexp(0, margin) + 0.05 * near
        ).sum()

    best = optimize.minimize(objective, np.zeros(18), tol=1e-10).x.reshape(6, 3)
    assert abs(best).max() > 0.1
    np.testing.assert_allclose(found - raw, best, atol=1e-5)
    alphas = special.expit(near_and_margin(best)[1])
    np.testing.assert_allclose(dual_sums, np.bincount(T.ravel(), alphas.repeat(3)), atol=1e-4)
    assert [s.alpha for s in index.suspects(12)] == pytest.approx(sorted(alphas)[::-1], abs=1e-4)


def test_items_without_useful_features_find_their_places_and_wrong_answers_show(rank):
    places, X = normal(40, 2), normal(40, 8, 1)
    (T, is_swapped), (held_out, _) = judged(places, 4000, wrong=0.1), judged(places, 1000, 1)
    index = index_of(X, T, rank=rank)
    assert agreement(index, held_out) > 0.87
    assert agreement(index_of(X, T, sm.OnlineITML(rank=rank)), held_out) < 0.65
    swapped = set(map(tuple, T[is_swapped].tolist()))
    assert np.mean([suspect.ids in swapped for suspect in index.suspects(30)]) > 0.85


def test_an_item_with_wrong_features_moves_most_and_its_gaussian_narrows():
    places = normal(50, 3)
    X = np.r_[[-places[0] - 1], places[1:], [[0, 0, 0]]]
    index = index_of(X, judged(places, 3000)[0])
    items = [index.instance(i) for i in range(51)]
    assert np.argmax([item.shift for item in items]) == 0 and items[0].x == index.get(0)
    assert (items[50].shift, items[50].dual_sum) == (0, 0)
    assert 0 < items[0].covariance.trace() < 0.5 * items[50].covariance.trace()
    moved = index.embedding([0])[0] - index.learner.transform_many(X[:1])[0]
    assert items[0].shift == pytest.approx(np.linalg.norm(moved))


def test_moves_do_no_harm_where_the_features_are_right_and_the_answers_careless():
    X = normal(600, 20)
    T, held_out = judged(X[:, :10], 5000, wrong=0.3)[0], judged(X[:, :10], 3000, 1)[0]
    level = agreement(index_of(X, T, sm.OnlineITML()), held_out)
    assert agreement(index_of(X, T), held_out) > level - 0.015


@pytest.mark.parametrize("kind", ["pairs", "distances", "pages"])
def test_every_kind_of_feedback_moves_items(kind):
    places, rng, index = normal(30, 2), np.random.default_rng(0), index_of(normal(30, 6, 1))
    apart = cdist(places, places)
    for _ in range(1500):
        a, *others = rng.choice(30, 6, replace=False).tolist()
        if kind == "pages":
            index.learn_clicks(a, others, sorted(others, key=apart[a].item)[:2])
        elif kind == "pairs":
            index.learn_pair(a, others[0], apart[a, others[0]] < np.median(apart))
        else:
            index.learn_pair(a, others[0], distance=apart[a, others[0]])
    assert agreement(index, judged(places, 1000)[0]) > 0.8
    assert {len(suspect.ids) for suspect in index.suspects()} == {3 if kind == "pages" else 2}


def test_only_rows_that_come_by_id_move():
    X, index = normal(20, 3), index_of(normal(20, 3))
    index.learn_triplet(X[0], X[1], X[2])
    assert not index.suspects() and not any(index.instance(i).shift for i in range(20))
    index.learn_clicks(X[0] + 1, [1, 2, X[3]], [2])
    assert [i for i in range(20) if index.instance(i).shift] == [1, 2]
    assert index.suspects()[0].ids[:2] == (None, 2)
    assert index.learner.distance(X[1], X[2]) == pytest.approx(
        np.linalg.norm(index.learner.export().components @ (X[1] - X[2]))
    )


@pytest.mark.parametrize("options", [{}, {"rank": 3}, {"rank": "diagonal"}, {"landmarks": 10}])
def test_search_is_exact_over_the_moved_positions(options):
    X, rng = normal(700, 6).astype(np.float32), np.random.default_rng(0)
    X[::7, 2] = np.nan
    index = index_of(X, refresh_every=50, **options)
    for turn in range(12):
        for triplet in rng.choice(list(index)[:80], (40, 3)).tolist():
            index.learn_triplet(*triplet)
        index.add(turn, rng.normal(size=6))
        index.remove(20 + turn)
        index.add_many(range(1000 + 20 * turn, 1020 + 20 * turn), normal(20, 6, turn) + 1)
        ids, E, query = list(index), index.embedding(), rng.normal(size=6)
        for x, point in (50, index.embedding([50])), (query, index.learner.transform_many([query])):
            expected = sorted(zip(cdist(point, E)[0], ids, strict=True))
            hits = index.search(x, 5, exclude=[expected[1][1]])
            assert [hit.id for hit in hits] == [i for _, i in expected[:1] + expected[2:6]]
            assert [h.distance for h in hits] == pytest.approx([index.distance(x, h) for h in hits])
    assert index.instance(50).shift > 0


def test_a_mini_batch_of_ids_moves_items_as_its_answers_do():
    X, (T, _) = normal(20, 3), judged(normal(20, 2, 1), 250)
    one, many = index_of(X, T), index_of(X)
    many.learn_triplets(*T.T)
    for a, b in T[:30, :2].tolist():
        one.learn_pair(X[a], b, a < b, w=2.0)
    many.learn_pairs(X[T[:30, 0]], T[:30, 1], T[:30, 0] < T[:30, 1], w=2.0)
    assert state_of(one) == state_of(many)


def test_it_resumes_bit_for_bit_and_follows_new_columns(tmp_path):
    rows, (T, _) = dicts(normal(30, 3)), judged(normal(30, 2, 1), 3000)
    index = index_of(rows, T[:1300])
    sm.save(index, tmp_path / "index.sml")
    twins = index, sm.load(tmp_path / "index.sml"), pickle.loads(pickle.dumps(index))
    before = index.distance(0, 1), index.instance(0).dual_sum
    for twin in twins:
        twin.add("new", rows[0] | {"late": 5.0, "colour": "red"})
        assert twin.distance(0, 1) == pytest.approx(before[0], rel=0.1)
        assert twin.instance(0).dual_sum == before[1]
        twin.learn_clicks(rows[3], list(range(9)), [3])
        twin.learn_triplets(*T[1300:].T)
    assert state_of(twins[0]) == state_of(twins[1]) == state_of(twins[2])
    assert index._gaussians().answers.count < 4000


@pytest.mark.parametrize("how", ["removed", "replaced", "forgotten query"])
def test_an_item_that_goes_takes_its_gaussian_and_its_answers(how):
    X, query = normal(20, 3), normal(1, 3, 5)[0]
    index = index_of(X, judged(normal(20, 2, 1), 100)[0])
    index.learn_triplet(query, 1, 2)
    if how == "forgotten query":
        index.learner.forget_one(query)
        assert query[0].tobytes() not in pickle.dumps(index) and len(index.suspects(200)) == 100
        return
    index.remove(7) if how == "removed" else index.add(7, X[0])
    assert not any(7 in suspect.ids for suspect in index.suspects(200))
    assert 0 < len(index.suspects(200)) < 100 and index.instance(8).shift > 0
    if how == "removed":
        assert X[7, 0].tobytes() not in pickle.dumps(index)
    else:
        assert index.instance(7)[1::2] == (0, 0)


def test_an_item_that_never_moved_takes_no_memory():
    small, large = (index_of(normal(n, 8), judged(normal(10, 2), 20)[0]) for n in (1000, 11_000))
    assert len(pickle.dumps(large)) - len(pickle.dumps(small)) < 10_000 * (8 * 8 + 17)


def test_texts_have_suspects_too():
    texts = [
        dict.fromkeys([f"topic{i % 2}", *(f"w{i}{j}" for j in range(9))], 1) for i in range(40)
    ]
    index = index_of(texts, [(0, 2, 1), (1, 3, 2), (4, 5, 6)], absent="zero")
    assert index.suspects(1)[0].ids == (4, 5, 6) and index.embedding().shape[0] == 40


def test_bad_input_is_refused_before_anything_moves():
    index = index_of(normal(5, 2), [(0, 1, 2)])
    before = state_of(index)
    for call in (
        index.instance,
        lambda i: index.learn_triplets([0, 0], [1, 1], [2, i]),
        lambda i: index.embedding([i]),
    ):
        with pytest.raises(KeyError, match="'nobody'"):
            call("nobody")
    assert state_of(index) == before
    for learner in sm.OnlineITML(), sm.OnlineDRIFT(solver="plain"):
        other = index_of(normal(5, 2), [(0, 1, 2)], learner)
        for call in other.suspects, lambda other=other: other.instance(0):
            with pytest.raises(TypeError, match=r"DRIFT"):
                call()
        np.testing.assert_allclose(other.embedding(), learner.transform_many(normal(5, 2)))


def test_an_emptied_index_goes_on_alike_whether_or_not_it_was_saved(learner_class):
    index = index_of(normal(50, 3), [(0, 1, 2)], learner_class())
    for i in range(50):
        index.remove(i)
    twins = index, copy.deepcopy(index)
    for twin in twins:
        twin.add_many(range(20), normal(20, 3, 1) * [1, 10, 100])
    assert state_of(twins[0]) == state_of(twins[1])
