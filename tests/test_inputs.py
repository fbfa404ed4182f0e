"""Untidy input, at every entry point."""

import datetime
import decimal
import io
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dicts, hits, predictions, state_of, stream, trained
from river.stream import iter_csv

import streamml as sm

ROWS = dicts(stream(20, seed=9)[0])
A, B = ROWS[:2]


def batch(x):
    return [A, x, B]


def frame(x):
    return pd.DataFrame(batch(x), dtype=object)


# Each takes a classifier, a regressor, a pair classifier and an index, and then a row.
ENTRY_POINTS = {
    "learn_one": lambda c, r, p, i, x: c.learn_one(x, 1),
    "learner.learn_one": lambda c, r, p, i, x: c.learner.learn_one(x, "new class"),
    "regressor.learn_one": lambda c, r, p, i, x: r.learn_one(x, 1.5),
    "learn_pair": lambda c, r, p, i, x: c.learn_pair({"new": 1, **A}, x, False),
    "learn_triplet": lambda c, r, p, i, x: r.learn_triplet(A, B, x),
    "predict_one": lambda c, r, p, i, x: (c.predict_one(x), r.predict_one(x)),
    "predict_proba_one": lambda c, r, p, i, x: c.predict_proba_one(x),
    "neighbors_one": lambda c, r, p, i, x: c.neighbors_one(x),
    "debug_one": lambda c, r, p, i, x: c.debug_one(x),
    "distance": lambda c, r, p, i, x: c.learner.distance(x, A),
    "transform_one": lambda c, r, p, i, x: c.learner.transform_one(x),
    "pairs.learn_pair": lambda c, r, p, i, x: p.learn_pair(x, A, True),
    "predict_proba_pair": lambda c, r, p, i, x: p.predict_proba_pair(A, x),
    "add": lambda c, r, p, i, x: i.add("new", x),
    "search": lambda c, r, p, i, x: i.search(x),
    "index.learn_triplet": lambda c, r, p, i, x: i.learn_triplet(x, 0, 1),
    "learn_many": lambda c, r, p, i, x: c.learn_many(frame(x), [0, 1, 2]),
    "learn_pairs_many": lambda c, r, p, i, x: c.learner.learn_pairs(ROWS[3:6], frame(x)),
    "learn_triplets_many": lambda c, r, p, i, x: c.learner.learn_triplets(
        ROWS[3:6], ROWS[6:9], batch(x)
    ),
    "predict_many": lambda c, r, p, i, x: r.predict_many(frame(x)).tolist(),
    "predict_proba_many": lambda c, r, p, i, x: c.predict_proba_many(batch(x)).tolist(),
    "transform_many": lambda c, r, p, i, x: c.learner.transform_many(frame(x)).to_dict(),
    "add_many": lambda c, r, p, i, x: i.add_many(["a", "b", "c"], frame(x)),
    "search_many": lambda c, r, p, i, x: i.search_many(batch(x)),
}


@pytest.fixture(scope="module")
def models():
    pairs, index = sm.PairClassifier(), sm.Index()
    for t in range(10):
        pairs.learn_pair(ROWS[t], ROWS[t] | {"f0": 0.0} if t % 2 else ROWS[t + 10], t % 2)
    index.add_many(range(20), ROWS)
    knn = (
        sm.KNNClassifier(window_size=32),
        sm.KNNRegressor(sm.OnlineDRIFT(buffer_size=8), window_size=32),
    )
    saved = pickle.dumps((trained(knn[0], 50), trained(knn[1], 50), pairs, index))
    return lambda: pickle.loads(saved)


def outcome(models, name, x):
    fresh = models()
    return ENTRY_POINTS[name](*fresh, x), [state_of(model, digests=False) for model in fresh]


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_every_spelling_of_a_gap_is_an_absent_feature(models, name):
    x = ROWS[2]
    expected = outcome(models, name, x | {"f1": None})
    assert outcome(models, name, {key: x[key] for key in x if key != "f1"})[0] == expected[0]
    for gap in np.nan, np.float32("nan"), pd.NA, pd.NaT, "", " ", "?", "NA", "n/a", "NaN", "-":
        assert outcome(models, name, x | {"f1": gap}) == expected
    assert outcome(models, name, x | {"f1": 0.0}) != expected


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_every_spelling_of_a_number_and_order_of_keys_agree(models, name):
    expected = outcome(models, name, ROWS[2] | {"f1": 1.5, "f2": 2.0})
    for value in (
        " 1.5",
        "15e-1",
        "$1.50",
        "150%",
        b"1.5",
        "１．５",
        decimal.Decimal("1.5"),
        np.float32(1.5),
        np.float64(1.5),
    ):
        x = ROWS[2] | {"f1": value, "f2": np.int8(2)}
        assert outcome(models, name, dict(reversed(x.items()))) == expected


BAD = [np.inf, -1e300, 10**400, "inf", [1.0], {"a": 1}, np.ones(1), 1j, "1,5", "1 000", "1_0"]
BAD += ["teal", "2024-05-01", datetime.date(2024, 5, 1), np.datetime64("2024", "ns"), "x" * 2000]


@pytest.mark.parametrize("name", ENTRY_POINTS)
def test_bad_values_are_refused_and_change_nothing(models, name):
    fresh = models()
    before = [state_of(model) for model in fresh]
    for value in BAD:
        with pytest.raises(
            (TypeError, ValueError), match="row 1 of .*'f1'" if "many" in name else "'f1'"
        ):
            ENTRY_POINTS[name](*fresh, ROWS[2] | {"f1": value})
    assert [state_of(model) for model in fresh] == before


@pytest.mark.parametrize("value", ["1,5", "01/02/2024", "3 May", "12:75", "1;a;2.5", "#DIV/0!"])
def test_a_new_feature_is_not_taken_for_nominal_by_mistake(value):
    with pytest.raises(ValueError, match="'size'"):
        sm.KNNClassifier().learn_one({"size": value}, 0)
    forced = sm.OnlineITML(kinds={"size": "category"})
    forced.learn_one({"size": value}, 0)
    assert forced.features == [f"size={value}"]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
def test_a_numpy_row_is_the_dict_of_its_values(dtype):
    X, y = stream(200)
    X = (100 * X).astype(dtype)
    if dtype is not np.int64:
        X[50::20, 1] = np.nan
    arrays, plain = sm.KNNClassifier(), sm.KNNClassifier()
    rows = [dict(enumerate(x)) for x in X.tolist()]
    assert predictions(arrays, X, y) == predictions(plain, rows, y)
    arrays.predict_one(rows[0]), arrays.predict_one(X[1])
    with pytest.raises(ValueError, match="feature 2 is .*inf"):
        arrays.learn_one(np.array([0, 0, np.inf, 0, 0, 0]), 0)
    arrays.learn_one(rows[0], 0), plain.learn_one(rows[0], 0)
    assert state_of(arrays) == state_of(plain)


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, pl.DataFrame])
def test_a_numeric_batch_with_one_bad_row_is_refused_whole(convert):
    (X, y), model = stream(100), sm.KNNClassifier()
    before, X[70, 2] = state_of(model), np.inf
    with pytest.raises(ValueError, match="row 70 of X"):
        model.learn_many(convert(X), y)
    assert state_of(model) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one(A, None), "y is missing"),
        (lambda m: m.learn_one(A, float("nan")), "y is missing"),
        (lambda m: m.learn_one(A, [1]), "hashable"),
        (lambda m: m.learn_one(A, (1, [2])), "hashable"),
        (lambda m: m.learn_one(A, 1, w=-1), "w must be"),
        (lambda m: m.learn_one(A, 1, w=float("nan")), "w must be"),
        (lambda m: m.learn_one("text", 1), "dict of features"),
        (lambda m: m.learn_one([1.0] * 6, 1), "unnamed"),
        (lambda m: m.learn_pair(A, B, 2.5), "distance="),
        (lambda m: m.learn_pair(A, B, False, distance=1), "not both"),
        (lambda m: m.learn_pair(A, B, distance=-1), "distance must be"),
        (lambda m: m.learn_many(ROWS, [1]), "1 values for 20 rows"),
        (lambda m: m.learn_many(ROWS[:2], [1, None]), "row 1 of y"),
        (lambda m: m.learn_many(ROWS[:2], [1, 2], w=[1, -1]), "row 1 of w"),
        (lambda m: m.learn_many([A, A | {"f1": "a"}], [1, 2]), "row 1 of X.*held numbers"),
        (lambda m: m.learn_many(A, [1]), "data frame"),
        (lambda m: m.learner.learn_pairs(ROWS, ROWS[1:]), "rows differ"),
        (
            lambda m: m.learner.learn_pairs(ROWS[:2], ROWS[2:4], np.array([1, 5])),
            "row 1 of similar",
        ),
    ],
)
def test_bad_arguments(call, message):
    model = trained(sm.KNNClassifier(), 50)
    before = state_of(model)
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)
    assert state_of(model) == before


@pytest.mark.parametrize("y", ["high", np.inf, None, 1e300])
def test_bad_regression_targets(y):
    with pytest.raises((TypeError, ValueError), match="^y "):
        trained(sm.KNNRegressor(), 5).learn_one(A, y)


@pytest.mark.parametrize(
    ("model_class", "options"),
    [
        *(
            (sm.KNNClassifier, {k: v})
            for k, v in [("window_size", 0), ("n_neighbors", 1.5), ("learner", "itml")]
        ),
        (sm.KNNRegressor, {"aggregation_method": "mode"}),
        (sm.PairClassifier, {"threshold": 2}),
        (sm.LearnedSearch, {"window_size": -1}),
        *(
            (sm.OnlineDRIFT, {k: v})
            for k, v in [("refresh_every", 0), ("disturbance", -1), ("kl_weight", 0)]
        ),
        *(
            (sm.OnlineITML, {"prior": p})
            for p in ["covariance", -np.eye(2), np.ones((2, 2)), [[1, 1], [0, 1]]]
        ),
        *((sm.OnlineITML, {"rank": r}) for r in [0, "low", 2.5]),
        (sm.OnlineITML, {"similar_within": 2.0, "dissimilar_beyond": 1.0}),
        *(
            (sm.OnlineITML, {k: v})
            for k, v in [("learning_rate", np.nan), ("forgetting", 2), ("seed", -1)]
        ),
        *((sm.OnlineITML, {k: "x"}) for k in ["kinds", "drift_detector", "solver", "standardize"]),
    ],
)
def test_the_constructor_refuses_bad_options(model_class, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        model_class(**options)


def test_nominal_features_are_learned_in_every_form(learner_class):
    rng = np.random.default_rng(0)
    colour, flag, junk = rng.integers(3, size=800), rng.random(800) < 0.5, rng.integers(5, size=800)
    table = pd.DataFrame({"colour": colour, "flag": flag, "junk": [f"j{j}" for j in junk]})
    table["noise"], y = rng.normal(size=800), (colour == 1) ^ flag
    forced, categorical = (
        sm.KNNClassifier(learner_class(kinds={"colour": "category"})),
        sm.KNNClassifier(learner_class()),
    )
    assert hits(forced, table.to_dict("records"), y)[300:].mean() > 0.98
    assert set(list(forced.learner.feature_importances())[:2]) == {"colour", "flag"}
    assert {"colour=0", "colour=2", "flag=True", "junk=j3", "noise"} < set(forced.learner.features)
    categorical.learn_many(table.astype({"colour": "category"}), y)
    assert np.array_equal(categorical.learner.matrix, forced.learner.matrix)
    from_text = sm.KNNClassifier(learner_class(kinds={"colour": "category"}))
    for x, label in iter_csv(io.StringIO(table.assign(y=y).to_csv(index=False)), target="y"):
        from_text.learn_one(x, label)
    assert np.array_equal(from_text.learner.matrix, forced.learner.matrix)


def test_a_stray_first_value_of_a_numeric_feature_is_named():
    rows = [{"size": size} for size in ("about 5", "4", "4.7", "6.1")]
    with pytest.warns(UserWarning, match="'size' .* such as 'about 5'") as caught:
        predictions(sm.KNNClassifier(), rows, range(4))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        sm.OnlineITML(kinds={"size": "category"}).learn_many(rows, range(4))


def test_an_accent_is_one_category_however_it_is_encoded():
    learner = sm.OnlineITML()
    learner.learn_pair({"town": "Li\u00e8ge"}, {"town": "Lie\u0300ge"})
    assert learner.features == ["town=Li\u00e8ge"]


def test_degenerate_constraints_are_counted_no_ops(learner_class):
    learner = trained(learner_class(), 40)

    def count():
        if learner_class is sm.OnlineDRIFT:
            return learner.status().constraints
        return learner.regret().rounds

    before, rounds = learner.matrix, count()
    for _ in range(50):
        learner.learn_pair(A, A, similar=False)
        learner.learn_pair(A, dict(A), distance=2)
        learner.learn_triplet(A, B, B)
    assert np.array_equal(learner.matrix, before)
    assert count() == rounds + 150


def test_spellings_of_similar_and_of_labels():
    results = []
    for yes, no in (True, False), (1, 0), (1, -1), (np.True_, np.int64(-1)), ("true", "0"):
        learner = sm.OnlineITML()
        learner.learn_pairs(ROWS[:10], ROWS[10:], [yes, no] * 5)
        learner.learn_pair(A, B, no)
        results.append(state_of(learner))
    assert all(result == results[0] for result in results)
    for labels in ["b", "a"], [False, True], [-1, -2], [(1, 2), "mixed"]:
        model = sm.KNNClassifier()
        model.learn_many([A, B], labels)
        assert [repr(model.predict_one(x)) for x in (A, B)] == list(map(repr, labels))


def test_weights(learner_class):
    changes = []
    for w in 0, 0.1, 0.3:
        learner = trained(learner_class())
        before, state = learner.distance(A, B), state_of(learner)
        learner.learn_pair(A, B, distance=before / 2, w=w)
        changes.append(before - learner.distance(A, B))
        learner.learn_one({"new": 1.0}, "new", w=w)
        learner.learn_triplet(A, B, B | {"newer": 1.0}, w=w)
        assert (state_of(learner) == state) == (w == 0)
    assert 0 == changes[0] < changes[1] < changes[2]
    model = sm.KNNClassifier(adaptive_vote=False)
    model.learn_many([{"a": -1}, {"a": 1}], ["light", "heavy"], w=[1, 3])
    assert model.predict_proba_one({"a": 0}) == pytest.approx({"light": 0.25, "heavy": 0.75})


def test_the_caller_may_change_what_it_passed():
    (X, y), prior, kinds, payload = stream(50), np.eye(6), {"k": "category"}, {"tags": ["a"]}
    model, index, x = (
        sm.KNNClassifier(sm.OnlineDRIFT(prior=prior, kinds=kinds)),
        sm.Index(),
        dict(A),
    )
    model.learn_many(X, y)
    index.add("item", x, payload)
    before = state_of(model), state_of(index)
    X[:] = prior[:] = model.learner.matrix[:] = model.learner.export().center[:] = x["f0"] = 0
    kinds.clear()
    payload["tags"].clear()
    assert (state_of(model), state_of(index)) == before


@pytest.mark.parametrize(
    "convert",
    [pd.Index, pd.Categorical, pd.array, lambda y: dict(enumerate(y)).values()],
    ids=["index", "categorical", "array", "view"],
)
def test_labels_come_in_any_flat_container(convert):
    labels, model, plain = ["a", "b"] * 10, sm.KNNClassifier(), sm.KNNClassifier()
    model.learn_many(ROWS, convert(labels)), plain.learn_many(ROWS, labels)
    assert state_of(model) == state_of(plain)


def test_a_query_that_does_not_fit_the_model_is_not_answered_in_silence():
    (X, y), model = stream(100), sm.KNNClassifier()
    model.learn_many(X, y)
    with pytest.warns(UserWarning, match="none of the model's features"):
        model.predict_many(pd.DataFrame(dicts(X)))
    with pytest.warns(UserWarning, match="none of the model's features"):
        model.predict_one(A)
    with pytest.raises(ValueError, match="7 unnamed values, and earlier rows had 6"):
        model.predict_many(np.c_[np.arange(100), X])
    with pytest.raises(ValueError, match="5 unnamed values, and earlier rows had 6"):
        model.predict_one(X[0, :5])
    with warnings.catch_warnings(action="error"):
        model.predict_one({}), model.predict_one(dict(enumerate(X[0])) | {"late": 2.0})


def test_common_slips_are_named(tmp_path):
    model = trained(sm.KNNClassifier())
    with pytest.raises(TypeError, match="the model first"):
        sm.save(tmp_path / "model.sml", model)
    with pytest.raises(TypeError, match="by its name"):
        sm.KNNClassifier(5)
    with pytest.raises(ValueError, match="None, an integer or 'diagonal'"):
        sm.OnlineITML(rank="diag")
    assert sm.OnlineITML(prior=model).distance(A, B) == pytest.approx(model.learner.distance(A, B))
