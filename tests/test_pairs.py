"""The pair classifier."""

import pickle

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


@pytest.mark.parametrize("rate", [0.1, 0.02, 0.005])
def test_a_false_positive_rate_is_kept(rate, learner_class):
    def noisy_pairs(n, seed):
        A, B, match = record_pairs(n, 0.3, seed=seed)
        return A, B + np.random.default_rng(seed + 9).normal(0, 0.5, B.shape), match

    model = sm.PairClassifier(learner_class(), false_positive_rate=rate)
    model.learn_pairs(*noisy_pairs(5000, 0))
    A, B, match = noisy_pairs(30_000, 1)
    found = model.predict_pairs(A, B)
    assert 0.6 * rate < found[~match].mean() < 1.6 * rate
    assert [model.predict_one({"a": a, "b": b}) for a, b in zip(A[:99], B, strict=False)] == list(
        found[:99]
    )
    assert (pickle.loads(pickle.dumps(model)).predict_pairs(A, B) == found).all()
    model.false_positive_rate = 1e-5  # rarer than the logged non-matches can show
    assert model.predict_pairs(A, B)[~match].mean() < 1e-3


def test_a_threshold_and_a_rate_together_are_refused():
    with pytest.raises(ValueError, match="not both"):
        sm.PairClassifier(threshold=0.7, false_positive_rate=0.01)
    model = sm.PairClassifier(false_positive_rate=0.01).clone()
    with pytest.raises(ValueError, match="not both"):
        model.threshold = 0.7
    for rate in 0, 1.5, float("nan"):
        with pytest.raises(ValueError, match="false_positive_rate"):
            model.false_positive_rate = rate
    assert (model.threshold, model.false_positive_rate) == (0.5, 0.01)


@pytest.mark.parametrize("options", [{}, {"false_positive_rate": 0.05}])
def test_matches_alone_are_set_against_random_pairs(learner_class, options):
    A, B, _ = record_pairs(600, 1.0)
    at_once, singly = (sm.PairClassifier(learner_class(), **options) for _ in range(2))
    at_once.learn_pairs(A, B), probabilities(singly, A, B, [True] * 600)
    assert state_of(at_once) == state_of(singly)
    A, B, match = record_pairs(2000, 0.3, seed=1)
    assert np.mean(at_once.predict_pairs(A, B) == match) > 0.93
    at_once.learn_pair(A[~match][0], B[~match][0], False)  # one is not enough to go by
    at_once.learn_pairs(A[match][:40], B[match][:40])
    assert np.mean(at_once.predict_pairs(A, B) == match) > 0.9
    at_once.learn_pairs(A, B, match)
    assert not at_once._calibration.stand_ins.matches


@pytest.mark.parametrize("lesson", ["pairs", "triplets", "labels", "prior"])
def test_a_new_matcher_ranks_by_what_its_learner_knows(lesson, learner_class):
    (A, B, match), learner = record_pairs(1500, 0.5), learner_class()
    if lesson == "triplets":
        learner.learn_triplets(A[match], B[match], B[match][::-1])
    elif lesson == "labels":
        learner.learn_many(A, A[:, 0] > 0)
    else:
        learner.learn_pairs(A, B, match)
    model = sm.PairClassifier(learner_class(prior=learner) if lesson == "prior" else learner)
    found = model.predict_proba_pairs(A, B)[:, 1]
    assert (np.argsort(-found) == np.argsort(model.learner.distances(A, B))).all()
    if lesson in ("pairs", "triplets"):
        assert np.mean((found > 0.5) == match) > 0.85


@pytest.mark.parametrize("count", [1, 2, 3, 5, 10])
def test_a_few_matches_do_not_make_far_rows_match(count):
    A, B = np.random.default_rng(count).normal(size=(2, 100, 20))
    model = sm.PairClassifier()
    model.learn_pairs(A[:count], B[:count])
    assert model.predict_pairs(A, A).all() and not model.predict_pairs(A, B + 20).any()
