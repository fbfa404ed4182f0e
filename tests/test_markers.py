"""After random calls on rows with marked values, no byte of an erased row is in a saved model."""

import datetime as dt
import pickle
import random
import zipfile
from typing import NamedTuple

import numpy as np
import pytest

import streamml as sm
from streamml._encoder import digest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CALLS = 150
EARLY = 12  # rows
EPOCH = dt.datetime(1970, 1, 1)


class Marked(NamedTuple):
    """A row and its target, and the bytes by which any of their values would show."""

    x: dict
    y: object
    traces: dict


class Rows:
    """Ordinary and marked rows. Two of the features change their kinds on the way."""

    def __init__(self, seed, targets="classes", has_words=False):
        self.random = random.Random(seed)
        self.targets = targets
        self.has_words = has_words
        self.count = 0

    def target(self):
        return self.random.choice("abc") if self.targets == "classes" else self.random.gauss(9, 1)

    def is_readable(self, row):
        """Tell whether a row may still be given. An early one is refused once kinds are sure."""
        return self.count < EARLY or row.x["to numbers"] != "low"

    def ordinary(self):
        r = self.random
        self.count += 1
        is_early = self.count < EARLY
        x = {
            "number": r.gauss(0, 1),
            "amount": f"${r.uniform(1, 99):.2f}",
            "whole": r.randrange(50),
            "colour": r.choice(["red", "green"]),
            "user": f"user{self.count}",
            "flag": r.random() < 0.5,
            "when": dt.datetime(2024, 1, 1) + dt.timedelta(hours=r.randrange(9999)),
            "vector": [r.random(), r.random()],
            "to numbers": "low" if is_early else r.uniform(1, 2),
            "to categories": r.randrange(3) if is_early else r.choice("uvwxyz"),
        }
        if self.has_words:
            x |= {f"word{r.randrange(5000)}": 1 for _ in range(12)}
        return x

    def marked(self):
        r = self.random
        x = self.ordinary()
        numbers = {name: r.uniform(1, 2) for name in ("number", "own", "vector", "y")}
        numbers["amount"] = round(r.uniform(1, 99), 9)
        numbers["when"] = r.randrange(1_700_000_000, 1_800_000_000) + 0.25
        texts = {name: f"mark{r.getrandbits(60):x}z" for name in ("colour", "user", "whole", "y")}
        word = f"mark{r.getrandbits(60):x}z"

        x |= {name: texts[name] for name in ("colour", "user")}
        x["number"] = numbers["number"]
        x["amount"] = f"${numbers['amount']}"
        x["when"] = EPOCH + dt.timedelta(seconds=numbers["when"])
        x["vector"] = [numbers["vector"], 0.5]
        x[f"rare{r.randrange(3)}"] = numbers["own"]
        if self.count > 30 and r.random() < 0.3:
            x["whole"] = texts["whole"]  # a stray among numbers
        if self.has_words:
            x[word] = 1

        traces = {("word", word): word.encode()}
        traces |= {(name, text): text.encode() for name, text in texts.items()}
        for name, number in numbers.items():
            traces[name, "as bytes"] = np.float64(number).tobytes()
            traces[name, "as text"] = repr(number).encode()
        traces["digest", "as bytes"] = np.int64(digest.of_row(x)).tobytes()
        y = texts["y"] if self.targets == "classes" else numbers["y"]
        return Marked(x, y, traces)


def saved_bytes(model, folder):
    path = folder / "model.sml"
    sm.save(model, path)
    with zipfile.ZipFile(path) as file:
        return pickle.dumps(model) + b"".join(map(file.read, file.namelist()))


def traces_of(rows, model, folder):
    saved = saved_bytes(model, folder)
    return [what for row in rows for what, trace in row.traces.items() if trace in saved]


def give_feedback(model, r, members):
    a, b, c = members
    kind = r.randrange(4)
    if kind == 0:
        model.learn_pair(a, b, r.random() < 0.5)
    elif kind == 1:
        model.learn_triplet(a, b, c)
    elif kind == 2:
        model.learn_pairs([b, a], [c, c], [True, False])
    else:
        model.learn_pair(b, a, distance=1.0)


def teach(model, r, rows, targets):
    if isinstance(model, sm.LearnedSearch):
        for sample in zip(rows, targets, strict=True):
            model.append(sample)
    elif r.random() < 0.5:
        model.learn_many(rows, targets)
    else:
        for x, y in zip(rows, targets, strict=True):
            model.learn_one(x, y)


def ask(model, x):
    for name in "predict_one", "score_one", "transform_one":
        if hasattr(model, name):
            getattr(model, name)(x)


WINDOW_MODELS = {
    "itml": (lambda: sm.OnlineITML(hindsight=True), "classes"),
    "drift": (sm.OnlineDRIFT, "classes"),
    "classifier": (sm.KNNClassifier, "classes"),
    "landmarks": (lambda: sm.KNNClassifier(sm.OnlineITML(landmarks=100)), "classes"),
    "regressor": (sm.KNNRegressor, "numbers"),
    "median": (lambda: sm.KNNRegressor(aggregation_method="median"), "numbers"),
    "detector": (sm.KNNAnomalyDetector, "classes"),
    "search": (sm.LearnedSearch, "classes"),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", WINDOW_MODELS)
def test_a_forgotten_row_leaves_no_marker(name, seed, tmp_path):
    make, targets = WINDOW_MODELS[name]
    model = make()
    source = Rows(seed, targets, has_words=seed == 2 and name != "landmarks")
    r = source.random
    live = [source.marked()]
    teach(model, r, [live[0].x], [live[0].y])  # the first row starts every mean
    samples = [1]  # of each live row
    erased = []
    for _ in range(CALLS):
        call = r.randrange(8)
        chosen = r.randrange(len(live))
        if call < 2 or (3 <= call <= 5 and not source.is_readable(live[chosen])):
            rows = [source.ordinary() for _ in range(r.randrange(1, 9))]
            teach(model, r, rows, [source.target() for _ in rows])
        elif call == 2:
            live.append(source.marked())
            samples.append(0)
        elif call == 3:
            teach(model, r, [live[chosen].x, source.ordinary()], [live[chosen].y, source.target()])
            samples[chosen] += 1
        elif call == 4:
            members = [live[chosen].x, source.ordinary(), source.ordinary()]
            give_feedback(model, r, r.sample(members, 3))
        elif call == 5:
            ask(model, live[chosen].x)
        elif call == 6:
            model = pickle.loads(pickle.dumps(model))
        elif len(live) > 1:
            erased.append(live.pop(chosen))
            assert model.forget_one(erased[-1].x) == samples.pop(chosen)
            assert traces_of(erased, model, tmp_path) == []

    live.append(source.marked())
    teach(model, r, [live[-1].x], [live[-1].y])
    assert traces_of(live, model, tmp_path)  # so the search can find them
    for row in live:
        model.forget_one(row.x)
    assert traces_of(erased + live, model, tmp_path) == []


@pytest.mark.parametrize("seed", range(2))
def test_a_removed_or_replaced_item_leaves_no_marker(learner_class, seed, tmp_path):
    index = sm.Index(learner_class())
    source = Rows(seed, has_words=seed == 2)
    r = source.random
    live = {"first": source.marked()}
    index.add("first", live["first"].x, payload=live["first"].y)
    index.add_many(range(3), [source.ordinary() for _ in range(3)])
    erased = []
    for step in range(3, CALLS):
        call = r.randrange(9)
        chosen = r.choice(list(live))
        if call == 0:
            index.add(step, source.ordinary())
        elif call < 3:
            live[step] = source.marked()
            index.add(step, live[step].x, payload=live[step].y)
        elif call == 3:
            give_feedback(index, r, r.sample([chosen, 0, source.ordinary()], 3))
        elif call == 4:
            page = [hit.id for hit in index.search(chosen, 4)]
            index.learn_clicks(r.choice([index.get(chosen), 1]), page, page[1:2])
        elif call == 5:
            index = pickle.loads(pickle.dumps(index))
        elif call == 6:
            erased.append(source.marked())  # of two rows with one id, the last stands
            index.add_many([step, step], [erased[-1].x, source.ordinary()])
        elif len(live) > 1:
            erased.append(live.pop(chosen))
            if call == 7:
                index.remove(chosen)
            else:
                index.add(chosen, source.ordinary())
        if call > 5:
            assert traces_of(erased, index, tmp_path) == []

    assert traces_of(live.values(), index, tmp_path)
    for item_id in live:
        index.remove(item_id)
    assert traces_of([*erased, *live.values()], index, tmp_path) == []


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model_class", [sm.PairClassifier, sm.TripletClassifier])
def test_a_forgotten_member_leaves_no_marker(model_class, seed, tmp_path):
    model = model_class()
    roles = ["a", "b"] if model_class is sm.PairClassifier else ["anchor", "a", "b"]
    source = Rows(seed)
    r = source.random
    live = [source.marked()]
    erased = []
    for step in range(CALLS):
        call = r.randrange(6) if step else 0
        chosen = r.choice(live)
        members = [source.ordinary() for _ in roles]
        if source.is_readable(chosen):
            members[r.randrange(len(roles))] = chosen.x
        x = dict(zip(roles, members, strict=True))
        if call < 2:
            model.learn_one(x, r.random() < 0.5)
        elif call == 2:
            model.predict_proba_one(x)
        elif call == 3:
            live.append(source.marked())
        elif call == 4:
            model = pickle.loads(pickle.dumps(model))
        elif len(live) > 1:
            live.remove(chosen)
            erased.append(chosen)
            model.forget_one(chosen.x)
            assert traces_of(erased, model, tmp_path) == []

    live.append(source.marked())
    model.learn_one({role: source.ordinary() for role in roles} | {"a": live[-1].x}, True)
    assert traces_of(live, model, tmp_path)
    for row in live:
        model.forget_one(row.x)
    assert traces_of(erased + live, model, tmp_path) == []
