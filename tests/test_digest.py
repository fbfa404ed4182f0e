"""A row's digest depends on its values alone."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from helpers import run_python

import streamml as sm
from streamml._encoder import digest
from streamml.learners.base import engine_of

ROW = {
    "number": 1.5,
    "zero": 0,
    "colour": "red",
    "flag": True,
    "when": dt.datetime(2024, 5, 1, 12),
    "long id": 2**60 + 1,
}


def test_a_digest_is_the_same_in_every_process_and_release():
    row = "{'a': 1.5, 'b': 'red', 3: [1, 0], ('c', 1): 0}"
    script = f"from streamml._encoder.digest import of_row; print(of_row({row}))"
    printed = {int(run_python("-c", script, PYTHONHASHSEED=seed)) for seed in "12"}
    assert printed == {3026245425109654961}


def test_the_order_of_keys_and_the_container_do_not_matter():
    expected = digest.of_row(ROW)
    assert digest.of_row(dict(reversed(ROW.items()))) == expected
    assert digest.of_row(ROW | {"gap": None, "another": np.nan}) == expected
    assert digest.of_row(pd.Series(ROW)) == expected
    categorical = pd.DataFrame([ROW]).astype(dict.fromkeys(["colour", "flag", "zero"], "category"))
    for X in [ROW], pd.DataFrame([ROW]), pl.DataFrame([ROW]), categorical:
        assert digest.of_rows(X) == [expected]


def test_the_containers_of_numbers_agree():
    X = np.array([[1.5, 0, -2], [0, 3, 2.0**60]])
    expected = [digest.of_row(dict(enumerate(row))) for row in X.tolist()]
    for batch in X, X.astype(np.float32), X.tolist(), pd.DataFrame(X), scipy.sparse.csr_array(X):
        assert digest.of_rows(batch) == expected
    ids = pd.DataFrame({"id": [2**60, 2**60 + 1]})
    assert digest.of_rows(ids) == [digest.of_row({"id": 2**60 + i}) for i in range(2)]


def test_equal_values_agree_and_others_differ():
    groups = [
        [2, 2.0, "2", "2.0", np.float32(2), np.int8(2), decimal.Decimal(2)],
        [1, True, "True", np.True_],
        [0, -0.0, False, "0"],
        [None, np.nan, pd.NA],
        [[1, 2], (1.0, 2.0), np.array([1, 2])],
        [[2, 1]],
        ["02"],
        ["red", b"red"],
        ["Red"],
        [2**60, float(2**60)],
        [2**60 + 1, str(2**60 + 1)],
        [
            dt.date(2024, 5, 1),
            pd.Timestamp("2024-05-01"),
            np.datetime64("2024-05-01"),
            "2024-05-01",
        ],
    ]
    digests = [{digest.of_row({"a": value}) for value in group} for group in groups]
    assert [len(found) for found in digests] == [1] * len(groups)
    assert len(set.union(*digests)) == len(groups)


def test_rows_of_small_integers_do_not_collide():
    X = np.indices([6] * 7).reshape(7, -1).T
    assert len(set(digest.of_rows(X))) == len(X)


@pytest.mark.parametrize("value", [1.5, 0, True, None, "", "2.50", "007", "$5", "nan", 2**60 + 1])
@pytest.mark.parametrize("others", [{}, {"c": "red", "t": "2024-05-01", "v": [1.0, 0.0]}])
def test_the_quick_reader_finds_the_same_digest(value, others):
    learner = sm.OnlineITML(absent="missing")
    learner.learn_many([{"a": i, "b": i / 3} | others for i in range(9)], [0] * 9)
    quick = engine_of(learner).bound().quick
    for x in {"b": 0.5, "a": value} | others, {"a": value}:
        assert quick.identify(x) == quick.identify(x) == digest.of_row(x)


@pytest.mark.parametrize("first", [{"a": 1.0}, {"a": 1.0, "c": "red"}, {"a": 1.0, "v": [1.0, 2.0]}])
def test_a_row_that_changes_after_its_prediction_is_learned_as_it_is(first):
    model = sm.KNNClassifier()
    model.learn_many([first, first | {"a": 2.0}], [0, 1])
    x = first | {"a": 3.0}
    model.predict_one(x)
    if "v" in x:
        x["v"][0] = 7.0
    else:
        x["a"] = 7.0
    model.learn_one(x, 0)
    nearest = model.neighbors_one(x)[0]
    assert (nearest.age, nearest.distance) == (1, 0) and model.forget_one(dict(x)) == 1


def test_another_row_between_a_prediction_and_its_label_is_not_learned_for_it():
    model = sm.KNNClassifier()
    model.learn_many([{"a": 1.0}, {"a": 2.0}], [0, 1])
    x = {"a": 3.0}
    model.predict_one(x)
    model.neighbors_one({"a": 9.0})
    model.learn_one(x, 0)
    assert model.neighbors_one(x)[0].x == x
