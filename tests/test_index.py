"""The index, against brute force."""

import numpy as np
import pandas as pd
import pytest
from helpers import dicts, mahalanobis, state_of

import streamml as sm


def filled(learner=None, n=300, d=5):
    X, index = np.random.default_rng(0).normal(size=(n, d)), sm.Index(learner)
    index.add_many(range(n), X, [f"item {i}" for i in range(n)])
    return index, X


def assert_exact(index, items, query, k=7):
    distances = mahalanobis(list(items.values()), query, index.learner.matrix)
    order, hits = np.argsort(distances)[:k], index.search(query, k)
    assert [hit.id for hit in hits] == [list(items)[i] for i in order]
    assert [hit.distance for hit in hits] == pytest.approx(distances[order], abs=1e-7)


def test_search_is_exact_through_feedback_and_edits(learner_class, rank):
    (index, X), rng = filled(learner_class(rank=rank), n=9000), np.random.default_rng(1)
    items = dict(enumerate(X))
    for steps in [0, 1, 3, 7, 8, 15, 16, 17, 40]:
        for _ in range(steps):
            index.learn_triplet(*rng.normal(size=(3, 5)))
        index.learn_triplet(X[0], X[1], X[1])  # plans a step, and does not take it
        assert_exact(index, items, rng.normal(size=5))
        index.remove(steps), items.pop(steps)
        for item_id in 100 + steps, f"new {steps}":
            items[item_id] = rng.normal(size=5)
            index.add(item_id, items[item_id])
            assert_exact(index, items, items[item_id] + 0.01)
    assert len(index) == len(items) and set(index) == set(items) and 0 not in index


def test_batched_search_equals_single_searches():
    index, X = filled()
    index.learn_pair(0, 1, similar=False)
    queries = X[:140] + 0.1
    assert index.search_many(queries, 3) == [index.search(query, 3) for query in queries]
    assert index.search_many(pd.DataFrame(queries[:2]), 3) == index.search_many(queries[:2], 3)


@pytest.mark.parametrize(
    "learner_class", [sm.OnlineITML, lambda: sm.OnlineDRIFT(solver="plain")], ids=["itml", "drift"]
)
def test_feedback_by_id_equals_feedback_by_row_where_no_item_moves(learner_class):
    (by_id, X), (by_row, _) = filled(learner_class()), filled(learner_class())
    for i in range(30):
        by_id.learn_triplet(X[i] + 1, i + 1, i + 2), by_id.learn_pair(i, i + 5, similar=False)
        by_row.learn_triplet(X[i] + 1, *X[i + 1 : i + 3]), by_row.learn_pair(X[i], X[i + 5], False)
    untaught = filled(learner_class())[0]
    assert by_id.search_many(X) == by_row.search_many(X) != untaught.search_many(X)
    assert by_id.search(7, 1) == [sm.Hit(7, 0.0, "item 7")]


def test_a_search_changes_no_result():
    (index, X), (searched, _) = filled(), filled()
    index.search(X[0])
    for i in range(40):
        index.learn_triplet(i, i + 1, i + 2), searched.learn_triplet(i, i + 1, i + 2)
        searched.search(X[i])
    assert index.search_many(X) == searched.search_many(X)
    assert state_of(index) == state_of(searched)


def test_clicks_teach_what_matters(learner_class):
    (index, X), rng = filled(learner_class(), d=8), np.random.default_rng(1)
    for query in rng.normal(size=(400, 8)):
        shown = sorted(index.search(query), key=lambda hit: abs(X[hit.id, 0] - query[0]))
        index.learn_triplet(query, shown[0].id, shown[-1].id)
    assert index.learner.feature_importances()[0] > 0.75  # of eight features


def test_ties_payloads_and_late_features():
    index, payload = sm.Index(), {"tags": ["a"]}
    assert index.search({"size": 1}) == []
    for item_id in "c", ("a", 1), 2.5:
        index.add(item_id, {"size": 1.0}, payload)
    payload["tags"].append("b")
    index.add("late", {"size": 1.0, "colour": "red"})
    index.add("other", {"size": 2.0, "colour": "blue"})
    hits = index.search({"size": 1.0}, 100)
    assert [hit.id for hit in hits[:3]] == ["c", ("a", 1), 2.5] and len(hits) == 5
    assert hits[0].payload == {"tags": ["a"]}
    assert index.search({"size": 1.0, "colour": "red"}, 1) == [sm.Hit("late", 0.0, None)]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda index: index.remove("nobody"), KeyError, "nobody"),
        (lambda index: index.learn_pair(0, "nobody"), KeyError, "nobody"),
        (lambda index: index.add([1], {"f0": 1}), TypeError, "hashable"),
        (lambda index: index.add(None, {"f0": 1}), ValueError, "missing"),
        (lambda index: index.add(0, {"f0": np.inf}), ValueError, "f0"),
        (lambda index: index.add_many([8, None], dicts(np.eye(2))), ValueError, "row 1 of ids"),
        (lambda index: index.add_many([8], dicts(np.eye(2))), ValueError, "1 values for 2 rows"),
        (lambda index: index.search({"f0": 1}, 0), ValueError, "k must"),
    ],
)
def test_refusals_change_nothing(call, error, message):
    index = sm.Index()
    index.add_many(range(2), dicts(np.eye(2)))
    before = state_of(index)
    with pytest.raises(error, match=message):
        call(index)
    assert state_of(index) == before


def test_ids_and_hits_stand_for_their_rows_in_every_call():
    (by_id, X), (by_row, _) = filled(d=3), filled(d=3)  # a hit has three fields too
    _, near, far = by_id.search(X[0], 3)
    by_id.learn_triplet(0, far, near), by_row.learn_triplet(X[0], X[far.id], X[near.id])
    by_id.learn_triplets([1, 2], np.array([3, 4]), pd.Series([5, 6]))
    by_row.learner.learn_triplets(X[1:3], X[3:5], X[5:7])
    by_id.learn_pairs(range(2), X[8:10], False), by_row.learner.learn_pairs(X[:2], X[8:10], False)
    assert by_id.search_many([7, near, X[9]]) == by_row.search_many(X[[7, near.id, 9]])
    assert np.array_equal(by_id.learner.matrix, by_row.learner.matrix)
