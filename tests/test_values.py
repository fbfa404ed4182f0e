"""Vectors, codes in text, weights, and what a prior says about features."""

import io
import itertools
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dicts, hits, predictions, state_of, stream, trained
from river.stream import iter_csv

import streamml as sm


def with_vectors(n=400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 5)) * [1, 1, 1, 1, 1e-9]
    rows = [{"embedding": x, "price": 100.0 * (i % 7)} for i, x in enumerate(X)]
    return rows, (X[:, 0] + X[:, 1] > 0).tolist()


def test_a_vector_is_one_feature_with_one_scale(learner_class, tmp_path):
    (rows, y), model = with_vectors(), sm.KNNClassifier(learner_class())
    assert hits(model, rows, y)[200:].mean() > 0.9
    assert list(model.learner.feature_importances()) == ["embedding", "price"]
    assert model.learner.features == [*(f"embedding[{i}]" for i in range(5)), "price"]
    assert model.debug_one(rows[0]).count("embedding") == 1
    nudged = rows[0] | {"embedding": rows[0]["embedding"] + [0, 0, 0, 0, 1e-6]}
    assert model.learner.distance(rows[0], nudged) < 1e-4
    assert np.array_equal(model.neighbors_one(rows[-1])[0].x["embedding"], rows[-1]["embedding"])
    sm.save(model, tmp_path / "model")
    assert state_of(sm.load(tmp_path / "model")) == state_of(model)
    assert sm.merge([model.learner] * 2).features == model.learner.features


@pytest.mark.parametrize("convert", [list, pd.DataFrame, pl.DataFrame])
def test_vectors_come_in_any_container(convert):
    (rows, y), single, batch = with_vectors(80), sm.KNNClassifier(), sm.KNNClassifier()
    rows[30]["embedding"] = None
    predictions(single, rows, y)
    lists = [x | {"embedding": v if (v := x["embedding"]) is None else v.tolist()} for x in rows]
    batch.learn_many(convert(lists), y)
    assert state_of(batch) == state_of(single)


@pytest.mark.parametrize("value", [np.ones(4), 1.0, "a", [[1.0] * 5], ["1"] * 5, [np.inf] * 5, []])
def test_a_wrong_vector_is_refused_by_name(value):
    (rows, y), model = with_vectors(20), sm.KNNClassifier()
    model.learn_many(rows, y)
    before = state_of(model)
    for call in model.predict_one, lambda x: model.learn_one(x, True):
        with pytest.raises((TypeError, ValueError), match="'embedding'"):
            call({"embedding": value, "price": 1.0})
    assert state_of(model) == before


@pytest.mark.parametrize("codes", [("2", "3", "4", "5more"), ("1002", "2815", "A/7")])
def test_a_text_column_of_codes_works_in_any_order(codes):
    for order in itertools.permutations(codes):
        y = [code for code in order for _ in range(4)]
        rows, single, batch = [{"code": code} for code in y], sm.KNNClassifier(), sm.KNNClassifier()
        with warnings.catch_warnings(record=True, action="always") as caught:
            predictions(single, rows, y)
            batch.learn_many(pd.DataFrame(rows), y)
        assert len(caught) <= 2  # one for each model
        for model in single, batch:
            assert sorted(model.learner.features) == sorted(f"code={code}" for code in codes)
            assert [model.predict_one({"code": code}) for code in codes] == list(codes)


def test_a_slip_in_a_batch_of_measurements_is_named_in_any_order():
    for order in itertools.permutations(["1", "1,5", "2"]):
        with pytest.raises(ValueError, match="'size'"):
            sm.KNNClassifier().learn_many([{"size": size} for size in order], range(3))
    for order in itertools.permutations(["1.5", "2", "oops"]):
        with pytest.warns(UserWarning, match="'size' is 'oops'"):
            (learner := sm.OnlineITML()).learn_many([{"size": size} for size in order], range(3))
        assert learner.feature_kinds() == {"size": "number"}


def test_a_word_after_measurements_in_text_is_refused():
    model = sm.KNNClassifier()
    predictions(model, [{"size": str(i / 2)} for i in range(16)], range(16))
    with pytest.raises(ValueError, match="'size' .* held numbers"):
        model.learn_one({"size": "oops"}, 0)


def test_codes_that_are_spelled_differently_stay_apart():
    learner = sm.OnlineITML(kinds={"code": "category"})
    learner.learn_many([{"code": code} for code in ("3.1", "3.10", "007", "7", 7, 7.0)], range(6))
    assert learner.features == ["code=3.1", "code=3.10", "code=007", "code=7"]


def test_a_nominal_name_that_never_appears_gets_one_warning():
    with pytest.warns(UserWarning, match="kinds= lists 'f9'") as caught:
        trained(sm.OnlineITML(kinds={"f9": "category"}))
    assert len(caught) == 1


def test_a_csv_with_text_and_codes_reads_alike_through_river_and_pandas():
    lines = ["doors,town,km,y", *["2,Liège,1.5,a", '5more,"Bath, UK",,b', "3, Liège ,12,a"] * 9]
    text, streamed, framed = "\r\n".join(lines), sm.KNNClassifier(), sm.KNNClassifier()
    with pytest.warns(UserWarning, match="'doors'"):
        for x, y in iter_csv(io.StringIO(text, newline=""), target="y"):
            streamed.learn_one(x, y)
    frame = pd.read_csv(io.StringIO(text))
    framed.learn_many(frame.drop(columns="y"), frame["y"])
    assert sorted(streamed.learner.features) == sorted(framed.learner.features)
    assert len(framed.learner.features) == 6


def test_rows_of_every_kind_read_alike_by_the_quick_way_and_in_batches():
    (X, y), rng = stream(200), np.random.default_rng(0)
    spellings = [float, str, np.float32, lambda v: None, lambda v: "NA", lambda v: np.int8(100)]
    rows = [
        {name: spellings[rng.integers(6)](value) for name, value in x.items() if rng.random() < 0.9}
        | {"kind": ["a", " b", "TRUE", True, None, 2][i % 6]}
        for i, x in enumerate(dicts(X))
    ]
    single, batch = sm.KNNClassifier(), sm.KNNClassifier()
    with warnings.catch_warnings(action="error"):
        predictions(single, rows, y), batch.learn_many(rows, y)
        single.predict_one(dict.fromkeys(dicts(X)[0], np.int8(100)))
    assert state_of(single) == state_of(batch)


def test_a_row_of_a_frame_is_read_like_the_frame():
    frame, model = pd.DataFrame({"age": pd.cut([5, 25, 45], 3)}), sm.KNNClassifier()
    model.learn_many(frame, [0, 1, 2])
    assert [model.predict_one(frame.iloc[i]) for i in range(3)] == [0, 1, 2]


def test_only_the_ratios_of_weights_matter(learner_class):
    X, y = stream(300)
    w, found = 1.0 + np.arange(300) % 3, []
    for unit in 1 / 128, 1, 128:
        knn, learner = sm.KNNClassifier(learner_class()), learner_class()
        knn.learn_many(X, y, w=unit * w)
        learner.learn_triplets(X[:100], X[100:200], X[200:], w=unit * w[:100])
        found.append([*knn.predict_proba_many(X).ravel(), *learner.matrix.ravel()])
    assert found[0] == found[1] == found[2]


def test_weighting_a_rare_class_up_makes_it_easier_to_find():
    rng, recalls = np.random.default_rng(0), []
    y = rng.random(4000) < 0.04
    X = rng.normal(size=(4000, 4)) + 1.5 * np.outer(y, [1, 0, 0, 0])
    for weight in 1, 25:
        model = sm.KNNClassifier()
        model.learn_many(X[:3000], y[:3000], w=np.where(y[:3000], weight, 1))
        recalls.append(model.predict_many(X[3000:])[y[3000:]].mean())
    assert recalls[1] > recalls[0] + 0.3


def test_dormant_features_make_room():
    model = sm.KNNClassifier(sm.OnlineITML(hindsight=True), window_size=20)
    model.learn_one({f"old{i}": 2.5 for i in range(99)} | {"a": 0.0}, 0)
    model.learn_many([{"a": float(i % 7)} for i in range(2200)], [0, 1] * 1100)
    model.learn_one({f"new{i}": 2.5 for i in range(90)} | {"a": 1.0}, 0)
    assert len(model.learner.features) == 91


def test_a_feature_that_was_constant_in_the_prior_is_scaled_when_it_comes_alive():
    X, y = stream(900)
    first = sm.OnlineITML()
    first.learn_many(X[:300] * [1, 1, 1, 1, 1, 0], y[:300])
    assert hits(sm.KNNClassifier(sm.OnlineITML(prior=first)), X[300:], y[300:])[100:].mean() > 0.9


def test_a_diagonal_prior_stays_diagonal():
    X, first = np.random.default_rng(0).normal(size=(3, 8000)), sm.OnlineITML(rank="diagonal")
    first.learn_triplet(*X)
    tracemalloc.start()
    second = sm.OnlineITML(rank="diagonal", prior=first)
    distance = second.distance(X[0], X[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert distance == pytest.approx(first.distance(X[0], X[1])) and peak < 200e6
    assert sm.OnlineITML(prior=np.array([4.0, 1.0])).distance([0, 0], [1, 0]) == pytest.approx(2)


def test_a_space_that_does_not_break_is_a_space():
    learner = sm.OnlineITML()
    for city in "São\xa0Paulo", "Oslo", "São Paulo", "São\xa0Paulo":
        learner.learn_one({"city": city}, city[0])
    assert learner.features == ["city=São Paulo", "city=Oslo"]
    assert learner.distance({"city": "São Paulo"}, {"city": "São\xa0Paulo"}) == 0


def test_codes_that_pandas_wrote_as_floats_and_intervals_are_categories():
    model = sm.KNNClassifier(sm.OnlineITML(kinds={"code": "category"}))
    for i in range(30):
        model.learn_one({"code": f"{i % 3}.0", "band": ["(0, 3]", "[3.0, 9.5)"][i % 2]}, i % 3)
    assert [model.predict_one({"code": code}) for code in (0.0, 1, "2")] == [0, 1, 2]
    assert "band=(0, 3]" in model.learner.features
