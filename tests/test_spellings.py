"""Times and amounts as they are written, and the value that each stands for."""

import datetime as dt
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import hits, predictions, state_of

import streamml as sm

UTC = dt.UTC
DAY = dt.datetime(2024, 2, 5)
EVENING = dt.datetime(2024, 2, 5, 22, 11, 12)


def zone(hours):
    return dt.timezone(dt.timedelta(hours=hours))


def read_back(given, **options):
    """Return the values of one feature, as an index has read them."""
    index = sm.Index(sm.OnlineITML(**options))
    index.add_many(range(len(given)), [{"v": value} for value in given])
    return [index.get(i).get("v") for i in range(len(given))]


def kind_after(given):
    """Return the kind of a feature whose values came one at a time, without a warning."""
    learner = sm.OnlineITML()
    with warnings.catch_warnings(action="error"):
        for i, value in enumerate(given):
            learner.learn_one({"v": value}, i % 2)
    return learner.feature_kinds()["v"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("2001-03", dt.datetime(2001, 3, 1)),
        ("03/2001", dt.datetime(2001, 3, 1)),
        ("March 2001", dt.datetime(2001, 3, 1)),
        ("2024Q3", dt.datetime(2024, 7, 1)),
        (pd.Period("2001-03"), dt.datetime(2001, 3, 1)),
        ("20240205T221112", EVENING),
        ("20240205T221112Z", EVENING.replace(tzinfo=UTC)),
        ("2024-W06-1", DAY),
        ("2024W06", DAY),
        ("2024/02/05", DAY),
        ("2024/2/5 22:11:12", EVENING),
        ("2024.02.05", DAY),
        ("2024-02-04T24:00", DAY),
        ("2024-02-05 22:11:12 UTC", EVENING.replace(tzinfo=UTC)),
        ("2024-02-05 22:11:12 +0100", EVENING.replace(tzinfo=zone(1))),
        ("2024/02/05 22:11:12.25", EVENING.replace(microsecond=250_000)),
        ("5-Feb-24", DAY),
        ("5-Feb-70", DAY.replace(year=1970)),
        ("5th February 2024", DAY),
        ("Feb 5, 2024 10:11:12 PM", EVENING),
        ("Feb 5, 2024 12:30 am", DAY.replace(minute=30)),
        ("Mon Feb  5 22:11:12 2024", EVENING),
        ("05/Feb/2024:22:11:12 -0700", EVENING.replace(tzinfo=zone(-7))),
        ("[05/Feb/2024:22:11:12 +0000]", EVENING.replace(tzinfo=UTC)),
        ("Mon, 05 Feb 2024 22:11:12 GMT", EVENING.replace(tzinfo=UTC)),
        ("Mon, 5 Feb 2024 22:11:12 EST", EVENING.replace(tzinfo=zone(-5))),
        ("Mon, 5 Feb 2024 22:11:12 -0800 (PST)", EVENING.replace(tzinfo=zone(-8))),
        ("Mon Feb 05 2024 22:11:12 GMT+0100 (Some Time)", EVENING.replace(tzinfo=zone(1))),
        ("25/02/2024", DAY.replace(day=25)),
        ("2/25/24 22:11", dt.datetime(2024, 2, 25, 22, 11)),
        ("25.02.2024", DAY.replace(day=25)),
        ("09:30", dt.time(9, 30)),
        ("9:30:15 pm", dt.time(21, 30, 15)),
        ("9 am", dt.time(9)),
        (dt.time(9, 30, tzinfo=zone(2)), dt.time(9, 30, tzinfo=zone(2))),
        (dt.datetime.max, dt.datetime.max),
        (dt.datetime.min, dt.datetime.min),
    ],
    ids=str,
)
def test_a_time_is_read_and_comes_back_with_its_zone(given, expected):
    (found,) = read_back([given])
    assert found == expected
    assert found.utcoffset() == expected.utcoffset()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2020", "its day or with its month"),
        ("2024-02-30", "cannot be read"),
        ("30 Feb 2024", "cannot be read"),
        ("25:61", "cannot be read"),
        ("Jan-24", "clear year"),
        ("Feb  5 22:11:12", "clear year"),
        ("5 Feb 2024 22:11 IST", "zone IST"),
        ("5 février 2024", "cannot be read"),
        ("10²", "power"),
        ("1½", "fraction"),
        ("1,5 kg", "decimal=','"),
    ],
)
def test_text_without_one_meaning_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=f"'v'.*{cause}"):
        read_back([text])


@pytest.mark.parametrize(
    "given",
    [
        ["May", "June", "sat"],
        ["10.4.2", "1.2.10", "2.0.0"],
        ["s1", "s2", "s3"],
        ["Room 1", "Room 2", "Room 3"],
        ["A-1", "A-2", "A-3"],
        ["4th", "5th", "6th"],
        ["12A", "12B", "14C"],
        ["$0-$5", "$5-$9", "$9+"],
        ["2 years", "3 years", "10+ years", "4 years"],
        ["2024-001", "2024-002"],
        ["Mayfield 12", "Marsh 3"],
    ],
    ids=str,
)
def test_these_are_categories_at_once_and_one_by_one(given):
    assert read_back(given) == given
    assert kind_after(given) == "category"


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%m-%d-%y"])
def test_a_day_above_twelve_settles_a_feature_for_good(form, tmp_path):
    days = [DAY + dt.timedelta(days=i) for i in range(40)]
    assert read_back([day.strftime(form) for day in days]) == days

    model = sm.KNNClassifier()
    model.learn_one({"v": days[20].strftime(form)}, 0)
    sm.save(model, tmp_path / "model")
    model = sm.load(tmp_path / "model")
    model.learn_one({"v": DAY.strftime(form)}, 1)
    assert model.neighbors_one({"v": DAY})[0].x == {"v": DAY}


def test_dates_in_both_orders_are_refused():
    with pytest.raises(ValueError, match="row 2.*other dates begin with the day"):
        read_back(["13/01/2024", "14/01/2024", "01/15/2024"])


def test_digits_are_a_time_where_the_feature_holds_times():
    given = ["20240205", 20240205, "2024-036", "20240205221112"]
    assert read_back(given, kinds={"v": "time"}) == [DAY, DAY, DAY, EVENING]
    assert read_back(["20240205"]) == [20240205]


@pytest.mark.parametrize(
    "form",
    ["{} kg", "{}kg", "{} m²", "{} °C", "{} km/h", "₹{}", "R$ {}", "CHF {}", "{} zł", "${}/hr"],
)
def test_a_number_with_constant_text_around_it_is_that_number(form):
    numbers = [3.5, 12, 250.25, 7]
    given = [form.format(number) for number in numbers]
    assert read_back(given) == numbers

    model = sm.KNNClassifier()
    with warnings.catch_warnings(action="error"):
        predictions(model, [{"v": text} for text in given], range(4))
    assert model.neighbors_one({"v": form.format(3.6)})[0].x == {"v": 3.5}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("(12.50)", -12.5),
        ("($1,200.50)", -1200.5),
        ("$(5)", -5),
        ("(12%)", -0.12),
        ("-£5", -5),
        ("€-5", -5),
        ("−5 €", -5),
        ("$.5", 0.5),
    ],
)
def test_signs_and_brackets(text, number):
    assert read_back([text]) == [number]


def test_a_plural_is_the_same_unit_and_a_declared_number_may_have_any():
    assert read_back(["1 day", "2 days", "30 days"]) == [1, 2, 30]
    assert read_back(["Rs 5", "Rs 70"], kinds={"v": "number"}) == [5, 70]


def test_amounts_in_several_units_are_refused():
    weights = [f"{i} kg" for i in range(1, 30)]
    with pytest.raises(ValueError, match="'v'.*several units"):
        read_back([*weights, *(f"{i}00 g" for i in range(1, 30))])
    with pytest.raises(ValueError, match="'v'.*one unit"):
        kind_after([*weights, "500 g"])
    with pytest.raises(ValueError, match=r"'v'.*other amounts are in \$"):
        kind_after(["$5", "6", "€7"])


@pytest.mark.parametrize(
    "spell",
    [
        lambda v: f"${v}",
        lambda v: (DAY + dt.timedelta(hours=v)).strftime("%d/%b/%Y:%H:%M:%S +0000"),
        lambda v: f"{v // 60}:{v % 60:02}",
    ],
)
def test_single_rows_and_a_mini_batch_give_the_same_model(spell):
    numbers = random.Random(0).choices(range(1000), k=300)
    rows = [{"v": spell(number)} for number in numbers]
    y = np.greater(numbers, 500).tolist()
    single, batch = sm.KNNClassifier(), sm.KNNClassifier()
    assert hits(single, rows, y)[150:].mean() > 0.95
    batch.learn_many(rows, y)
    assert state_of(single) == state_of(batch)


def test_the_last_datetime_does_not_lock_an_index():
    index = sm.Index()
    index.add("open", {"until": dt.datetime.max})
    for i in range(80):
        index.add(i, {"until": DAY + dt.timedelta(days=i), "ref": f"r{i}"})
    assert index.get("open") == {"until": dt.datetime.max}
    assert index.search({"until": DAY}, 1)[0].id == 0


def test_a_long_text_is_refused_by_its_length():
    with pytest.raises(ValueError, match="'v'.*over 1,000 characters"):
        read_back(["1;" * 500_000])


def test_a_detector_keeps_what_a_mini_batch_has_settled():
    days = [DAY + dt.timedelta(days=i) for i in range(20)]
    rows = [{"day": f"{day:%d/%m/%Y}", "load": f"{day.day} kg"} for day in days]
    detector = sm.KNNAnomalyDetector()
    detector.learn_many(rows)
    assert detector.neighbors_one(rows[0])[0].x == {"day": DAY, "load": 5}
    assert "unreadable" not in detector.debug_one(rows[3])
