"""Learning in a kernel's space."""

import pickle

import numpy as np
import pytest
from helpers import dicts, hits, state_of
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import streamml as sm


def rings(n=400, seed=0):
    rng = np.random.default_rng(seed)
    y, angle = rng.integers(2, size=n), rng.uniform(0, 2 * np.pi, n)
    return np.c_[np.cos(angle), np.sin(angle)] * (0.3 + y + rng.normal(0, 0.1, n))[:, None], y


def pairs(count, seed=0):
    (X, y), (i, j) = rings(), np.random.default_rng(seed).integers(400, size=(2, count))
    return X[i], X[j], y[i] == y[j]


def auc(distances, y):
    return roc_auc_score(pdist(y[:, None]) == 0, -distances)


def test_a_ring_is_told_from_its_centre_as_by_the_offline_solver(learner_class):
    (X, y), kernel, linear = rings(100, 1), learner_class(landmarks=50), learner_class()
    kernel.learn_pairs(*pairs(3000)), linear.learn_pairs(*pairs(3000))
    offline = sm.batch.KernelITML(random_state=0).fit_pairs(*pairs(200))
    theirs = offline.pairwise_distances(X, X)[np.triu_indices(100, 1)]
    ours = pdist(kernel.transform_many(X))
    assert auc(ours, y) > 0.9 > 0.7 > auc(pdist(linear.transform_many(X)), y)
    assert spearmanr(ours, theirs).statistic > 0.7


def test_untaught_distances_among_landmarks_are_the_kernels():
    X, learner = rings(256)[0], sm.OnlineITML(landmarks=128, standardize=False)
    list(map(learner.learn_one, X))
    squares = pdist(X[::2], "sqeuclidean") / np.median(pdist(X, "sqeuclidean"))
    found = pdist(learner.transform_many(X[::2]), "sqeuclidean")
    np.testing.assert_allclose(found, 2 - 2 * np.exp(-squares), atol=1e-5)


def test_early_feedback_counts_and_every_way_to_a_distance_agrees():
    (A, B, same), many, singly = (
        pairs(400),
        sm.OnlineITML(landmarks=20),
        sm.OnlineITML(landmarks=20),
    )
    many.learn_pairs(A, B, same)
    for i, pair in enumerate(zip(A, B, same, strict=True)):
        singly.learn_pair(*pair)
        singly = singly if i % 70 else pickle.loads(pickle.dumps(singly))
    assert state_of(many) == state_of(singly) and many.status().constraints == 400
    for mapped in many.transform_many(A[:2]), many.export().transform(A[:2]):
        assert pdist(mapped)[0] == pytest.approx(many.distance(A[0], A[1]))
    assert list(many.transform_one(A[0]).values()) == pytest.approx(many.transform_many(A[:1])[0])


def test_the_regret_bound_holds_at_every_prefix():
    learner, covered = sm.OnlineITML(landmarks=10), 0
    for seed in range(60):
        learner.learn_pairs(*pairs(25, seed))
        if (report := learner.regret()).bound is not None:
            assert report.capped_loss <= report.bound
            covered = len(report.covers)
    assert covered > 1000


@pytest.mark.filterwarnings("error")
def test_models_take_raw_rows_with_gaps_and_categories():
    X, y = rings(600)
    rows = [x | {"hue": "rgb"[i % 3], "late": i % 2 or None} for i, x in enumerate(dicts(X))]
    knn, index = (
        sm.KNNClassifier(sm.OnlineITML(landmarks=30)),
        sm.Index(sm.OnlineITML(landmarks=30)),
    )
    assert hits(knn, rows, y)[300:].mean() > 0.95
    assert knn.neighbors_one(rows[1])[0].x == rows[1]
    index.add_many(range(600), rows), index.learn_clicks(0, [1, 2, 3], [3])
    expected = np.argsort([index.distance(0, i) for i in range(600)])[:10]
    assert [hit.id for hit in index.search(0)] == expected.tolist()
    matcher, (A, B, same) = sm.PairClassifier(sm.OnlineITML(landmarks=30)), pairs(300, 1)
    matcher.learn_pairs(*pairs(2000))
    assert np.mean(matcher.predict_pairs(A, B) == same) > 0.8


def test_what_cannot_work_is_refused_with_the_reason():
    first, second = sm.OnlineITML(landmarks=10), sm.OnlineITML(landmarks=10)
    first.learn_pairs(*pairs(400)), second.learn_pairs(*pairs(400, 1))
    for call in lambda: sm.merge([first, second]), lambda: first.matrix:
        with pytest.raises((TypeError, ValueError), match="landmarks"):
            call()
    with pytest.raises((TypeError, ValueError), match="landmarks"):
        sm.OnlineITML(prior=first)
