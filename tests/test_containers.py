"""Every model in every River container that fits it, by rows and by pandas and polars batches."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dicts, stream
from river import (
    anomaly,
    compose,
    drift,
    ensemble,
    imblearn,
    linear_model,
    metrics,
    model_selection,
    multiclass,
    neighbors,
    preprocessing,
)

import streamml as sm

LEARNERS = {
    "itml": sm.OnlineITML,
    "drift": sm.OnlineDRIFT,
    "low-rank": functools.partial(sm.OnlineITML, rank=2),
    "diagonal": functools.partial(sm.OnlineDRIFT, rank="diagonal"),
}
KNN, REGRESSOR, DETECTOR = sm.KNNClassifier, sm.KNNRegressor, sm.KNNAnomalyDetector


def some():
    return compose.Select("f0", "f1", "f2")


# Each takes a learner's maker. These have mini-batch methods:
BATCHED = {
    "last step": lambda make: some() | make(),
    "two learners": lambda make: make() | make(),
    "union": lambda make: some() + make(output_prefix="z"),
    "last step is a union": lambda make: some() | (some() + make(output_prefix="z")),
    "before a linear model": lambda make: make() | linear_model.LogisticRegression(),
    "union before a kNN": lambda make: (some() + make(output_prefix="z")) | KNN(),
    "before a kNN": lambda make: make() | KNN(),
    "before a regressor": lambda make: make() | REGRESSOR(),
    "classifier": lambda make: some() | KNN(make()),
    "regressor": lambda make: some() | REGRESSOR(make()),
}
# These go by rows alone. Each is set up to answer as the bare model does.
WRAPPERS = {
    KNN: {
        "voting": lambda model: ensemble.VotingClassifier([model, model.clone()]),
        "retraining": lambda model: drift.DriftRetrainingClassifier(model, drift.binary.DDM(999)),
        "halving": lambda model: model_selection.SuccessiveHalvingClassifier(
            [model, model.clone()], metrics.Accuracy(), budget=10_000
        ),
        "grouped by a pipeline": lambda model: compose.Discard("none") | model,
    },
    REGRESSOR: {
        "weighted average": lambda model: ensemble.EWARegressor(
            [model, model.clone()], learning_rate=0
        ),
        "target transform": lambda model: compose.TargetTransformRegressor(model, float, float),
        "greedy": lambda model: model_selection.GreedyRegressor([model, model.clone()]),
    },
}
# And these resample or combine, so they only have to learn.
ENSEMBLES = {
    "bagging": lambda make: ensemble.BaggingClassifier(KNN(make()), 2, seed=0),
    "adwin bagging": lambda make: ensemble.ADWINBaggingClassifier(KNN(make()), 2, seed=0),
    "boosting": lambda make: ensemble.AdaBoostClassifier(KNN(make()), 2, seed=0),
    "stacking": lambda make: ensemble.StackingClassifier([KNN(make()), KNN(make())], KNN()),
    "one against the rest": lambda make: multiclass.OneVsRestClassifier(KNN(make())),
    "one against one": lambda make: multiclass.OneVsOneClassifier(KNN(make())),
    "oversampling": lambda make: imblearn.RandomOverSampler(KNN(make()), {0: 0.5, 1: 0.5}, seed=0),
    "engine": lambda make: neighbors.KNNClassifier(engine=sm.LearnedSearch(make())),
    "bagged regressor": lambda make: ensemble.BaggingRegressor(REGRESSOR(make()), 2, seed=0),
    "scaled target": lambda make: preprocessing.TargetStandardScaler(REGRESSOR(make())),
}


def samples(count, seed=0):
    X, y = stream(count, 4, seed)
    return dicts(X / X.std(axis=0)), [label // 2 for label in y]


def taught(model, count):
    for x, y in zip(*samples(count), strict=True):
        model.learn_one(x, y)
    return model


def by_name(row):
    return {str(name): value for name, value in row.items()}


def as_rows(found):
    if isinstance(found, (pd.Series, pl.Series)):
        return [{"y": value} for value in found.to_list()]
    return found.to_dicts() if isinstance(found, pl.DataFrame) else found.to_dict("records")


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("container", BATCHED)
def test_rows_and_batches_agree(container, learner):
    """A pipeline transforms a whole batch before it learns from it, so these have one row."""
    make, queries = LEARNERS[learner], samples(10, seed=1)[0]
    single = taught(BATCHED[container](make), 40)
    last = single[-1] if isinstance(single, compose.Pipeline) else single
    verb = "predict" if hasattr(last, "predict_one") else "transform"

    def answers(model):
        found = [getattr(model, f"{verb}_one")(x) for x in queries]
        return [by_name(row) if verb == "transform" else {"y": row} for row in found]

    expected = [pytest.approx(row, 1e-6, 1e-9) for row in answers(single)]
    for library in pd, pl:
        batched = BATCHED[container](make)
        for x, y in zip(*samples(40), strict=True):
            batched.learn_many(library.DataFrame([x]), library.Series([y]))
        assert answers(batched) == expected
        found = getattr(batched, f"{verb}_many")(library.DataFrame(queries))
        assert list(map(by_name, as_rows(found))) == expected


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in WRAPPERS for name in WRAPPERS[k]])
def test_a_wrapper_answers_as_the_bare_model(kind, name, learner):
    bare, queries = taught(kind(LEARNERS[learner]()), 100), samples(20, seed=1)[0]
    wrapped = taught(WRAPPERS[kind][name](kind(LEARNERS[learner]())), 100)
    expected = [bare.predict_one(x) for x in queries]
    assert [wrapped.predict_one(x) for x in queries] == pytest.approx(expected)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", ENSEMBLES)
def test_an_ensemble_learns(name, learner):
    model, (queries, y) = taught(ENSEMBLES[name](LEARNERS[learner]), 200), samples(100, seed=1)
    assert np.mean(np.round([model.predict_one(x) for x in queries]) == y) > 0.8


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_detector_scores_alike_in_pipelines_filters_and_batches(learner):
    rows, queries = samples(100)[0], samples(10, seed=1)[0]
    bare, *batched = (DETECTOR(LEARNERS[learner]()) for _ in range(3))
    wrapped = [
        compose.Discard("none") | bare.clone(),
        anomaly.QuantileFilter(bare.clone(), q=0.9, protect_anomaly_detector=False),
        anomaly.ThresholdFilter(bare.clone(), threshold=2),
    ]
    for model in bare, *wrapped:
        for x in rows:
            model.learn_one(x)
    expected = [bare.score_one(x) for x in queries]
    for model in wrapped:
        assert [model.score_one(x) for x in queries] == expected
    for library, model in zip((pd, pl), batched, strict=True):
        model.learn_many(library.DataFrame(rows))
        assert model.score_many(library.DataFrame(queries)).to_list() == expected
