"""The index's scales, filters and pruning."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow
import pytest
from helpers import mahalanobis
from test_index import filled

import streamml as sm


def ids_of(hits):
    return [hit.id for hit in hits]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["plain", "far from zero", "gaps", "wild"])
def test_pruning_is_exact_while_the_metric_moves(kind, dtype, rank):
    rng, index = np.random.default_rng(0), sm.Index(sm.OnlineITML(rank=rank))
    X = (rng.normal(size=(30_000, 6)) + 1e4 * (kind == "far from zero")).astype(dtype)
    if kind == "gaps":
        X[rng.random(X.shape) < 0.1] = np.nan
    X[:5] *= 1e20 if kind == "wild" else 1
    index.add_many(range(len(X)), X)
    for step in range(6):
        metric, queries = index.learner.export(), X[step : step + 5].astype(float)
        rows, found = np.where(np.isnan(X), metric.center, X), index.search_many(queries)
        assert found == [index.search(query) for query in queries]
        for query, hits in zip(rows[step:], found, strict=False):
            expected = np.sort(np.linalg.norm((rows - query) @ metric.components.T, axis=1))[:10]
            assert [hit.distance for hit in hits] == pytest.approx(expected)
        index.learn_triplets(*rng.integers(5, len(X), (3, 8)))
        X[99] = X[step + 1] + dtype(0.01)
        index.add(99, X[99])


@pytest.mark.parametrize("rank", [None, "diagonal"])
@pytest.mark.parametrize("kind", ["plain", "far from zero", "gaps"])
def test_pruning_is_exact_after_the_metric_has_moved_far(kind, rank):
    rng, index = np.random.default_rng(0), sm.Index(sm.OnlineITML(rank=rank))
    X = (rng.normal(size=(20_000, 32)) + 1e3 * (kind == "far from zero")).astype(np.float32)
    if kind == "gaps":
        X[1:][rng.random(X[1:].shape) < 0.1] = np.nan
    index.add_many(range(len(X)), X)
    for every in 1, 2, 1:
        index.search(0)
        index.learn_triplets(*rng.integers(len(X), size=(3, 150)))
        metric, allowed = index.learner.export(), range(0, len(X), every)
        rows = np.where(np.isnan(X), metric.center, X)
        for query, hits in enumerate(index.search_many(range(6), 40, where=allowed)):
            distances = np.linalg.norm((rows[::every] - rows[query]) @ metric.components.T, axis=1)
            assert ids_of(hits) == (every * np.argsort(distances)[:40]).tolist()
            radius = hits[-1].distance  # which makes the limit tight from the start
            assert hits == index.search(query, 40, where=allowed, radius=radius)


def test_scales_come_from_the_items_held_whatever_their_order():
    rng, found = np.random.default_rng(0), []
    X, queries = rng.uniform(size=(1500, 4)), rng.uniform(size=(30, 4))
    for order in np.arange(1500), np.argsort(X[:, 0]):
        index = sm.Index()
        for i in order.tolist():
            index.add(i, X[i])
        for i in range(1000):
            index.add(7, X[7] + 1e-6 * i)
        found.append([set(ids_of(hits)) for hits in index.search_many(queries)])
    assert np.mean([len(a & b) for a, b in zip(*found, strict=True)]) > 9.5


def test_a_few_items_leave_a_trained_learner_as_it_is():
    X, learner = np.random.default_rng(0).normal(size=(500, 3)), sm.OnlineITML()
    learner.learn_many(X, X[:, 0] > 0)
    before = learner.matrix
    sm.Index(learner).add_many(range(3), X[:3] * [100, 1, 0.01])
    assert np.array_equal(learner.matrix, before)


@pytest.mark.parametrize("n", [200, 9000])
def test_filters_give_the_exact_nearest_of_those_that_pass(n):
    index, X = filled(n=n)
    distances = mahalanobis(X, X[0], index.learner.matrix)
    order = np.argsort(distances).tolist()
    for every in 2, 97:
        expected = [i for i in order if i % every == 1][:5]
        test = lambda payload, every=every: int(payload[5:]) % every == 1  # noqa: E731
        for where in test, range(1, n + 200, every), pl.Series(range(1, n, every)):
            assert ids_of(index.search(0, 5, where=where)) == expected
        found = index.search_many([0], 5, where=test, exclude={expected[0]})[0]
        assert ids_of(found) == [i for i in order if i % every == 1][1:6]
    assert ids_of(index.search(0, 3, exclude=index.search(0, 2))) == order[2:5]
    assert ids_of(index.search(0, 3, exclude=0)) == order[1:4]
    assert ids_of(index.search(0, n, radius=distances[order[6:8]].mean())) == order[:7]
    assert index.search(0, where=[]) == index.search(X[0] + 0.1, radius=0) == []
    with pytest.raises(TypeError, match="not a mask"):
        index.search(0, where=X[:, 0] > 0)


def test_get_payload_and_distance():
    index, X = filled()
    assert index.get(3) == dict(enumerate(X[3])) and index.payload(3) == "item 3"
    assert index.distance(3, 4) == index.distance(X[3], 4) == index.learner.distance(X[3], X[4])
    with pytest.raises(KeyError, match="nobody"):
        index.get("nobody")


def test_one_query_against_several_clicked_and_skipped_ids():
    (crossed, X), (listed, _) = filled(), filled()
    crossed.learn_triplets(X[0], pl.Series([1, 2]), pd.Index([3, 4, 5]))
    crossed.learn_triplets(9, {1}, (hit for hit in [sm.Hit(3, 0.0, None)]))
    crossed.learn_pairs(9, [6, 7], [True, False])
    listed.learn_triplets([0] * 6 + [9], [1, 1, 1, 2, 2, 2, 1], pl.Series([3, 4, 5, 3, 4, 5, 3]))
    listed.learn_pairs([9, 9], [6, 7], [True, False])
    assert np.array_equal(crossed.learner.matrix, listed.learner.matrix)


def test_categories_without_a_column_still_tell_items_apart(tmp_path):
    index = sm.Index()
    for i in range(100):
        index.add(i, {"city": f"c{i}", "v": i % 3})
    index.remove(70)
    sm.save(index, tmp_path / "index")
    for twin in index, sm.load(tmp_path / "index"):
        first, second = twin.search(99, 2)
        assert first[:2] == (99, 0.0) and twin.get(99) == {"city": "c99", "v": 0}
        assert second.distance == pytest.approx(twin.distance(99, second.id)) and second.distance


@pytest.mark.xdist_group("terms")
def test_an_index_of_texts_is_exact(tmp_path):
    from test_sparse import bags

    (rows, _), index = bags(400), sm.Index()
    for i in range(30):
        index.add(i, rows[i])
    index.add_many(range(30, 400), rows[30:])
    index.learn_triplets(0, [1, 2], [3, 4]), index.remove(5)
    sm.save(index, tmp_path / "index")
    assert [index.get(i) for i in (0, 399)] == [rows[0], rows[399]]
    expected = sorted(index.learner.distance(rows[5], x) for i, x in enumerate(rows) if i != 5)
    for twin in index, sm.load(tmp_path / "index"):
        assert [hit.distance for hit in twin.search(rows[5])] == pytest.approx(expected[:10])


def test_float32_items_stay_small_and_a_copy_keeps_its_own(tmp_path):
    X, index = np.random.default_rng(0).standard_normal((100_000, 32), np.float32), sm.Index()
    filled()[0].search(0)  # loads the compiled code
    tracemalloc.start()
    index.add_many(range(len(X)), X)
    index.search_many(X[:4])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.reset_peak()
    sm.save(index, tmp_path / "index")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held < 2.5 * X.nbytes and peak - held < 1.25 * X.nbytes
    twin = copy.copy(index)
    index.add(0, X[1]), index.add("exact", np.full(32, 0.1))
    assert twin.get(0)[0] == X[0, 0] and index.get("exact")[0] == 0.1


def test_items_keep_their_values_when_a_feature_changes_its_kind():
    rng, words, codes = np.random.default_rng(0), sm.Index(), sm.Index()
    for i in range(300):
        words.add(i, {f"w{j}": 1 for j in rng.integers(500, size=8)})
    for name, price in zip("abcd", (10.0, 10.5, 10.0, 99.5), strict=True):
        words.add(name, {"w1": 1, "price": price})
    assert [hit.id for hit in words.search("a", radius=0)] == ["a", "c"]
    with pytest.warns(UserWarning, match="'code'"):
        for i, code in enumerate([*map(str, range(1000, 1100)), *(f"AB{n}" for n in range(40))]):
            codes.add(i, {"code": code})
    assert codes.get(90) == {"code": "1090"}
    assert [hit.id for hit in codes.search({"code": "1090"}, radius=0)] == [90]


def test_a_few_items_do_not_set_the_scales_of_a_shared_learner():
    X, learner = np.random.default_rng(0).normal(size=(500, 2)) * [1, 1000], sm.OnlineITML()
    sm.Index(learner).add_many(range(500), X)
    before = learner.matrix
    sm.Index(learner).add_many(["a", "b"], [[1.0, 1.0], [1.001, 2000.0]])
    assert np.array_equal(learner.matrix, before)
    model = sm.KNNClassifier()
    sm.Index(model.learner).add_many(["a", "b"], [[0.0, 0.0], [1.0, 1.0]])
    model.learn_many(X, X[:, 0] > 0)
    assert np.mean(model.predict_many(-X) == (X[:, 0] < 0)) > 0.95


def test_what_is_no_list_of_ids_is_no_filter():
    index = sm.Index()
    index.add_many(range(2), np.eye(2))
    with pytest.raises(TypeError, match="not a mask"):
        index.search(0, where=[True, False])
    for wrong in {"where": {"kind": "a"}}, {"exclude": bool}, {"where": pd.DataFrame({"id": [0]})}:
        with pytest.raises(TypeError, match="list of ids"):
            index.search(0, **wrong)


def test_a_single_query_in_feedback_is_any_row_that_a_search_takes():
    frame = pd.DataFrame({"size": [1.0, 2.0, 4.0], "kind": list("aba")})
    for X, query in (frame, frame.iloc[0]), (np.eye(3), [1, 2.5, 0]):
        index = sm.Index()
        index.add_many(range(3), X)
        index.learn_pairs(query, [1, 2], [True, False])
        assert index.status().constraints == 2 and index.search(query)[0] in index
    with pytest.raises(ValueError, match="may be a row or ids"):
        index.learn_pairs(np.array([0.0, 1.0, 2.0]), [2, 0, 1])


@pytest.mark.parametrize("width", [8, 96])
def test_search_equals_brute_force_between_clicks_adds_and_a_refresh(rank, width):
    rng, index = np.random.default_rng(0), sm.Index(sm.OnlineITML(rank=rank))
    X = (rng.normal(size=(3020, width)) * np.geomspace(1, 0.1, width)).astype(np.float32)
    index.add_many(range(3000), X[:3000])
    for count in range(3000, 3020):
        shown = index.search(query := X[count] + 0.1, 10)
        distances = mahalanobis(X[:count].astype(float), query, index.learner.matrix)
        assert [hit.distance for hit in shown] == pytest.approx(np.sort(distances)[:10])
        odd = index.search(query, 3, where=range(1, count, 2))
        assert [hit.id for hit in odd] == (1 + 2 * distances[1::2].argsort()[:3]).tolist()
        if count == 3010:
            index.refresh()
            assert index.search(query, 10) == shown
        index.learn_clicks(query, shown, shown[7:8]), index.add(count, X[count])


def test_an_empty_embedding_is_no_hit_and_no_query():
    X, index = np.random.default_rng(0).normal(size=(320, 128)), sm.Index()
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    index.add_many([*range(300), "empty"], np.vstack([X[:300], np.zeros(128)]))
    assert all(hit.id != "empty" for hits in index.search_many(X[300:]) for hit in hits)
    with pytest.warns(UserWarning, match="missing"):
        index.search(np.full(128, np.nan))


def test_a_text_index_keeps_its_postings_through_an_add():
    rng, index = np.random.default_rng(0), sm.Index()
    rows = [{f"w{j}": 1 for j in rng.integers(800, size=10)} for _ in range(1001)]
    index.add_many(range(1000), rows[:1000]), index.search(rows[0])
    postings = index._item_store.search._postings
    index.add(1000, rows[1000])
    assert index.search(rows[1000]) == pickle.loads(pickle.dumps(index)).search(rows[1000])
    assert index._item_store.search._postings is postings


def test_rerank_orders_candidates_as_the_index_does():
    index, X = filled()
    index.learn_triplets(X[:20], X[20:40], X[40:60])
    assert index.learner.rerank(X[0], X[:60]) == [
        h.id for h in index.search(0, 60, where=range(60))
    ]


def test_ids_and_filters_may_be_arrow_columns():
    table, index = pyarrow.table({"id": [1, 2, 3], "x": [1.0, 2.0, 3.0]}), sm.Index()
    index.add_many(table["id"], table.select(["x"]))
    assert [hit.id for hit in index.search({"x": 1.0}, where=table["id"][1:])] == [2, 3]
    assert [hit.id for hit in index.search({"x": 1.0}, exclude=table["id"][1:])] == [1]
