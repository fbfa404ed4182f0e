"""The one rule for what a column is, on data as people save and type it."""

import io
import random
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import hits, state_of
from hypothesis import given
from hypothesis import strategies as st
from river import feature_extraction, preprocessing
from river.stream import iter_csv

import streamml as sm

LABELS = np.random.default_rng(0).integers(2, size=600).tolist()
SPOILS = ["-", "", "n/a", "oops", "7", "2020-02-02"]


def late_accuracy(rows, labels, model=None):
    return hits(model or sm.KNNClassifier(), rows, labels)[len(labels) // 2 :].mean()


def from_csv(spell):
    """Read a file whose class is `v > 50`, where `spell(v, i)` writes the cell of row i."""
    values = np.random.default_rng(0).integers(10, 990, 300) / 10
    lines = (f'"{spell(v, i)}",{v > 50}\n' for i, v in enumerate(values.tolist()))
    return map(list, zip(*iter_csv(io.StringIO("v,y\n" + "".join(lines)), target="y"), strict=True))


def bag(rng, label):
    return {f"w{2 * rng.randrange(400) + label}": 1 for _ in range(10)}


@pytest.mark.filterwarnings("ignore")
@given(st.integers(0, 10**6), st.sampled_from(SPOILS), st.booleans())
def test_neither_the_order_of_rows_nor_one_cell_decides_a_kind(seed, spoil, is_batch):
    rng, learner = random.Random(seed), sm.OnlineITML()
    kinds = {"n": "number", "x": "number", "hue": "category", "doors": "category", "day": "time"}
    rows = [
        {
            "n": str(i),
            "x": f"{i / 7:.2f}",
            "hue": ["red", "teal", "gold"][i % 3],
            "doors": ["2", "3", "5more"][i % 3],
            "day": f"2024-03-{i + 1:02}",
        }
        for i in range(14)
    ]
    rng.shuffle(rows)
    rng.choice(rows)[rng.choice(list(kinds))] = spoil
    learner.learn_many(rows, LABELS[:14]) if is_batch else list(
        map(learner.learn_one, rows, LABELS)
    )
    assert learner.feature_kinds() == kinds


@pytest.mark.parametrize("gap", ["-", ".", "\\N", "NA", "None"])
@pytest.mark.parametrize("places", [{0}, {150}, set(range(10, 300, 20))])
def test_a_gap_in_any_spelling_and_place_is_a_blank_cell(gap, places):
    spelled, blank = sm.KNNClassifier(), sm.KNNClassifier()
    hits(spelled, *from_csv(lambda v, i: gap if i in places else v))
    hits(blank, *from_csv(lambda v, i: "" if i in places else v))
    assert state_of(spelled, digests=False) == state_of(blank, digests=False)
    assert spelled.learner.feature_kinds() == {"v": "number"}


@pytest.mark.parametrize(("form", "unit"), [("${:.2f}", 1), ("{:.2f} €", 1), ("{:.1f}%", 0.01)])
def test_currencies_and_percentages_are_numbers(form, unit):
    model = sm.KNNClassifier()
    assert late_accuracy(*from_csv(lambda v, i: form.format(v)), model) > 0.95
    assert model.neighbors_one({"v": form.format(20)})[0].x["v"] == pytest.approx(20 * unit, 0.05)


def test_what_is_ambiguous_names_the_column_the_cause_and_the_cure():
    with pytest.raises(ValueError, match="'v'.*decimal=','"):
        late_accuracy(*from_csv(lambda v, i: str(v).replace(".", ",")))
    assert late_accuracy(*from_csv(lambda v, i: f"{v} kg")) > 0.95


@pytest.mark.parametrize(
    "values", [("2.0.0", "10.4.2"), ("None", "Severe"), ("NA", "EU"), (b"ash", b"elm")], ids=str
)
def test_these_are_categories(values):
    model = sm.KNNClassifier()
    assert late_accuracy([{"v": values[y]} for y in LABELS[:100]], LABELS[:100], model) == 1
    assert model.learner.feature_kinds() == {"v": "category"}


def test_a_declared_kind_overrules_the_rule():
    learner = sm.OnlineITML(kinds={"zip": "category", "n": "number"})
    learner.learn_many([{"zip": 10 + i % 3, "n": str(i)} for i in range(30)], LABELS[:30])
    assert learner.feature_kinds() == {"zip": "category", "n": "number"}
    with pytest.raises(ValueError, match="'n'"):
        learner.learn_one({"n": "many"}, 0)
    with pytest.raises(ValueError, match="kinds"):
        sm.OnlineITML(kinds={"n": "integer"})


def test_a_flag_that_is_given_only_when_true_is_seen():
    rng = random.Random(0)
    rows = [{"a": rng.gauss(0, 1)} | ({"vip": True} if y else {}) for y in LABELS]
    assert late_accuracy(rows, LABELS) > 0.95


def test_sparse_dummies_are_read_like_dense_ones():
    column, model = pd.Series(random.Random(0).choices("abcd", k=200)), sm.KNNClassifier()
    X, y = pd.get_dummies(column, sparse=True), column.isin(["a", "b"])
    model.learn_many(X[:150], y[:150])
    assert (model.predict_many(X[150:]) == y[150:]).all()


@pytest.mark.parametrize("tells", [True, False])
def test_a_number_that_starts_late_beside_words_gets_a_column(tells):
    rng, model, rows = random.Random(0), sm.KNNClassifier(), []
    for i, y in enumerate(LABELS):
        number = int(rng.gauss(30 + 20 * y, 5)) if tells else 1_700_000_000 + 60 * i
        rows.append(bag(rng, y * (not tells)) | {"n": None if i < 20 else number})
    assert late_accuracy(rows, LABELS, model) > 0.9
    assert model.learner.feature_kinds() == {"n": "number"}


def test_hashed_weights_and_sparse_amounts_need_no_option():
    rng = random.Random(0)
    texts = [" ".join(bag(rng, y)) for y in LABELS]
    steps = feature_extraction.TFIDF() | preprocessing.FeatureHasher(2**12, seed=1)
    assert late_accuracy(texts, LABELS, steps | sm.KNNClassifier()) > 0.9
    model, baskets = sm.KNNClassifier(), [bag(rng, y) for y in LABELS]
    prices = [{name: rng.uniform(1, 50) for name in basket} for basket in baskets]
    assert late_accuracy(prices, LABELS, model) > 0.9 and not model.learner.feature_kinds()


@pytest.mark.parametrize("scale", [0, 12])
def test_a_few_odd_vectors_leave_embeddings_ranked_by_the_cosine(scale):
    X, index = (
        np.random.default_rng(0).normal(size=(500, 32)) * np.geomspace(1, 0.02, 32),
        sm.Index(),
    )
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    index.add_many(range(503), np.vstack([X, scale * X[:3]]))
    found = [[hit.id for hit in each] for each in index.search_many(X[:20], where=range(500))]
    assert found == np.argsort(-X[:20] @ X.T)[:, :10].tolist()


def test_one_long_array_does_not_lock_out_the_others():
    X, index = np.random.default_rng(0).normal(size=(100, 4)), sm.Index()
    index.add_many(range(100), X)
    with pytest.raises(ValueError, match="8 unnamed values"):
        index.add("slip", np.ones(8))
    assert index.search(X[7], 1)[0].id == 7


def test_a_float32_is_not_taken_for_the_row_before():
    learner = sm.OnlineITML()
    learner.learn_many([{"t": 1.7e9 + 10 * i} for i in range(30)], LABELS[:30])
    found = [learner.distance({"t": 1.7e9 + 60}, {"t": t}) for t in (1.7e9, np.float32(1.7e9))]
    assert found[0] == found[1] > 0


def test_a_renamed_feature_gets_one_warning_and_another_width_is_refused():
    rng, dense, sparse = np.random.default_rng(0), sm.KNNClassifier(), sm.KNNClassifier()
    X = scipy.sparse.csr_array(rng.normal(size=(50, 2000)) > 2.3, dtype=float)
    dense.learn_many([{"hr": a, "b": b} for a, b in rng.normal(size=(50, 2))], LABELS[:50])
    sparse.learn_many(X, LABELS[:50])
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            dense.predict_one({"Hour": 1.0, "b": 2.0})
    (renamed,) = (str(warning.message) for warning in caught)
    assert "'Hour'" in renamed
    with pytest.raises(ValueError, match="300 columns"):
        sparse.predict_many(X[:2, :300])
    assert sparse.predict_one(X[[7]].todok()) == sparse.predict_one(X[[7]])


def test_a_gap_beside_a_number_in_a_model_with_terms():
    rng, learner = random.Random(0), sm.OnlineITML()
    learner.learn_many([bag(rng, y) for y in LABELS[:50]], LABELS[:50])
    learner.learn_pair(bag(rng, 0) | {"age": None}, bag(rng, 0) | {"age": 31.5})
    assert learner.feature_kinds() == {"age": "number"}
