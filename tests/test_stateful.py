"""Any order of calls, against a list searched by brute force and a twin that only learns."""

import copy
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import dicts, state_of
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from river import drift

import streamml as sm

numbers = st.floats(-100, 100, width=16) | st.none()
features = {"f0": numbers, "f1": numbers, 5: numbers, "colour": st.sampled_from("rgb")}
rows = st.fixed_dictionaries({}, optional=features)
labels = st.sampled_from([0, 1, "c"])
WINDOW = 40
pytestmark = pytest.mark.filterwarnings("ignore:a query has")


class Calls(RuleBasedStateMachine):
    @initialize(
        kind=st.sampled_from([sm.OnlineITML, sm.OnlineDRIFT]),
        rank=st.sampled_from([None, 2, "diagonal"]),
    )
    def start(self, kind, rank):
        learner = kind(rank=rank, drift_detector=drift.NoDrift())
        self.model = sm.KNNClassifier(
            learner, n_neighbors=3, window_size=WINDOW, adaptive_memory=False
        )
        self.twin, self.samples = self.model.clone(), []

    @rule(x=rows, y=labels)
    def learn_one(self, x, y):
        self.model.learn_one(x, y), self.twin.learn_one(x, y)
        self.samples.append((x, y))

    @rule(seed=st.integers(0, 99), n=st.integers(0, 90))
    def learn_many(self, seed, n):
        X = np.random.default_rng(seed).normal(size=(n, 2))
        samples = [(x, int(x["f0"] > 0)) for x in dicts(X)]
        self.model.learn_many([x for x, _ in samples], [y for _, y in samples])
        for x, y in samples:
            self.twin.learn_one(x, y)
        self.samples += samples

    @rule(a=rows, b=rows, c=rows, similar=st.booleans())
    def feedback(self, a, b, c, similar):
        a, b, c = ({"f0": None} | x for x in (a, b, c))  # or they might have no feature in common
        for model in self.model, self.twin:
            model.learn_pair(a, b, similar), model.learn_triplet(a, b, c)

    @rule(query=rows, shown=st.lists(rows, min_size=2, max_size=9))
    def page(self, query, shown):
        query, *shown = ({"f0": None} | x for x in (query, *shown))
        for model in self.model, self.twin:
            model.learner.learn_clicks(query, shown, shown[:1])

    @rule(x=rows)
    def predict(self, x):
        distance, neighbors = self.model.learner.distance, self.model.neighbors_one(x)
        window = self.samples[-WINDOW:]
        expected = sorted(distance(x, stored) for stored, _ in window)[:3]
        assert [n.distance for n in neighbors] == pytest.approx(expected, rel=1e-6, abs=1e-6)
        assert [n.y for n in neighbors] == [window[-n.age][1] for n in neighbors]
        assert self.model.predict_one(x) in ([n.y for n in neighbors] or [None])

    @rule(x=rows, bad=st.sampled_from([np.inf, [[1]], "1,5", 1e300]))
    def refuse(self, x, bad):
        spoiled = x | {"new": 1.0, "f0": bad}
        for call in (
            lambda: self.model.learn_one(spoiled, "new"),
            lambda: self.model.learn_many([x, spoiled], ["new", 0]),
            lambda: self.model.learn_triplet(x, x, spoiled),
            lambda: self.model.learn_one(x, 0, w=-1),
        ):
            with pytest.raises((ValueError, TypeError)):
                call()

    @rule(how=st.sampled_from(["clone", "pickle", "deepcopy", "file"]))
    def replace_with_a_copy(self, how):
        if how == "file":
            with tempfile.TemporaryDirectory() as folder:
                sm.save(self.model, Path(folder) / "model.sml")
                self.model = sm.load(Path(folder) / "model.sml")
        elif how == "pickle":
            self.model = pickle.loads(pickle.dumps(self.model))
        elif how == "clone":
            self.model = self.model.clone(include_attributes=True)
        else:
            self.model = copy.deepcopy(self.model)

    @invariant()
    def the_metrics_agree(self):
        matrix = self.model.learner.matrix
        assert np.isfinite(matrix).all() and np.array_equal(matrix, self.twin.learner.matrix)

    def teardown(self):
        if hasattr(self, "model"):
            assert state_of(self.model) == state_of(self.twin)


TestCalls = Calls.TestCase
TestCalls.settings = settings(max_examples=60, stateful_step_count=30)
