"""How well outliers, and rows of an unseen class, stand out, beside River's detectors."""

import datasets
import harness
import numpy as np
import suites
import workloads
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

import streamml as sm

NAMES = ["segments", "letter", "covertype", "vowel", "insects"]
NAMES += ["vehicle", "outdoor", "rialto", "keystroke", "gas"]
MODELS = {
    "With labels": sm.KNNAnomalyDetector,
    "Without labels": sm.KNNAnomalyDetector,
    "HalfSpaceTrees": lambda: preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0),
    "LocalOutlierFactor": lambda: preprocessing.StandardScaler() | anomaly.LocalOutlierFactor(),
}


def auc(name, folder, stream):
    """Return the mean ROC AUC on up to 300 new rows, with each of five classes left out."""
    X, y, half = datasets.halves(
        *datasets.load(folder, f"streams/{stream}"), np.random.default_rng(0)
    )
    rows, found = workloads.as_dicts(X), []
    for hidden in range(min(5, y.max() + 1)):
        model = MODELS[name]()
        for i in np.flatnonzero(y[:half] != hidden):
            model.learn_one(rows[i], *[int(y[i])] * (name == "With labels"))
        is_new = y[half:] == hidden
        asked = np.r_[np.flatnonzero(is_new)[:60], np.flatnonzero(~is_new)[:240]]
        found.append(roc_auc_score(is_new[asked], [model.score_one(rows[half + i]) for i in asked]))
    return np.mean(found)


def contaminated(name, rows, is_outlier):
    """Return the ROC AUC from row 300 on, where each row is scored and then learned."""
    model = MODELS[name]()
    scores = [(model.score_one(x), model.learn_one(x))[0] for x in rows]
    return roc_auc_score(is_outlier[300:], scores[300:])


def report(title, names, models, found):
    found = np.reshape(found, (len(names), -1))
    rows = [[name, *row] for name, row in zip(names, found, strict=True)]
    harness.table([title, *models], [*rows, ["**Mean**", *found.mean(axis=0)]], digits=3)


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, models=list(MODELS), jobs=2)
    sets, models = suites.group(options.data, "outliers"), ["Without labels", "HalfSpaceTrees"]
    tasks = [(name, *each) for each in sets.values() for name in models]
    report("Contaminated", sets, models, harness.spread(contaminated, tasks, options.jobs))
    tasks = [(name, options.data, stream) for stream in NAMES for name in options.models]
    report("Unseen class", NAMES, options.models, harness.spread(auc, tasks, options.jobs))
