"""Distances, outputs and an index's positions agree with one another."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import streamml as sm


def normal(n, d, seed=0):
    return np.random.default_rng(seed).normal(size=(n, d))


@pytest.mark.parametrize("prefix", [None, "z_"])
def test_an_embedding_has_the_terms_that_no_feedback_has_named(learner_class, prefix):
    texts = [{f"topic{i % 2}": 1.0, **{f"w{i}_{j}": 1.0 for j in range(7)}} for i in range(30)]
    index = sm.Index(learner_class(absent="zero", output_prefix=prefix))
    index.add_many(range(31), [*texts, {}])

    points = index.embedding().toarray()
    assert points.shape == (31, 2 + 30 * 7 + 1)
    one_word_of_eight_shared = np.sqrt(2 - 2 / 8)
    found = cdist(points[:1], points[[1, 2, 30]])[0]
    np.testing.assert_allclose(found, [np.sqrt(2), one_word_of_eight_shared, np.sqrt(2)])

    index.learn_triplet(0, 2, 1)
    points = index.embedding().toarray()
    expected = [index.distance(4, other) for other in index]
    np.testing.assert_allclose(cdist(points[4:5], points)[0], expected, atol=1e-12)
    np.testing.assert_array_equal(index.embedding([9, 4]).toarray(), points[[9, 4]])


def test_drift_with_landmarks_maps_rows_to_its_own_distances():
    X = normal(900, 4)
    learner = sm.OnlineDRIFT(landmarks=20)
    learner.learn_triplets(X[:300], X[300:600], X[600:])

    expected = learner.distances(X[:50], X[50:100])
    for points in learner.transform_many(X[:100]), learner.export().transform(X[:100]):
        found = np.linalg.norm(points[:50] - points[50:], axis=1)
        np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_noise_beside_landmarks_is_warned_of():
    with pytest.warns(UserWarning, match="noise does nothing once the landmarks are fixed"):
        sm.OnlineDRIFT(noise=[0.1, 0.1], landmarks=20)


def test_an_item_that_is_set_against_itself_does_not_move():
    index = sm.Index(sm.OnlineDRIFT())
    index.add_many(range(20), normal(20, 3))
    before = index.embedding()
    index.learn_triplet(1, 2, 2)
    index.learn_pair(3, 3, similar=False)

    np.testing.assert_array_equal(index.embedding(), before)
    assert index.suspects() == []
    assert index.instance(3).dual_sum == 0


def test_two_items_with_equal_features_still_move_apart():
    index = sm.Index(sm.OnlineDRIFT())
    index.add_many(range(20), normal(20, 3))
    index.add("twin", index.get(2))
    index.learn_triplet(1, 2, "twin")
    assert index.distance(1, 2) < index.distance(1, "twin")
