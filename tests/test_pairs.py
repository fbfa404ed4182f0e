"""The pair classifier."""

import numpy as np
import pandas as pd
import pytest
from helpers import state_of
from sklearn.metrics import f1_score

import streamml as sm


def record_pairs(n, rate, agreeing=slice(0, 4), seed=0):
    rng = np.random.default_rng(seed)
    (A, B), match = rng.normal(size=(2, n, 8)), rng.random(n) < rate
    B[match, agreeing] = A[match, agreeing] + 0.1 * rng.normal(size=(match.sum(), 4))
    return A, B, match


def probabilities(model, A, B, match):
    found = []
    for a, b, similar in zip(A, B, match, strict=True):
        found.append(model.predict_proba_pair(a, b)[True])
        model.learn_pair(a, b, similar)
    return np.array(found)


@pytest.mark.parametrize("rate, n", [(0.1, 2000), (0.01, 8000)])
def test_decisions_and_calibration(learner_class, rate, n):
    A, B, match = record_pairs(n, rate)
    p, match = probabilities(sm.PairClassifier(learner_class()), A, B, match), match[n // 2 :]
    p = p[n // 2 :]
    assert f1_score(match, p > 0.5) > 0.8
    assert np.abs(np.bincount((p * 10).astype(int), p - match)).sum() / len(p) < rate / 3


def test_it_follows_a_change_in_what_matches():
    model = sm.PairClassifier()
    probabilities(model, *record_pairs(1500, 0.1))
    A, B, match = record_pairs(3000, 0.1, slice(4, 8), seed=1)
    assert f1_score(match[2000:], probabilities(model, A, B, match)[2000:] > 0.5) > 0.85


def test_threshold_purity_and_refusal():
    model, (A, B, match) = sm.PairClassifier(), record_pairs(200, 0.2)
    assert model.predict_proba_pair(A[0], B[0]) == {False: 0.5, True: 0.5}
    probabilities(model, A, B, match)
    before, p = state_of(model), model.predict_proba_pair(A[0], B[0])[True]
    with pytest.raises(ValueError, match="similar must be"):
        model.learn_pair(A[0], B[0], 0.7)
    assert state_of(model) == before
    for threshold, expected in (p / 2, True), (p, False):
        model.threshold = threshold
        assert model.predict_pair(A[0], B[0]) is expected


def test_a_mini_batch_teaches_and_calibrates_as_its_pairs_do(learner_class):
    A, B, match = record_pairs(200, 0.3)
    A, B = (
        pd.DataFrame(X).assign(code=pd.Categorical(np.arange(200) % 3), flag=X[:, 7] > 0)
        for X in (A, B)
    )
    weights = np.arange(200) % 3
    at_once, singly = (
        sm.PairClassifier(learner_class(kinds={"code": "category"})) for _ in range(2)
    )
    at_once.learn_pairs(A, B, match, w=weights)
    for a, b, similar, w in zip(
        A.to_dict("records"), B.to_dict("records"), match, weights, strict=True
    ):
        singly.learn_pair(a, b, similar, w=w)
    assert state_of(at_once) == state_of(singly)
    with pytest.raises(ValueError, match="row 199 of similar"):
        at_once.learn_pairs(A, B, [*match[:-1], "maybe"])
    assert state_of(at_once) == state_of(singly)


def test_a_mini_batch_keeps_categories_that_look_like_numbers():
    frame, model = pd.DataFrame({"code": pd.Categorical([1, 2])}), sm.PairClassifier()
    model.learn_pairs(frame, frame[::-1], False)
    assert model.learner.features == ["code=1", "code=2"]


def test_numeric_batches_agree_with_single_pairs():
    A, B, match = record_pairs(300, 0.3)
    A[7], at_once, singly = np.nan, sm.PairClassifier(), sm.PairClassifier()
    at_once.learn_pairs(A, B, match), probabilities(singly, A, B, match)
    assert state_of(at_once) == state_of(singly)
    expected = [singly.predict_proba_pair(a, b)[True] for a, b in zip(A, B, strict=True)]
    assert at_once.predict_proba_pairs(A, B)[:, 1] == pytest.approx(expected)
    assert at_once.predict_proba_pair(A[7], A[7])[True] == 0.5
