"""Threads, interrupts, and awkward installs."""

import concurrent.futures
import os
import pickle
import signal
import sys
import threading

import numpy as np
import pytest
from helpers import dicts, mahalanobis, run_python, state_of, stream

import streamml as sm
from streamml._engine import maintenance


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def together(*jobs):
    with concurrent.futures.ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def test_readers_do_not_disturb_a_writer(learner_class, eager_switching, tmp_path):
    X, y = stream(1500)
    rows = [x | {f"late{i // 100}": 1.0} if i % 100 == 99 else x for i, x in enumerate(dicts(X))]
    shared, alone = (sm.KNNClassifier(learner_class()) for _ in range(2))
    alone.learn_many(rows, y)
    together(
        lambda: [shared.learn_one(x, label) for x, label in zip(rows, y, strict=True)],
        lambda: [shared.predict_proba_one(x) for x in dicts(X + 1)],
        lambda: [(shared.neighbors_one(x), shared.learner.transform_one(x)) for x in rows[:400]],
        lambda: [pickle.loads(pickle.dumps(shared)).predict_one(x) for x in rows[:20]],
        lambda: [sm.save(shared, tmp_path / "model.sml") for _ in range(5)],
    )
    assert state_of(shared) == state_of(alone)


def test_writers_lose_nothing(eager_switching):
    X, index = stream(900)[0], sm.Index()

    def write(start):
        for i in range(start, 900, 3):
            index.add(i, X[i])
            index.learn_triplet(i, X[i - 1], X[i - 2])
            assert index.search(i, 1)[0].distance == 0

    together(*(lambda start=start: write(start) for start in range(3)))
    assert len(index) == index.learner.regret().rounds == 900
    nearest = np.argsort(mahalanobis(X, X[0], index.learner.matrix))[:10]
    assert [hit.id for hit in index.search(X[0])] == nearest.tolist()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_child_forked_in_the_middle_of_an_update_has_a_whole_model(monkeypatch):
    (X, y), model, upkeep = stream(300), sm.KNNClassifier(), maintenance.upkeep
    model.learn_many(X[:200], y[:200]), model.neighbors_one(X[0])
    entered, forked = threading.Event(), threading.Event()

    def paused(*arguments):
        upkeep(*arguments)
        entered.set(), forked.wait()

    monkeypatch.setattr(maintenance, "upkeep", paused)
    thread = threading.Thread(target=model.learn_many, args=(X[200:], y[200:]))
    thread.start(), entered.wait()
    if not (child := os.fork()):
        try:
            signal.alarm(60)
            monkeypatch.undo()
            model.learn_many(X[:100], y[:100])
            os._exit(model.neighbors_one(X[150])[0].distance != 0)
        finally:
            os._exit(2)
    forked.set(), thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_the_core_needs_no_extra_and_a_missing_one_names_its_command():
    script = """
import sys
sys.modules.update(sklearn=None, matplotlib=None, dask=None, pandas=None, polars=None)
import streamml as sm
sm.KNNClassifier().learn_many([{"x": 1}], [0])
for extra in "batch", "plot", "parallel":
    try:
        getattr(sm, extra)
    except ImportError as error:
        print(str(error).split("run: ")[1])
"""
    commands = [f'pip install ".[{extra}]"' for extra in ("batch", "plot", "parallel")]
    assert run_python("-c", script).splitlines() == commands
