"""The encoder, the metric and the memory, each built and used without the engine."""

import math

import numpy as np
import pytest
from helpers import run_python
from river import drift

import streamml as sm
from streamml._base.context import Context
from streamml._encoder.encoder import Encoder
from streamml._encoder.events import StoredRows
from streamml._memory.memory import Memory
from streamml._memory.samples import Samples
from streamml._metric.learned import LearnedMetric
from streamml._metric.metric import Metric
from streamml._metric.rules.itml import AdaptiveITML, ITMLOptions


def options(**given):
    return ITMLOptions(**sm.OnlineITML(**given)._get_params() | given)


def new_encoder(**given):
    return Encoder(Context(options(**given)))


def admit(encoder, rows, stored=None):
    nothing = np.zeros((0, encoder.width))
    stored = stored or StoredRows(nothing, nothing, np.zeros(0, np.int64))
    table = encoder.reader(will_learn=True).table(rows)
    return encoder.admit([table.cells(i) for i in range(len(table))], stored)


def test_an_encoder_gives_columns_to_features_and_reads_rows_back():
    encoder = new_encoder()
    rows = [{"size": 1.0, "colour": "red"}, {"size": 5.0, "colour": "blue"}]
    change = admit(encoder, rows)
    assert list(change.layout.new.values()) == [("colour", "blue"), ("colour", "red"), ("size",)]
    vector, document = encoder.encode(rows[0])
    assert vector.tolist() == [0, 1, 1] and document == {}
    assert encoder.decode(vector) == rows[0]
    assert admit(encoder, rows) is None

    scales = encoder.estimate_scales(encoder.encode_many(rows).vectors, samples=0)
    assert scales.is_rescaled and scales.sample[:, 2].tolist() == [-1, 1]


def test_an_encoder_hands_on_the_stored_values_of_columns_that_become_terms():
    encoder = new_encoder(absent="zero")
    admit(encoder, [{"cat": 2.0}])
    stored = StoredRows(np.array([[2.0]]), np.zeros((0, 1)), np.array([7]))
    change = admit(encoder, [{f"word{i}": 1.0} for i in range(200)], stored)
    assert change.new_terms.documents == {7: {"cat": 2.0}}
    assert encoder.width == 0 and encoder.encode({"dog": 3.0}).document == {"dog": 3.0}


def test_a_metric_measures_columns_and_terms_as_one_distance():
    encoder = new_encoder(absent="zero", standardize=False)
    metric = Metric(encoder)
    metric.follow(admit(encoder, [{"size": 1.0, f"word{i}": 1.0} for i in range(200)]))
    rows = [{"size": 0.5, "cat": 1.0}, {"size": 3.5, "dog": 1.0}]
    first, second = (encoder.encode(row) for row in rows)
    distance = metric.distance(first, second)
    (parts,) = metric.parts(first, [second])
    assert parts["size"] == pytest.approx(9) and parts["cat"] == parts["dog"] > 0
    assert distance**2 == pytest.approx(sum(parts.values()))

    embedding = metric.embed(encoder.encode_many(rows), is_centred=False)
    points = [
        [*values, terms.get("cat", 0), terms.get("dog", 0)]
        for values, terms in zip(embedding.values, embedding.terms, strict=True)
    ]
    assert math.dist(*points) == pytest.approx(distance)


def test_a_learned_metric_starts_at_a_given_prior_and_returns_to_a_snapshot():
    prior = np.array([[2.0, 1.0], [1.0, 3.0]])
    encoder = new_encoder(prior=prior)
    metric = LearnedMetric(encoder, AdaptiveITML)
    metric.follow(admit(encoder, [{"a": 0.0, "b": 0.0}]))
    np.testing.assert_allclose(metric.matrix(), prior)
    snapshot = metric.snapshot()
    metric.follow_concept(snapshot._replace(factor=2 * snapshot.factor))
    np.testing.assert_allclose(metric.matrix(), 4 * prior)
    assert metric.progress().constraints == 0


def test_a_memory_follows_columns_weighs_features_and_erases_under_a_metric_without_a_rule():
    encoder = new_encoder()
    metric = Metric(encoder)
    memory = Memory(metric)

    def follow(rows):
        change = admit(encoder, rows, memory.stored_rows())
        metric.follow(change)
        memory.follow(change)

    follow([{"noise": 0.0, "signal": 0.0}])
    vectors = np.random.default_rng(0).normal(size=(200, 2))
    labels = np.where(vectors[:, 1] > 0, "high", "low").tolist()
    memory.add_labels(labels)
    codes = np.array(memory.encode_targets(labels))
    memory.window.hold(Samples(vectors, codes, np.ones(200), np.arange(200), np.arange(200)))
    memory.window.samples_seen = 200
    assert memory.importances()["signal"] > 0.9

    follow([{"late": 1.0}])
    assert np.isnan(memory.stored_rows().in_use[:, 2]).all()
    row = encoder.identify_decoded(encoder.decode(memory.newest_vector()))
    assert len(memory.erase([row])[0]) == 1
    assert memory.summary().samples_stored == 199


@pytest.mark.parametrize(
    ("given", "detects"),
    [
        ({}, True),
        ({"drift_detector": drift.ADWIN()}, True),
        ({"drift_detector": drift.NoDrift()}, False),
        ({"drift_detector": type("Silent", (drift.NoDrift,), {})()}, False),
        ({"solver": "plain"}, False),
    ],
)
def test_the_options_tell_whether_changes_are_detected(given, detects):
    assert options(**given).detects_changes is detects


def test_options_without_a_detector_do_not_import_rivers():
    script = (
        "import sys, streamml as sm\n"
        "for solver in 'plain', 'adaptive':\n"
        "    sm.OnlineITML(solver=solver)._engine.whole().options.detects_changes\n"
        "print('river.drift' in sys.modules, 'scipy.stats' in sys.modules)"
    )
    assert run_python("-c", script).split() == ["False", "False"]
