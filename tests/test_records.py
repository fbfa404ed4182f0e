"""Matching raw records."""

import pickle
import random
import string
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import state_of
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import streamml as sm
from streamml.matching import curve
from streamml.matching.comparisons import compare_numbers
from streamml.matching.texts import LONGEST_COMPARED, compare_texts


def products(n, rate=0.15, seed=0):
    """Pairs of offers. A match has a typo and about the same price; the seller says nothing."""
    rng = random.Random(seed)

    def offer():
        word = "".join(rng.choices(string.ascii_lowercase, k=7))
        name = f"{rng.choice(['Acme', 'Bolt'])} {word} X-{rng.randrange(10_000)}"
        return {"name": name, "seller": rng.choice(["north", "quay"]), "price": rng.uniform(5, 900)}

    A, B, match = [], [], [rng.random() < rate for _ in range(n)]
    for same in match:
        a, b = offer(), offer()
        if same:
            b |= {"name": a["name"].upper().replace("E", ""), "price": a["price"] * 1.05}
        A.append(a), B.append(b | {"price": None} if rng.random() < 0.2 else b)
    return A, B, np.array(match)


def test_comparisons_have_the_values_worked_by_hand():
    found = compare_texts("Café AB-12", "cafe ab12x")
    assert found["tokens"] == found["containment"] == 0.5
    assert found["trigrams"] == pytest.approx(1 - 8 / 90**0.5)
    assert (found["codes"], found["longest_code"]) == pytest.approx((5 / 9, 0.5))
    assert set(compare_texts("A-1 b", "a1 B").values()) == {0}
    assert compare_numbers(8.0, 10.0) == {"gap": 0.2, "differs": True}


def test_the_curve_is_the_logistic_regression_within_its_bounds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 3))
    y = rng.random(800) < curve.sigmoid(X @ [-2, -1, 1] + 0.5)
    found = curve.fit_logistic(
        np.c_[np.ones(800), X], 1.0 * y, np.ones(800), *np.full((2, 4), -1e-9) * [[1], [-1]]
    )
    plain = LogisticRegression(C=1e9).fit(X[:, :2], y)
    assert found == pytest.approx([*plain.intercept_, *plain.coef_[0], 0], abs=0.01)


def test_raw_records_are_matched_after_few_labels(learner_class):
    (A, B, match), model = products(500), sm.PairClassifier(learner_class())
    model.learn_pairs(A[:100], B[:100], match[:100])
    assert f1_score(match[100:], model.predict_pairs(A[100:], B[100:])) > 0.95
    i = int(np.argmin(match))
    amounts, chance = model.explain_pair(A[i], B[i]), model.predict_proba_pair(A[i], B[i])
    assert list(amounts)[0] == "name" and amounts.keys() == A[0].keys()
    same = model.predict_proba_pair(A[i], A[i])
    gap = np.log(same[True] / same[False]) - np.log(chance[True] / chance[False])
    assert sum(amounts.values()) == pytest.approx(gap, rel=1e-3)


@pytest.mark.parametrize("options", [{}, {"kinds": {"name": "category"}}])
def test_unseen_values_differ_and_empty_fields_prove_nothing(options):
    model = sm.PairClassifier(sm.OnlineITML(**options))
    for i in range(300):
        model.learn_pair({"name": f"x{i % 30}"}, {"name": f"x{(i + i % 2) % 30}"}, i % 2 == 0)
    A = [{"name": "north"}, {"name": "north"}, {"name": ""}, {}]
    B = [{"name": "north"}, {"name": "quay"}, {"name": None}, {}]
    probabilities = [model.predict_proba_pair(a, b)[True] for a, b in zip(A, B, strict=True)]
    assert probabilities[0] > 0.8 and probabilities[1] < 0.2 and max(probabilities[2:]) <= 0.5
    assert model.predict_proba_pairs(A, B)[:, 1] == pytest.approx(probabilities)


@pytest.mark.parametrize("convert", [list, pd.DataFrame, pl.DataFrame])
def test_batches_single_pairs_and_saved_models_agree(convert, tmp_path):
    (A, B, match), single, batch = products(150), sm.PairClassifier(), sm.PairClassifier()
    for a, b, same in zip(A, B, match, strict=True):
        single.predict_pair(a, b), single.learn_pair(a, b, same)
    batch.learn_pairs(convert(A[:70]), convert(B[:70]), match[:70])
    sm.save(batch, tmp_path / "model")
    batch = sm.load(tmp_path / "model")
    batch.learn_pairs(convert(A[70:]), convert(B[70:]), match[70:])
    assert state_of(batch) == state_of(single)
    expected = [single.predict_proba_pair(a, b)[True] for a, b in zip(A, B, strict=True)]
    found = batch.predict_proba_pairs(convert(A), convert(B))
    assert np.asarray(found)[:, 1] == pytest.approx(expected)
    assert list(batch.predict_pairs(convert(A), convert(B))) == [p > 0.5 for p in expected]


def test_the_most_uncertain_pairs_are_nearest_to_the_threshold():
    (A, B, match), model = products(300), sm.PairClassifier()
    assert len(model.most_uncertain(A, B, 5)) == 5
    model.learn_pairs(A[:20], B[:20], match[:20])
    probabilities = model.predict_proba_pairs(A, B)[:, 1]
    assert model.most_uncertain(A, B, 5) == np.argsort(np.abs(probabilities - 0.5))[:5].tolist()


def test_triplets_of_records_teach_the_learner():
    (A, B, match), model = products(400, 0.5), sm.PairClassifier()
    same = np.flatnonzero(match)
    model.learn_triplets(
        *([X[i] for i in rows] for X, rows in ((A, same), (B, same), (B, same - 1)))
    )
    assert model.status().constraints == len(same) and model.status().agreement > 0.9


def test_a_pairs_chance_does_not_depend_on_its_batch():
    model = sm.PairClassifier(sm.OnlineITML(kinds={"c": "category"}))
    for i in range(200):
        model.learn_pair({"x": i % 7, "c": "u"}, {"x": i % 7 + i % 2, "c": "uv"[i % 2]}, i % 2 == 0)
    A = [{"x": 1.0, "c": None}, {"x": 1.0, "c": "u"}, {"x": None, "c": None}]
    expected = [model.predict_proba_pair(a, a)[True] for a in A]
    assert model.predict_proba_pairs(A, A)[:, 1] == pytest.approx(expected)
    assert expected[0] > 0.5 >= expected[2]


def test_a_slip_is_refused_and_a_title_may_be_a_number():
    (A, B, match), model = products(50), sm.PairClassifier()
    model.learn_pairs(A, B, match)
    before = state_of(model)
    for slip in "#DIV/0!", "1,5":
        with pytest.raises(ValueError, match="'price'"):
            model.learn_pair(A[0] | {"price": slip}, B[0], True)
    assert state_of(model) == before
    model = sm.PairClassifier()
    model.learn_pair({"title": "1984"}, {"title": "1984"}, True)
    A, B, match = products(200)
    A, B = ([{"title": x["name"]} for x in side] for side in (A, B))
    for a, b, same in zip(A[:100], B[:100], match, strict=False):
        model.learn_pair(a, b, same)
    assert f1_score(match[100:], model.predict_pairs(A[100:], B[100:])) > 0.95
    assert set(compare_texts("Ann-Lee,Jr", "ann lee jr").values()) == {0}


def test_bags_of_words_without_a_shared_word_are_no_empty_records():
    rng, model = np.random.default_rng(0), sm.PairClassifier()
    bags = [{f"w{j}": 1 for j in rng.integers(900, size=5)} for _ in range(301)]
    model.learn_pairs(bags[1:], bags[:-1], np.arange(300) % 5 > 0)
    single = model.predict_proba_pair({"w1": 1}, {"w2": 1})[True]
    assert 0.6 < single == pytest.approx(model.predict_proba_pairs([{"w1": 1}], [{"w2": 1}])[0, 1])


def late_accuracy(pair):
    """Learn from 300 pairs of one field, and test on 200. `pair(rng, match)` makes two values."""
    rng, model = random.Random(0), sm.PairClassifier()
    match = [rng.random() < 0.3 for _ in range(500)]
    A, B = zip(*([{"f": value} for value in pair(rng, each)] for each in match), strict=True)
    model.learn_pairs(list(A[:300]), list(B[:300]), match[:300])
    return np.mean(model.predict_pairs(list(A[300:]), list(B[300:])) == np.array(match[300:]))


def mistyped_code(rng, match):
    code, other = (str(rng.randrange(10**8, 10**9)) for _ in range(2))
    return code, other[0] + code[1:] if match else other


def long_id(rng, match):
    number = 8 * 10**17 + rng.randrange(10**6)
    return number, number if match else number + rng.randint(1, 40)


def price(rng, match):
    amount = rng.uniform(100, 9000)
    return f"${amount:,.2f}", f"{amount * 1.01 if match else rng.uniform(100, 9000):.2f}"


def birthday(rng, match):
    a, b = (pd.Timestamp("1950") + pd.Timedelta(days=rng.randrange(20_000)) for _ in range(2))
    return a, a if match else b


def mails(rng, match):
    names = ["".join(rng.choices("abcdefghijkl", k=7)) for _ in range(3)]
    return names[:2], [names[0 if match else 2]]


@pytest.mark.parametrize("pair", [mistyped_code, long_id, price, birthday, mails])
def test_ordinary_kinds_of_field_are_compared(pair):
    assert late_accuracy(pair) > 0.95


def test_only_accents_are_ignored_and_dashes_are_gaps():
    (A, B, match), model = products(200), sm.PairClassifier()
    model.learn_pairs(*([{"name": x["name"]} for x in side] for side in (A, B)), match)

    def probability(a, b):
        return model.predict_proba_pair({"name": a}, {"name": b})[True]

    assert probability("café", "CAFE") == probability("cafe", "cafe") > 0.5
    assert all(probability(*each) < 0.5 for each in [("मीना", "मोनू"), ("ガギグ", "カキク")])
    assert probability("-", "-") == probability("", "") <= 0.5


@pytest.mark.parametrize("title", ["3.14", "Infinity", "1,200", "50%"])
def test_a_first_title_that_looks_like_a_number_settles_nothing(title):
    model = sm.PairClassifier()
    model.learn_pair({"title": title}, {"title": title}, True)
    model.learn_pair({"title": "The Old Mill"}, {"title": "Old Mill"}, True)
    assert model.learner.feature_kinds() == {"title": "text"}


CLASSIFIERS = [sm.PairClassifier, sm.TripletClassifier]


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("taught", [0, 30])
@pytest.mark.parametrize("field", ["name", "price"])
def test_records_without_a_common_field_are_refused(make, taught, field):
    (A, B, match), model = products(30), make()
    if taught:
        model.learn_pairs(A, B, match)
    a, b = {field: A[0][field]}, {field.title(): A[1][field]}
    sample, before = {"anchor": a, "a": a, "b": b}, state_of(model)
    for call in (
        lambda: model.learn_pair(a, b),
        lambda: model.learn_pairs([A[0], a], [B[0], b]),
        lambda: model.learn_triplet(a, a, b),
        lambda: model.learn_clicks(a, [a, b], [a]),
        lambda: model.learn_one(sample, True),
        lambda: model.predict_one(sample),
    ):
        with pytest.raises(
            ValueError, match=f"two rows have no feature in common.*{field.title()}"
        ):
            call()
    assert state_of(model) == before


def test_incomplete_records_can_be_asked_about_and_teach_nothing():
    (A, B, match), model = products(100), sm.PairClassifier()
    model.learn_pairs(A, B, match)
    a, b = {"name": "old mill"}, {"price": 5.5}
    assert model.predict_proba_pair(a, b)[True] <= 0.5
    with pytest.raises(ValueError, match="no feature in common"):
        model.learn_pair(a, b)
    with pytest.raises(ValueError, match="no feature in common"):
        sm.PairClassifier().predict_pairs(pd.DataFrame({"u": [2.5]}), pd.DataFrame({"v": [2.5]}))


@pytest.mark.parametrize(
    "names",
    [("C++", "C#", "C"), ("A+", "A-", "A"), ("pay $5", "pay €5", "pay 5%"), ("at -5", "at 5")],
    ids=str,
)
def test_names_that_differ_only_in_symbols_are_told_apart(names):
    def pair(rng, match):
        a, b = rng.sample(names, 2)
        return a, a.lower() if match else b

    assert late_accuracy(pair) == 1


@pytest.mark.parametrize("other", ["Acme® box, #12.", "ACME box - 12", "(acme) 'box' 12!"])
def test_punctuation_that_is_no_part_of_a_name_is_ignored(other):
    assert set(compare_texts("acme box 12", other).values()) == {0}


def test_a_long_text_takes_time_in_proportion_or_is_refused():
    rng, model = random.Random(0), sm.PairClassifier()
    model.learn_pair({"text": "old mill"}, {"text": "old mil"}, True)

    def text(length):
        return " ".join(f"k{rng.randrange(10**7)}" for _ in range(length // 7))[:length]

    def seconds(length):
        a, b, start = text(length), text(length), time.process_time()
        compare_texts(a, b)
        return time.process_time() - start

    short, long = (min(seconds(LONGEST_COMPARED // n) for _ in range(3)) for n in (10, 1))
    assert long < 30 * short
    model.learn_pair({"text": text(LONGEST_COMPARED)}, {"text": "old mill"}, False)
    before = state_of(model)
    for value in "x" * (LONGEST_COMPARED + 1), ["word"] * LONGEST_COMPARED:
        with pytest.raises(ValueError, match="'text'.*limit of 100,000"):
            model.learn_pair({"text": "old mill"}, {"text": value}, False)
    assert state_of(model) == before


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("side", ["a", "b"])
@pytest.mark.parametrize("rate", [0.5, 1.0])
def test_a_forgotten_record_leaves_no_value(make, side, rate, learner_class):
    A, B, match = products(60, rate)
    gone = {"name": "zebulon quux", "seller": "ultima thule", "price": 51234.56789}
    (A if side == "a" else B)[40] = gone
    model = make(learner_class(kinds={"seller": "category"}))
    model.learn_pairs(A, B, match)
    traces = b"zebulon", b"ultima", np.float64(gone["price"]).tobytes()
    assert traces[2] in pickle.dumps(model)
    model.forget_one(gone)
    saved = pickle.dumps(model)
    assert not any(trace in saved for trace in (*traces, traces[2][::-1]))
    assert np.float64(A[41]["price"]).tobytes() in saved
    model.learn_pairs(A[:9], B[:9], match[:9])


@pytest.mark.parametrize("convert", [list, pd.DataFrame])
def test_records_are_matched_after_matches_alone(convert, tmp_path):
    (A, B, _), single, batch = products(150, 1.0), sm.PairClassifier(), sm.PairClassifier()
    for i, (a, b) in enumerate(zip(A, B, strict=True)):
        a["added"] = b["added"] = pd.Timestamp("2020") + pd.Timedelta(days=i * 37 % 101)
        single.predict_pair(a, b), single.learn_pair(a, b)
    batch.learn_pairs(convert(A[:70]), convert(B[:70]))
    sm.save(batch, tmp_path / "model")
    batch = sm.load(tmp_path / "model")
    batch.learn_pairs(convert(A[70:]), convert(B[70:]))
    assert state_of(batch) == state_of(single)
    A, B, match = products(300, seed=1)
    assert f1_score(match, batch.predict_pairs(A, B)) > 0.95


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_pages_of_records_teach_the_learner(make):
    (A, B, _), model = products(150, 1.0), make()
    for i in range(2, 150):
        model.learn_clicks(A[i], B[i - 2 : i + 1], [B[i]])
    assert model.status().constraints == 148 and model.status().agreement > 0.95
    with pytest.raises(ValueError, match="not among"):
        model.learn_clicks(A[0], B[:2], [B[0] | {"name": "another name"}])
