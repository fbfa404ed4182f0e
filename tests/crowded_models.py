"""Models whose categories format 3 read in other ways. Run with that release, it saves them."""

import enum
import gzip
import json
import pickle
import warnings
from pathlib import Path

import streamml as sm

FOLDER = Path(__file__).parent / "crowded_v3"
Level = enum.IntEnum("Level", "LOW HIGH")


def row(i):
    """It has too many shops for a column each, an id, numbers with a unit, and an enum."""
    shop = i // 2 % 90
    return {"shop": f"s{shop}", "id": f"u{i}", "load": f"{i % 5} kg", "level": Level(1 + i % 2)}


def distances(model):
    between = model.distance if isinstance(model, sm.Index) else model.learner.distance
    return [between(row(i), row(i + 7)) for i in range(0, 200, 10)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = [row(i) for i in range(180)]
    classifier = sm.KNNClassifier(sm.OnlineITML(rank="diagonal"), window_size=10**12)
    classifier.learn_many(rows, [i // 2 % 2 for i in range(180)])
    index = sm.Index(sm.OnlineITML(rank="diagonal"))
    index.add_many(range(180), rows)
    models = {"classifier": classifier, "index": index}
    for name, model in models.items():
        (FOLDER / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(model), mtime=0))
    answers = {name: distances(model) for name, model in models.items()}
    (FOLDER / "distances.json").write_text(json.dumps(answers) + "\n")
