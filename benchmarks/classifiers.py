"""The classifiers of pairs and triplets, beside what River offers without them, and their cost."""

import copy
import warnings

import datasets
import harness
import numpy as np
import workloads
from river import compose, forest, linear_model, metrics, optim, preprocessing

import streamml as sm

LABELLED = ["segments", "letter", "vehicle", "vowel", "keystroke"]
# The logistic regression is shown at the best of these, by the very loss that it is scored by.
STEP_SIZES = [0.003, 0.01, 0.03]


def differences(x):
    """Return a pair's absolute differences, or by how much a triplet's `a` is nearer in each."""
    a, b = x["a"], x["b"]
    if "anchor" not in x:
        return {name: abs(a[name] - b[name]) for name in a}
    return {name: abs(v - b[name]) - abs(v - a[name]) for name, v in x["anchor"].items()}


def logistic(step_size):
    regression = linear_model.LogisticRegression(optim.SGD(step_size))
    return compose.FuncTransformer(differences) | preprocessing.StandardScaler() | regression


def contenders(classifier):
    """Return the variants of each model, by its name."""
    return {
        f"`{classifier.__name__}`": [classifier()],
        "The same with `OnlineDRIFT`": [classifier(sm.OnlineDRIFT())],
        "Logistic regression": [logistic(step_size) for step_size in STEP_SIZES],
        "Adaptive random forest": [
            compose.FuncTransformer(differences) | forest.ARFClassifier(seed=0)
        ],
    }


def judged_triplets(folder, name, count):
    """Return people's answers in a random order, with the chosen item on a random side."""
    data, rng = np.load(datasets.file(folder, f"feedback/{name}.npz")), np.random.default_rng(100)
    rows = workloads.as_dicts(data["X"].astype(float))
    samples = []
    for anchor, chosen, other in rng.permutation(data["train"])[:count].tolist():
        a_is_chosen = bool(rng.random() < 0.5)
        a, b = (chosen, other) if a_is_chosen else (other, chosen)
        samples.append(({"anchor": rows[anchor], "a": rows[a], "b": rows[b]}, a_is_chosen))
    return samples


def from_labels(make_stream, folder, name, count):
    X, labels = datasets.load(folder, f"streams/{name}", count)
    return list(make_stream(zip(workloads.as_dicts(X), labels, strict=True), seed=100))


def triplet_streams(folder, count):
    """Return people's triplets by name or, without a folder, those made of River's sets."""
    if folder is None:
        return {n: from_labels(sm.iter_triplets, folder, n, count) for n in datasets.BUNDLED}
    names = [name for name in datasets.JUDGED if (folder / f"feedback/{name}.npz").exists()]
    return {name: judged_triplets(folder, name, count) for name in names}


def validate(model, samples):
    """Return the log loss and the accuracy in %, each sample being predicted and then learned."""
    loss, accuracy = metrics.LogLoss(), metrics.Accuracy()
    for x, y in samples:
        # A forest may say nothing yet, or be certain. One such miss should not decide its loss.
        chance = min(max(model.predict_proba_one(x).get(True, 0.5), 0.001), 0.999)
        loss.update(y, chance)
        accuracy.update(y, chance > 0.5)
        model.learn_one(x, y)
    return loss.get(), 100 * accuracy.get()


def compare(classifier, streams):
    rows = []
    for name, variants in contenders(classifier).items():
        best = [
            min(validate(copy.deepcopy(model), samples) for model in variants)
            for samples in streams.values()
        ]
        rows.append([name, *(f"{accuracy:.1f}; {loss:.3f}" for loss, accuracy in best)])
    harness.table(["Accuracy in %; log loss", *streams], rows)


def timing(repeats):
    """Time a classifier against a learner, on the same triplets of dicts of 20 numbers."""
    X, y = workloads.switching(5000, switch=5000)
    samples = list(sm.iter_triplets(zip(workloads.as_dicts(X), y, strict=True), seed=0))
    ordered = [(x["anchor"], x["a" if y else "b"], x["b" if y else "a"]) for x, y in samples]
    rows = []
    for make in sm.OnlineITML, sm.OnlineDRIFT:
        model, learner = sm.TripletClassifier(make()), make()

        def classify(model=model):
            for x, y in samples:
                model.predict_proba_one(x)
                model.learn_one(x, y)

        def learn(learner=learner):
            for anchor, positive, negative in ordered:
                learner.learn_triplet(anchor, positive, negative)

        ratio = harness.ratio(classify, learn, repeats)
        best = [min(harness.seconds(call) for _ in range(repeats)) for call in (classify, learn)]
        rows.append([f"`{make.__name__}`", *(1e6 * each / len(samples) for each in best), ratio])
    header = ["Learner", "`predict_proba_one` + `learn_one`, µs", "`learn_triplet`, µs", "Ratio"]
    harness.table(header, rows, digits=2)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = ["triplets", "pairs", "time"]
    options = harness.arguments(__doc__, bundled=True, samples=5000, repeats=9, parts=parts)
    folder, count = options.data, options.samples
    if "triplets" in options.parts:
        compare(sm.TripletClassifier, triplet_streams(folder, count))
    if "pairs" in options.parts:
        names = datasets.present(folder, "streams", LABELLED)
        compare(sm.PairClassifier, {n: from_labels(sm.iter_pairs, folder, n, count) for n in names})
    if "time" in options.parts:
        timing(options.repeats)
