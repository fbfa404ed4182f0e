"""Times as features, and targets that come late."""

import datetime as dt
import zoneinfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dicts, hits, predictions, state_of, stream
from river import evaluate, metrics

import streamml as sm

MOMENTS = [dt.datetime(2024, 1, 1) + dt.timedelta(hours=7 * i) for i in range(600)]
IS_OPEN = [8 <= t.hour < 18 and t.weekday() < 5 for t in MOMENTS]


def test_times_in_every_form_give_the_same_model():
    expected = sm.KNNClassifier()
    assert hits(expected, [{"when": t} for t in MOMENTS], IS_OPEN)[300:].mean() > 0.9
    for form in pd.Timestamp, np.datetime64, str, dt.datetime.isoformat:
        hits(model := sm.KNNClassifier(), [{"when": form(t)} for t in MOMENTS], IS_OPEN)
        assert state_of(model) == state_of(expected)
    for library in pd, pl:
        (model := sm.KNNClassifier()).learn_many(library.DataFrame({"when": MOMENTS}), IS_OPEN)
        assert state_of(model) == state_of(expected)


def test_a_time_is_shown_under_its_own_name():
    model, x = sm.KNNClassifier(), {"when": MOMENTS[5], "took": dt.timedelta(minutes=2)}
    model.learn_many([x | {"when": t} for t in MOMENTS], IS_OPEN)
    assert model.neighbors_one(x)[0].x == x | {"took": 120.0}
    assert next(iter(model.learner.feature_importances())) == "when"
    assert "2024-01-02 11:00:00" in model.debug_one(x)
    assert {"when[order]", "when[day sin]"} < set(model.learner.export().features)


def test_a_zone_gives_the_local_clock_and_the_true_order():
    zones = [zoneinfo.ZoneInfo(name) for name in ("Asia/Tokyo", "Europe/Lisbon")]
    learner = sm.OnlineITML(rank="diagonal")
    learner.learn_many([{"t": t} for t in MOMENTS], IS_OPEN)
    east, west = (learner.transform_one({"t": MOMENTS[1].replace(tzinfo=z)}) for z in zones)
    assert east.pop("t[order]") < west.pop("t[order]") and east == west


def test_a_date_of_birth_orders_the_rows():
    days = np.random.default_rng(0).integers(20_000, size=600)
    rows = [{"born": dt.date(1950, 1, 1) + dt.timedelta(day)} for day in days.tolist()]
    assert hits(sm.KNNClassifier(), rows, days > 9000)[300:].mean() > 0.93


@pytest.mark.parametrize("text", ["03/04/2020", "4 März 2020", "4 March"])
def test_another_spelling_says_how_to_parse_it(text):
    with pytest.raises(ValueError, match="'when'.*strptime"):
        sm.KNNClassifier().learn_one({"when": text}, 0)


def test_rivers_moment_and_delay_run():
    rows = [({"when": t, "a": i % 5}, float(i % 5)) for i, t in enumerate(MOMENTS[:200])]
    late = {"moment": "when", "delay": dt.timedelta(days=1)}
    assert (
        evaluate.progressive_val_score(rows, sm.KNNRegressor(), metrics.MAE(), **late).get() < 0.5
    )


def test_with_a_delay_intervals_and_status_are_those_of_the_task_that_is_served():
    t = np.arange(1500.0)
    y, found = np.random.default_rng(0).normal(size=1500).cumsum(), {}
    for delay in 0, 24:
        model, inside, misses = sm.KNNRegressor(delay=delay), [], []
        for i in range(24, 1500):
            low, high = model.predict_interval_one({"t": t[i]})
            inside.append(low <= y[i] <= high)
            misses.append(abs(model.predict_one({"t": t[i]}) - y[i]))
            model.learn_one({"t": t[i - 24]}, y[i - 24])
        found[delay] = np.mean(inside[500:]), model.status().error / np.mean(misses[500:])
    assert found[24] == pytest.approx((0.9, 1), rel=0.15) and found[24][0] > 0.82
    assert found[0][1] < 0.5


def test_predicting_changes_nothing_with_a_delay():
    (X, y), asked, quiet = stream(300), sm.KNNClassifier(delay=20), sm.KNNClassifier(delay=20)
    hits(asked, X, y), quiet.learn_many(X, y)
    assert state_of(asked) == state_of(quiet)


@pytest.mark.parametrize("delay", [-1, 2.5, 51])
def test_a_delay_that_cannot_be_is_refused(delay):
    with pytest.raises((TypeError, ValueError), match="delay"):
        sm.KNNClassifier(window_size=100, delay=delay)


def test_an_idle_timestamp_costs_little():
    X = np.random.default_rng(0).uniform(-2, 2, (2000, 2))
    y = np.sin(5 * X[:, 0]) * np.sin(5 * X[:, 1]) > 0
    start = MOMENTS[0]
    rows = [x | {"when": start + dt.timedelta(hours=7 * i)} for i, x in enumerate(dicts(X))]
    with_time = hits(sm.KNNClassifier(), rows, y)[1000:].mean()
    assert with_time > hits(sm.KNNClassifier(), dicts(X), y)[1000:].mean() - 0.03


def test_a_monthly_series_learns_its_december_peak(rank):
    months = np.arange(120)
    rows = [{"month": dt.date(2000 + i // 12, i % 12 + 1, 1)} for i in months.tolist()]
    y = 100 + 0.1 * months + 40 * (months % 12 == 11) + np.random.default_rng(0).normal(size=120)
    made = predictions(sm.KNNRegressor(sm.OnlineITML(rank=rank)), rows, y)
    assert np.abs(made - y)[71::12].mean() < 10


def test_a_timestamp_hides_no_anomaly():
    noise = np.random.default_rng(0).normal(size=(600, 2))
    rows = [
        {"in": a, "out": a + b / 10, "when": t} for t, (a, b) in zip(MOMENTS, noise, strict=True)
    ]
    detector = sm.KNNAnomalyDetector()
    detector.learn_many(rows[:-1])
    assert detector.score_one(rows[-1] | {"in": 0.8, "out": -0.8}) > 0.97


def test_a_learner_with_tiny_steps_keeps_a_time_at_its_prior():
    learner = sm.OnlineITML(learning_rate=1e-9, forgetting=0)
    learner.learn_many([{"when": t} for t in MOMENTS], IS_OPEN)
    np.testing.assert_allclose(learner.matrix.diagonal()[1:], 0.01, rtol=1e-3)
