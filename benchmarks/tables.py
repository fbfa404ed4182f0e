"""Real tables as streams, beside boosted trees that are fitted again, and River's forests."""

import time
import warnings

import harness
import numpy as np
import pandas as pd
import suites
from river import forest

import streamml as sm

SKIP = 500  # rows that are learned before any is scored
STREAMING = {
    "streamml": sm.KNNClassifier,
    "ARF": lambda: forest.ARFClassifier(seed=0),
    "AMF": lambda: forest.AMFClassifier(seed=0),
}


def encoded(rows):
    """Return one-hot columns, with each gap at the median of the first rows."""
    frame = pd.get_dummies(pd.DataFrame(rows).infer_objects(), dtype=float).astype(float)
    return frame.fillna(frame[:SKIP].median()).fillna(0)


def streamed(name, rows, y):
    model, found = STREAMING[name](), []
    for x, label in zip(
        rows if name == "streamml" else encoded(rows).to_dict("records"), y, strict=True
    ):
        found.append(model.predict_proba_one(x))
        model.learn_one(x, label)
    return found[SKIP:]


def boosted(rows, y):
    """Fit LightGBM again whenever the rows have grown by a quarter."""
    from lightgbm import LGBMClassifier

    X, start, found = encoded(rows).to_numpy(), SKIP, []
    while start < len(y):
        model = LGBMClassifier(num_leaves=20, learning_rate=0.06, n_jobs=1, verbose=-1)
        block = model.fit(X[:start], y[:start]).predict_proba(X[start : start + start // 4])
        found += [dict(zip(model.classes_, each, strict=True)) for each in block]
        start += start // 4
    return found


def scores(name, rows, y):
    """Return the accuracy, the log loss with probabilities held above 0.001, and µs a row."""
    warnings.simplefilter("ignore")
    streamed("streamml", rows[:50], y[:50])  # loads the code
    began = time.process_time()
    found = boosted(rows, y) if name == "LightGBM" else streamed(name, rows, y)
    took, pairs = time.process_time() - began, list(zip(found, y[SKIP:], strict=True))
    hits = [max(each, key=each.get) == label for each, label in pairs]
    losses = [-np.log(max(each.get(label, 0), 1e-3)) for each, label in pairs]
    return 100 * np.mean(hits), np.mean(losses), 1e6 * took / len(y)


if __name__ == "__main__":
    options = harness.arguments(
        __doc__, data=True, models=["streamml", "LightGBM", "ARF", "AMF"], jobs=2
    )
    sets = suites.group(options.data, "tables")
    tasks = [(name, *each) for each in sets.values() for name in options.models]
    found = np.reshape(harness.spread(scores, tasks, options.jobs), (len(sets), -1, 3))
    accuracy, loss, each = found.mean(axis=0).T
    rows = [[name, *row] for name, row in zip(sets, found[:, :, 0], strict=True)]
    rows += [[f"**Mean of {len(sets)}**", *accuracy], ["Log loss", *(f"{v:.3f}" for v in loss)]]
    harness.table(["Table", *options.models], [*rows, ["µs a row", *(f"{v:,.0f}" for v in each)]])
