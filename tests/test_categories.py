"""Features with more values than get a column each."""

import gzip
import json
import pickle
import random

import crowded_models as crowded
import numpy as np
import pytest
from helpers import hits, predictions, state_of

import streamml as sm
from streamml._encoder import codes

CODE = [f"shop[code {position}]" for position in range(16)]


def visits(n, shops=200, seed=0):
    """Rows whose class is the parity of their shop."""
    rng = random.Random(seed)
    chosen = rng.choices(range(shops), k=n)
    rows = [{"shop": f"s{shop}", "a": rng.gauss(0, 1)} for shop in chosen]
    return rows, [shop % 2 for shop in chosen]


def test_codes_are_fixed_and_as_far_apart_as_one_hot_rows():
    assert np.sign(codes.code_of("teal")[:4]).tolist() == [-1, -1, 1, -1]
    found = np.array([codes.code_of(f"s{i}") for i in range(2000)])
    assert len(np.unique(found.astype(np.float32), axis=0)) == 2000
    assert ((found[1:] - found[:-1]) ** 2).sum(axis=1).mean() == pytest.approx(2, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_many_values_are_told_apart_and_shown_by_name(learner_class, tmp_path):
    (rows, y), model = visits(3000), sm.KNNClassifier(learner_class())
    assert hits(model, rows, y)[2000:].mean() > 0.97
    assert model.learner.features == ["a", *CODE]
    assert model.learner.feature_kinds() == {"a": "number", "shop": "category"}
    assert next(iter(model.learner.feature_importances())) == "shop"
    assert rows[7]["shop"] in model.debug_one(rows[7])
    sm.save(model, tmp_path / "model")
    for each in model, sm.load(tmp_path / "model"):
        assert each.neighbors_one(rows[0])[0].x == rows[0]  # which was stored before the code


def test_single_rows_a_mini_batch_and_a_resumed_model_agree():
    (rows, y), single, batch = visits(400), sm.KNNClassifier(), sm.KNNClassifier()
    rows[300]["shop"] = None
    predictions(single, rows[:250], y[:250])
    single = pickle.loads(pickle.dumps(single))
    predictions(single, rows[250:], y[250:])
    batch.learn_many(rows, y)
    assert state_of(single) == state_of(batch)


def test_a_value_has_an_effect_after_its_rows_have_left_the_window():
    (rows, y), model = visits(8000, shops=500), sm.KNNClassifier(window_size=100)
    assert hits(model, rows, y)[6000:].mean() > 0.95


def test_the_names_of_ids_take_bounded_memory():
    model = sm.KNNClassifier(window_size=50)
    model.learn_many([{"id": f"u{i}"} for i in range(30_000)], [0, 1] * 15_000)
    assert len(model._engine.bound().encoder.schema.codebook) < 10_000
    assert model.neighbors_one({"id": "u29990"})[0].x == {"id": "u29990"}
    assert b"u29949" not in pickle.dumps(model)


@pytest.mark.parametrize("position", [3, 200])
def test_an_erased_value_is_in_no_file(position):
    rows, y = visits(300)
    rows[position]["shop"] = "zebulon"
    model, index = sm.KNNClassifier(), sm.Index()
    model.learn_many(rows, y)
    index.add_many(range(300), rows)
    assert index.get(position) == rows[position]
    assert b"zebulon" in pickle.dumps(model)

    assert model.forget_one(rows[position]) == 1
    index.add(position, rows[0])
    assert b"zebulon" not in pickle.dumps(model) + pickle.dumps(index)


def test_an_index_finds_the_items_of_one_value():
    (rows, _), index = visits(1000), sm.Index()
    index.add_many(range(1000), rows)
    for x in rows[:20]:
        assert rows[index.search(x | {"a": x["a"] + 0.1}, 1)[0].id]["shop"] == x["shop"]


def test_numbers_that_prove_to_be_codes_keep_their_values():
    given = [*range(1000, 1100), *(f"AB{i}" for i in range(40))]
    model = sm.KNNClassifier()
    with pytest.warns(UserWarning, match="'code'"):
        predictions(model, [{"code": code} for code in given], [0, 1] * 70)
    assert model.neighbors_one({"code": 1007})[0].x == {"code": "1007"}


@pytest.mark.parametrize("shops", [50, 200])
def test_learners_merge_whether_or_not_each_has_a_code(shops):
    first, second = sm.OnlineITML(), sm.OnlineITML()
    rows, y = visits(1500, shops)
    first.learn_many(rows, y)
    others = [{"shop": f"t{i % 40}", "a": 0.1 * (i % 7)} for i in range(400)]
    second.learn_many(others, [0, 1] * 200)
    model = sm.KNNClassifier(sm.merge([first, second]))
    assert model.learner.features == ["a", *CODE]
    assert model.neighbors_one(others[-1])[0].x == others[-1]
    assert np.mean(model.predict_many(rows[:200]) == y[:200]) > 0.95


def test_a_prior_with_a_code_holds_from_the_first_row():
    (rows, y), first = visits(600), sm.OnlineITML()
    first.learn_many(rows, y)
    second = sm.OnlineITML(prior=first)
    assert second.distance(*rows[:2]) == pytest.approx(first.distance(*rows[:2]))


def test_the_columns_in_a_kernel_stay_when_a_code_comes():
    (rows, y), model = visits(400, shops=10), sm.KNNClassifier(sm.OnlineITML(landmarks=30))
    model.learn_many(rows, y)
    model.learn_many([{"shop": f"t{i}", "a": 0.0} for i in range(70)], [0] * 70)
    assert {"shop=s3", *CODE} < set(model.learner.features)
    assert np.mean(model.predict_many(rows[:100]) == y[:100]) > 0.95


def test_too_many_columns_for_categories_are_refused_whole():
    learner = sm.OnlineITML(hindsight=True)
    rows = [{f"c{j}": f"v{i}" for j in range(20)} for i in range(16)]
    before = state_of(learner)
    with pytest.raises(ValueError, match="pass the limit"):
        learner.learn_many(rows, [0, 1] * 8)
    assert state_of(learner) == before


def from_format_3(name):
    """Return a model that format 3 saved, after checking its distances."""
    model = pickle.loads(gzip.decompress((crowded.FOLDER / f"{name}.pickle.gz").read_bytes()))
    expected = json.loads((crowded.FOLDER / "distances.json").read_text())[name]
    assert crowded.distances(model) == pytest.approx(expected)
    return model


@pytest.mark.filterwarnings("error")
def test_an_older_model_keeps_its_columns_and_gets_codes_beside_them():
    model = from_format_3("classifier")
    before = model.learner.features
    rows, y = [crowded.row(i) for i in range(180, 1500)], [i // 2 % 2 for i in range(180, 1500)]
    assert hits(model, rows, y)[-360:].mean() > 0.97
    assert model.learner.features[: len(before)] == before
    assert set(CODE) < set(model.learner.features)
    assert model.neighbors_one(rows[-2])[0].x == rows[-2] | {"level": "LOW"}


def test_an_older_index_keeps_the_categories_that_had_no_column():
    index = from_format_3("index")
    for i in 180, 181:
        assert index.get(178) == crowded.row(178) | {"level": "LOW"}
        assert index.search(crowded.row(178), 1)[0][:2] == (178, 0)
        index.add(i, crowded.row(i))
