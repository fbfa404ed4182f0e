"""One small model of each kind. Run this file to save them under the current format version.

A version's files are written once, when the version is introduced, and never again.
"""

import json

import numpy as np
from helpers import ROOT
from river import drift

import streamml as sm
from streamml._persistence.upgrade import VERSION

FOLDER = ROOT / "tests" / "checkpoints"
MAKERS = {
    "itml": lambda: sm.OnlineITML(window_size=20, prior="inverse_covariance"),
    "drift": lambda: sm.OnlineDRIFT(window_size=20, buffer_size=16, refresh_every=10, seed=3),
    "classifier": lambda: sm.KNNClassifier(sm.OnlineITML(rank=2), window_size=20),
    "regressor": lambda: sm.KNNRegressor(
        sm.OnlineITML(rank="diagonal", drift_detector=drift.PageHinkley()), window_size=20
    ),
    "pairs": lambda: sm.PairClassifier(sm.OnlineITML(hindsight=True)),
    "index": lambda: sm.Index(sm.OnlineITML(prior=np.diag([1.0, 4.0]))),
    "engine": lambda: sm.LearnedSearch(window_size=20),
}


def row(i):
    late = {"late": i * 11 % 7} if i > 150 else {}
    return {"size": i * 37 % 101 / 10, 7: i * 59 % 89, "colour": "rgb"[i % 3], **late}


def teach(model, start, stop):
    for i in range(start, stop):
        x, y = row(i), int(row(i)["size"] > 5)
        if hasattr(model, "add"):
            model.add(i % 25, x, payload={"i": i})
        elif hasattr(model, "append"):
            model.append((x, y))
        elif hasattr(model, "learn_one") and not isinstance(model, sm.PairClassifier):
            model.learn_one(x, y)
        model.learn_pair(x, row(i + 1), similar=y == int(row(i + 1)["size"] > 5))
    return model


def answers(model):
    """What a user sees of a model, as a flat list of numbers."""
    learner, x = getattr(model, "learner", model), row(3) | {"size": 4.321}
    found = [*learner.matrix.ravel(), *learner.transform_one(x).values()]
    if isinstance(learner, sm.OnlineITML):
        report = learner.regret()
        found += [report.rounds, report.loss, report.certificate]
    else:
        found += [instance.dual_sum for instance in learner.instances()]
    if hasattr(model, "neighbors_one"):
        found += [model.predict_one(x), *np.ravel([n[1:] for n in model.neighbors_one(x)])]
    elif isinstance(model, sm.PairClassifier):
        found += [model.predict_proba_pair(x, row(4))[True]]
    elif isinstance(model, sm.Index):
        found += [v for hit in model.search(x) for v in (hit.id, hit.distance, hit.payload["i"])]
    elif isinstance(model, sm.LearnedSearch):
        found += model.search((x, None), 3)[1]
    return [float(value) for value in found]


if __name__ == "__main__":
    folder = FOLDER / f"v{VERSION}"
    folder.mkdir()
    models = {name: teach(make(), 0, 70) for name, make in MAKERS.items()}
    for name, model in models.items():
        sm.save(model, folder / f"{name}.sml")
    expected = {name: answers(model) for name, model in models.items()}
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")
