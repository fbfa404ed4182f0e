"""An exception, or a save from a signal's handler, at any line of any call."""

import copy
import itertools
import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import pinned_models as pinned
import pytest
from helpers import mahalanobis, state_of, stream
from river import base
from test_memory import concepts

import streamml as sm
from streamml._engine import maintenance

PACKAGE = str(Path(sm.__file__).parent)
# These change no state, so a fault in them is one at the line that called them.
PURE = ("geometry.py", "statistics.py", "values.py", "reader.py", "checks.py", "options.py")
PURE += ("notation.py", "conversion.py", "mismatch.py")
PURE += ("component.py", "state.py", "jit.py", "handle.py", "gaussians.py", "rules/base.py")
PURE += ("amounts.py", "dates.py", "times.py", "frames.py", "columns.py", "tables.py", "overlap.py")
PURE += ("arguments.py", "texts.py", "fields.py", "comparisons.py")


class Fault(BaseException):
    """Like Ctrl-C, it passes `except Exception`."""


def traced(call, at_line, folders=PACKAGE):
    """Run a call, and `at_line(file and line)` before each line in `folders` that it runs."""

    def trace(frame, event, _):
        file = frame.f_code.co_filename
        if not file.startswith(folders) or file.endswith(PURE):
            return None
        if event == "line":
            at_line((file, frame.f_lineno))
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    finally:
        sys.settrace(before)


def faults(model, call, fault=Fault, folders=PACKAGE):
    """Yield copies of a model, each struck at another line, the last time that it runs."""
    lines, twin = [], copy.deepcopy(model)
    call(copy.deepcopy(model))  # so that nothing is compiled under the trace
    traced(lambda: call(twin), lines.append, folders)
    last = {line: step for step, line in enumerate(lines)}
    pickled = pickle.dumps(model)
    for step in last.values():
        twin, steps = pickle.loads(pickled), itertools.count()

        def strike(_, step=step, steps=steps):
            if next(steps) == step:
                raise fault

        with pytest.raises(fault):
            traced(lambda twin=twin: call(twin), strike, folders)
        yield twin


def assert_search_is_exact(model):
    """The scan of the embeddings finds what measuring every stored row does."""
    x, learner = pinned.row(3), model.learner
    found = [n.distance for n in model.neighbors_one(x, 5)]
    memory = learner._engine._parts.memory.window
    if len(memory):
        stored = learner.export().transform(memory.rows[: len(memory)])
        expected = np.linalg.norm(stored - list(learner.transform_one(x).values()), axis=1)
        assert found == pytest.approx(np.sort(expected)[: len(found)], abs=1e-9) and found


CHANGED_AT = 1340
UPKEEP = {
    "first row": ("classifier-changed", 0),
    "new column": ("classifier-diagonal", 151),
    "forgetting": ("classifier-low-rank", 255),
    "growth": ("classifier-grown", 1023),
    "change of concept": ("classifier-changed", CHANGED_AT),
    "alpha-step": ("regressor-median", 12),
}


@pytest.mark.parametrize(("name", "row"), UPKEEP.values(), ids=UPKEEP)
def test_a_fault_in_learn_one_leaves_the_row_learned_or_not(name, row):
    model, expected = pinned.taught(name, row), pinned.taught(name, row + 2).learner.matrix
    outcomes = set()
    for twin in faults(model, lambda twin: pinned.step(name, twin, row)):
        outcomes.add(seen := twin.status().samples_seen)
        assert_search_is_exact(twin)
        for i in range(seen, row + 2):
            pinned.step(name, twin, i)
        np.testing.assert_allclose(twin.learner.matrix, expected, rtol=1e-9, atol=1e-12)
    assert outcomes == {row, row + 1}


@pytest.mark.parametrize(("name", "row"), UPKEEP.values(), ids=UPKEEP)
def test_a_save_at_any_line_is_sound_and_disturbs_nothing(name, row):
    model, saved, seen = pinned.taught(name, row), [], set()

    def save(line):
        if line not in seen:
            seen.add(line)
            saved.append(pickle.dumps(model))

    traced(lambda: pinned.step(name, model, row), save)
    assert state_of(model) == state_of(pinned.taught(name, row + 1))
    expected = pinned.taught(name, row + 2).learner.matrix
    for twin in map(pickle.loads, set(saved)):
        assert_search_is_exact(twin)
        for i in range(twin.status().samples_seen, row + 2):
            pinned.step(name, twin, i)
        np.testing.assert_allclose(twin.learner.matrix, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", ["pairs", "itml-distances"])
def test_a_fault_in_feedback_leaves_a_model_that_saves_and_learns(name):
    for twin in faults(pinned.taught(name, 63), lambda twin: pinned.step(name, twin, 700)):
        loaded = copy.deepcopy(twin)
        pinned.step(name, twin, 701), pinned.step(name, loaded, 701)
        assert state_of(twin) == state_of(loaded)


def test_a_fault_in_a_mini_batch_leaves_some_whole_rows():
    (X, y), model = stream(200, 3), sm.KNNClassifier()
    model.learn_many(X[:60], y[:60])
    expected = copy.deepcopy(model)
    expected.learn_many(X[60:], y[60:])
    for twin in faults(model, lambda twin: twin.learn_many(X[60:130], y[60:130])):
        seen = twin.status().samples_seen
        twin.learn_many(X[seen:], y[seen:])
        np.testing.assert_allclose(twin.learner.matrix, expected.learner.matrix, rtol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda index: index.add_many([3, 40, 41], [{"x": 1, "new": 2}] * 3, [None, "a", "b"]),
        lambda index: index.remove(3),
        lambda index: index.remove(31),
        lambda index: index.search({"x": 0}),
    ],
    ids=["add", "remove", "remove the last", "search"],
)
def test_a_fault_in_an_index_leaves_the_items_as_before_or_after(call):
    def items(index):
        hits = index.search({"x": -1}, 99)
        assert len(hits) == len(index) and all(hit.id in index for hit in hits)
        assert all(index.search(hit.id, 1)[0].distance == 0 for hit in hits[:4])
        return sorted((hit.id, hit.payload, index._row(hit.id)) for hit in hits)

    index = sm.Index()
    index.add_many(range(32), [{"x": i} for i in range(32)], list("ab" * 16))
    after = copy.deepcopy(index)
    call(after)
    allowed, saved, watched = [items(index), items(after)], set(), copy.deepcopy(index)
    traced(lambda: call(watched), lambda _: saved.add(pickle.dumps(watched)))
    assert items(watched) == allowed[1]
    for twin in *faults(index, call), *map(pickle.loads, saved):
        assert items(twin) in allowed


def test_a_fault_while_changing_an_option_leaves_one_value():
    for twin in faults(pinned.taught("itml", 5), lambda twin: twin.mutate({"learning_rate": 2.0})):
        assert twin._engine._parts.options.learning_rate == twin.learning_rate


def test_a_detector_that_raises_does_not_stop_the_learning():
    class Broken(base.DriftDetector):
        def update(self, x):
            raise ZeroDivisionError

    (X, y), raised = concepts(1000, 200), 0
    model = sm.KNNClassifier(sm.OnlineITML(drift_detector=Broken()), window_size=2000)
    for x, label in zip(X, y, strict=True):
        try:
            model.learn_one(x, label)
        except ZeroDivisionError:
            raised += 1
    assert raised and model.status().samples_seen == 1200 and not model.status().changes
    expected = np.sort(mahalanobis(X, X[0] + 1, model.learner.matrix))[:5]
    assert [n.distance for n in model.neighbors_one(X[0] + 1)[:5]] == pytest.approx(expected)


@pytest.mark.parametrize(
    "call",
    [
        lambda model, X, y: model.learn_many(X, y),
        lambda model, X, y: model.learn_one(X[0], y[0]),
        lambda model, X, y: model.predict_proba_many(X),
    ],
    ids=["learn_many", "learn_one", "predict_proba_many"],
)
def test_a_timeout_reaches_the_caller_from_any_line_of_ours_or_numpys(call):
    (X, y), model = stream(70, 3), sm.KNNClassifier()
    model.learn_many(X[:60], y[:60])
    folders = PACKAGE, str(Path(np.__file__).parent)
    struck = faults(model, lambda twin: call(twin, X[60:], y[60:]), TimeoutError, folders)
    assert min(twin.status().samples_seen for twin in struck) == 60


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="no interval timers")
def test_real_signals_save_and_time_out(tmp_path):
    (X, y), model = stream(3000), sm.KNNClassifier(window_size=100)
    model.learn_many(X[:100], y[:100]), sm.save(model, tmp_path / "warm")
    signals, timeouts = [], 0

    def handler(number, _):
        signals.append(number)
        sm.save(model, tmp_path / "model")
        raise TimeoutError

    inherited = signal.signal(signal.SIGPROF, handler)
    try:
        for sent in range(30):
            try:
                signal.setitimer(signal.ITIMER_PROF, 0.002)
                while len(signals) == sent:
                    model.learn_many(X, y)
            except TimeoutError:
                timeouts += 1
            for twin in model, sm.load(tmp_path / "model"):
                newest = min(twin.neighbors_one(X[0], 100), key=lambda sample: sample.age)
                assert twin.neighbors_one(newest.x)[0].distance == 0
    finally:
        signal.signal(signal.SIGPROF, inherited)
    assert timeouts >= 25  # Python drops one that strikes in a callback of the garbage collector


def test_an_interrupted_matcher_and_detector_keep_what_goes_with_their_rows(monkeypatch):
    (X, y), struck, upkeep = stream(4000), set(), maintenance.upkeep

    def once_for_each_model(parts, *arguments):
        if parts.encoder.rows_seen > 3000 and parts.options not in struck:
            struck.add(parts.options)
            raise KeyboardInterrupt
        upkeep(parts, *arguments)

    monkeypatch.setattr(maintenance, "upkeep", once_for_each_model)
    matcher, detector, same = sm.PairClassifier(), sm.KNNAnomalyDetector(), np.equal(y, 0)
    others = np.where(same[:, None], 1.1 * X, X[::-1])
    for call in lambda: matcher.learn_pairs(X, others, same), lambda: detector.learn_many(X):
        with pytest.raises(KeyboardInterrupt):
            call()
    assert matcher.predict_proba_pairs(X, others)[:, 1].mean() == pytest.approx(0.25, abs=0.1)
    assert detector.score_one(1e3 * X[0]) > 0.9
