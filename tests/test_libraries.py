"""The values and containers of pandas, polars and pyarrow, and rows that do not fit a model."""

import datetime as dt
import decimal
import enum
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import state_of
from river import preprocessing

import streamml as sm

Y = [0, 1] * 20
Colour = enum.StrEnum("Colour", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")
Shape = enum.Enum("Shape", {"ROUND": "round", "FLAT": "flat"})


def normal(n, d):
    return np.random.default_rng(0).normal(size=(n, d))


def learned(X, y=Y):
    model = sm.KNNClassifier()
    model.learn_many(X, y)
    return state_of(model)


def test_nan_in_a_sparse_column_is_a_gap():
    X = pd.DataFrame(normal(40, 2) + 50, columns=["flow", "heat"])
    X.loc[3::5, "heat"] = np.nan
    assert learned(X.astype({"heat": pd.SparseDtype(float, np.nan)})) == learned(X)


def test_a_series_in_another_order_than_its_frame_is_refused():
    X = pd.DataFrame(normal(40, 2), columns=["a", "b"])
    shuffled, y = X.sample(frac=1, random_state=0), X.a > 0
    calls = {
        "y": lambda: sm.KNNClassifier().learn_many(shuffled, y),
        "w": lambda: sm.OnlineITML().learn_many(shuffled, Y, w=y + 1.0),
        "similar": lambda: sm.OnlineITML().learn_pairs(shuffled, X, y),
        "ids": lambda: sm.Index().add_many(X.b, shuffled),
    }
    for argument, call in calls.items():
        with pytest.raises(ValueError, match=f"{argument} has the index .* another order"):
            call()
    assert learned(shuffled, y.loc[shuffled.index]) == learned(shuffled, list(shuffled.a > 0))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("kind", [Colour, Level, Shape])
def test_an_enum_is_the_same_in_a_frame_and_in_a_dict(library, kind):
    members, model = list(kind), sm.KNNClassifier()
    model.learn_many(library.DataFrame({"v": members * 20}), Y)
    assert [model.predict_one({"v": member}) for member in members] == [0, 1]


@pytest.mark.parametrize("dtype", [pl.UInt8, pl.Int128, pl.Float32, pl.Decimal(10, 2)], ids=str)
def test_polars_numbers_are_read_as_their_values(dtype):
    frame = pl.DataFrame({"v": [None, *range(39)]})
    assert learned(frame.cast(dtype)) == learned(frame.to_dicts())
    vectors = [[i, None if i == 5 else 1] for i in range(40)]
    expected = learned([{"v": np.array(vector, float)} for vector in vectors])
    for vector_type in pl.List(dtype), pl.Array(dtype, 2):
        column = pl.Series(vectors).cast(vector_type)
        assert learned(pl.DataFrame({"v": column})) == expected
        assert learned([{"v": vector} for vector in column]) == expected


def test_pyarrow_tables_arrays_and_scalars_are_read_as_their_values():
    rows = [{"a": i / 7 or None, "hue": "rg"[i % 2], "vector": [i, 1.0]} for i in range(40)]
    table, labels = pa.Table.from_pylist(rows), ["ash", "elm"] * 20
    expected = learned(rows, labels)
    assert learned(table, pa.array(labels).dictionary_encode()) == expected
    assert learned(table.to_batches()[0], pa.chunked_array([labels])) == expected
    scalars = [{name: table[name][i] for name in table.column_names} for i in range(40)]
    assert learned(scalars, list(pa.array(labels))) == expected
    assert learned(list(map(pa.array, normal(40, 3)))) == learned(normal(40, 3))


def test_an_array_that_is_too_wide_is_refused():
    model = sm.KNNClassifier()
    model.learn_many(normal(40, 5), Y)
    before, wide = state_of(model), normal(40, 6)
    for call in model.predict_many, lambda X: model.learn_many(X, Y):
        for X in wide, wide.tolist():
            with pytest.raises(ValueError, match="6 unnamed values, and earlier rows had 5"):
                call(X)
    assert state_of(model) == before


def test_an_erased_last_column_leaves_the_width_as_it_was():
    X, model = normal(40, 3), sm.KNNClassifier()
    X[1:, 2] = np.nan
    model.learn_many(X, Y)
    assert model.forget_one(X[0]) == 1
    model.learn_one(X[0], 0)
    assert model.learner.features == [0, 1, 2]


def test_a_search_without_a_known_feature_is_refused():
    index, known, unknown = sm.Index(), {"width": 1.0}, {"Width": 1.0}
    index.add_many(range(40), [{"width": a, "price": b} for a, b in normal(40, 2)])
    for queries in [unknown, known], pd.DataFrame([unknown]):
        with pytest.raises(ValueError, match="'Width'.*'width'"):
            index.search_many(queries)
    assert len(index.search(known)) == 10


@pytest.mark.parametrize("landmarks", [None, 20])
def test_a_projection_takes_a_frame_by_name_and_its_values_in_its_order(landmarks):
    X = pd.DataFrame(normal(300, 3) * [1, 100, 0.01], columns=["width", "price", "age"])
    learner = sm.OnlineITML(landmarks=landmarks)
    learner.learn_many(X, X.price > 0)
    projection, expected = learner.export(), learner.transform_many(X).to_numpy()
    assert projection.features == ["width", "price", "age"]
    turned = X[["price", "age", "width"]]
    for rows in X.to_numpy(), turned, turned.assign(extra=1), pl.from_pandas(turned):
        np.testing.assert_allclose(projection.transform(rows), expected, atol=1e-8)
    np.testing.assert_allclose(projection.transform(turned.iloc[0]), expected[0], atol=1e-8)
    with pytest.raises(ValueError, match="lacks the columns .'age'"):
        projection.transform(X.rename(columns={"age": "Age"}))


def test_a_solver_keeps_the_integer_names_of_a_frame():
    X = pd.DataFrame(normal(100, 3) * [1, 10, 100], columns=[2, 0, 1])
    solver = sm.batch.ITML().fit(X, X[2] > 0)
    points = solver.transform(X)
    np.testing.assert_array_equal(solver.transform(X[[0, 1, 2]]), points)
    distance = sm.OnlineITML(prior=solver).distance(*X[:2].to_dict("records"))
    assert distance == pytest.approx(np.linalg.norm(points[0] - points[1]))


@pytest.mark.parametrize(
    "value",
    [
        pd.Timestamp("2024-01-01", tz="Asia/Tokyo"),
        pd.Timedelta(hours=1),
        pd.Period("2024-01"),
        pd.Interval(0, 1),
        pd.NA,
        pd.NaT,
        dt.timedelta(hours=1),
        dt.time(9, 30),
        decimal.Decimal("1.5"),
        np.ma.masked,
        np.ma.array([1.0, 2.0], mask=[0, 1]),
        pd.Series([1.0, 2.0]),
        pl.Series([1.0, None]),
        pa.scalar(1.5),
        Colour.RED,
        Level.LOW,
        Shape.FLAT,
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_search_engine_saves_any_value_that_it_takes(value, tmp_path):
    engine, x = sm.LearnedSearch(), {"a": 1.0, "v": value}
    engine.append((x, 0))
    sm.save(engine, tmp_path / "model")
    loaded = sm.load(tmp_path / "model")
    [(found, label)], _ = loaded.search((x, None), 1)
    assert (found.keys(), label) == (x.keys(), 0)
    assert loaded.learner.distance(found, x) == 0


@pytest.mark.parametrize(
    ("option", "make"),
    [
        ("window_size", lambda: sm.OnlineITML(window_size=10**9 + 1)),
        ("window_size", lambda: sm.KNNAnomalyDetector(window_size=10**10)),
        ("delay", lambda: sm.KNNRegressor(window_size=10**9, delay=10**7 + 1)),
    ],
)
def test_a_size_past_its_limit_is_refused_at_once(option, make):
    with pytest.raises(ValueError, match=f"{option} is .* passes the limit"):
        make()


def test_warnings_point_at_the_callers_line():
    model = sm.KNNClassifier()
    model.learn_many([{"a": i, "b": i % 3} for i in range(40)], Y)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.learn_one({"a": "oops", "b": 1}, 0)
        model.predict_many([{"a": 1, "B": 1}])
        (preprocessing.MaxAbsScaler() | model).predict_one({"c": 1.0})
    assert [warning.filename for warning in caught] == [__file__] * 3
