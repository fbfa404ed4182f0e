"""Prequential accuracy of both learners and of every peer."""

import json
from pathlib import Path

import datasets
import harness
import numpy as np
import peers
import workloads

import streamml as sm

OURS = {
    "OnlineITML": lambda d, y: sm.KNNClassifier(),
    "OnlineDRIFT": lambda d, y: sm.KNNClassifier(sm.OnlineDRIFT()),
}
FROZEN = {"learning_rate": 1e-12, "diagonal_rate": 0}
ABLATED = {
    "Frozen metric": lambda d, y: sm.KNNClassifier(sm.OnlineITML(**FROZEN)),
    "Fixed vote": lambda d, y: sm.KNNClassifier(adaptive_vote=False),
    "Sliding window": lambda d, y: sm.KNNClassifier(adaptive_memory=False),
}
MODELS = OURS | ABLATED | peers.CLASSIFIERS
IN_TIME = ["electricity", "weather", "outdoor", "rialto", "insects", "keystroke"]
LATE = 100  # rows


def on_stream(name, folder, stream, delay):
    """Return the accuracy, and the log loss with probabilities held above 0.001."""
    X, y = datasets.load(folder, f"streams/{stream}")
    model, rows, hits, losses = MODELS[name](X.shape[1], y), workloads.as_dicts(X), 0, 0.0
    for i, x in enumerate(rows):
        probabilities = model.predict_proba_one(x)
        hits += max(probabilities, key=probabilities.get, default=None) == y[i]
        losses -= np.log(max(probabilities.get(y[i], 0), 1e-3))
        if i >= delay:
            model.learn_one(rows[i - delay], y[i - delay])
    return 100 * hits / len(y), losses / len(y)


def remembered(results, name, folder, stream, delay):
    """Do `on_stream`. A peer's result is kept in the folder `results`, since peers are slow."""
    if name not in peers.CLASSIFIERS or not results:
        return on_stream(name, folder, stream, delay)
    path = Path(results) / f"{name}, {stream}, {delay}.json"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(on_stream(name, folder, stream, delay)))
    return json.loads(path.read_text())


if __name__ == "__main__":
    options = harness.arguments(__doc__, bundled=True, models=list(MODELS), jobs=2, results="")
    models = [name for name in options.models if options.data or name not in peers.NEED_JAVA]
    names = datasets.present(options.data, "streams", datasets.STREAMS)
    timed = [name for name in names if name in IN_TIME]
    cases = [(name, 0) for name in names] + [(name, LATE) for name in timed]
    tasks = [(options.results, model, options.data, *case) for case in cases for model in models]
    found = np.reshape(harness.spread(remembered, tasks, options.jobs), (len(cases), -1, 2))
    prompt = found[: len(names), :, 0]
    loss = found[: len(names), :, 1].mean(axis=0)
    rows = dict(zip(names, prompt, strict=True))
    rows[f"**Mean of {len(names)}**"] = prompt.mean(axis=0)
    rows["Log loss"] = [f"{value:.2f}" for value in loss]
    if timed:
        rows[f"The {len(timed)} in time order"] = prompt[np.isin(names, timed)].mean(axis=0)
        rows[f"The same, labels {LATE} rows late"] = found[len(names) :, :, 0].mean(axis=0)
    harness.table(["Stream", *models], [[name, *row] for name, row in rows.items()])
