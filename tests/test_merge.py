"""Merging learners."""

import numpy as np
import pytest
from helpers import dicts, hits, random_definite, state_of, stream, trained

import streamml as sm


def holding(learner_class, matrix, names="abc", **options):
    """A learner with this matrix."""
    projection = sm.Projection(
        list(names), np.linalg.cholesky(matrix).T, *np.zeros((2, len(names)))
    )
    learner = learner_class(prior=projection, **options)
    for value in 0.0, 1.0:
        learner.learn_one(dict.fromkeys(names, value), 0)
    return learner


@pytest.mark.parametrize("rank", [None, "diagonal"])
def test_each_geometry_has_its_mean(learner_class, rank):
    rng = np.random.default_rng(0)
    learners = [holding(learner_class, random_definite(rng, 3), rank=rank) for _ in range(2)]
    A, B = (learner.matrix for learner in learners)
    harmonic = np.linalg.inv(0.25 * np.linalg.inv(A) + 0.75 * np.linalg.inv(B))
    expected = harmonic if learner_class is sm.OnlineITML else 0.25 * A + 0.75 * B
    np.testing.assert_allclose(sm.merge(learners, [1, 3]).matrix, expected, atol=1e-10)


def test_a_feature_is_averaged_over_those_that_know_it():
    first = holding(sm.OnlineDRIFT, np.diag([1.0, 2.0]), "ab")
    second = holding(sm.OnlineDRIFT, np.diag([5.0, 4.0]), "cb")
    merged = sm.merge([first, second, sm.OnlineDRIFT()])
    assert dict(zip(merged.features, merged.matrix.diagonal(), strict=True)) == pytest.approx(
        {"a": 1, "b": 3, "c": 5}
    )


def test_merging_copies_changes_nothing(learner_class, rank):
    learner = trained(learner_class(rank=rank))
    before, x = state_of(learner), dicts(stream()[0])[0]
    merged = sm.merge([learner, learner])
    assert merged.transform_one(x) == pytest.approx(learner.transform_one(x))
    assert state_of(learner) == before


def test_the_result_knows_all_categories_and_goes_on_learning(learner_class, rank):
    X, y = stream(1600, 8)
    rows = [x | {"shard": f"s{i // 400}"} for i, x in enumerate(dicts(X))]
    learners = [learner_class(rank=rank) for _ in range(3)]
    for i, learner in enumerate(learners):
        learner.learn_many(rows[400 * i : 400 * i + 400], y[400 * i : 400 * i + 400])
    merged = sm.merge(learners)
    assert merged.features[8:] == ["shard=s0", "shard=s1", "shard=s2"]
    assert merged.regret().rounds == 0 if hasattr(merged, "regret") else merged.instances() == []
    model = sm.KNNClassifier(merged)
    for neighbor in model.neighbors_one(rows[500]):
        assert neighbor.y == y[rows.index(neighbor.x)]
    fresh = hits(sm.KNNClassifier(learner_class(rank=rank)), rows[1200:], y[1200:]).mean()
    assert hits(model, rows[1200:], y[1200:]).mean() > fresh


@pytest.mark.parametrize(
    "learners, weights, message",
    [
        ([], None, "at least one"),
        ([sm.KNNClassifier()], None, "pass its .learner"),
        ([sm.OnlineITML(), sm.OnlineDRIFT()], None, "agree on class"),
        ([sm.OnlineITML(), sm.OnlineITML(rank=2)], None, "agree on rank"),
        ([sm.OnlineITML()], [1, 2], "2 values"),
        ([sm.OnlineITML()], [-1], "zero or more"),
        ([sm.OnlineITML()], [0], "not all be zero"),
    ],
)
def test_refusals(learners, weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sm.merge(learners, weights)


def test_a_feature_must_have_one_type():
    numeric, nominal = sm.OnlineITML(), sm.OnlineITML()
    numeric.learn_one({"size": 1}, 0), nominal.learn_one({"size": "big"}, 0)
    with pytest.raises(ValueError, match="'size' is numeric in one"):
        sm.merge([numeric, nominal])


def test_a_question_does_not_show_in_what_a_merged_learner_saves():
    X, model = np.random.default_rng(0).normal(size=(100, 4)), sm.KNNClassifier()
    model.learn_many(X, X[:, 0] > 0)
    merged = sm.merge([model.learner] * 2)
    before = state_of(merged)
    merged.distance(X[0], X[1])
    assert state_of(merged) == before
