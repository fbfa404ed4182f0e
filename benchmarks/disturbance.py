"""What DRIFT's disturbance does for a kNN that learns from clean rows and gets noisy queries."""

import warnings

import datasets
import harness
import numpy as np

import streamml as sm

FIXED = 1e9  # a KL weight at which no Gaussian narrows
LEARNERS = {
    "No learning": lambda _: sm.OnlineITML(learning_rate=1e-12, diagonal_rate=0),
    "OnlineITML": lambda _: sm.OnlineITML(),
    "OnlineDRIFT, no disturbance": lambda _: sm.OnlineDRIFT(disturbance=0),
    "OnlineDRIFT, fixed Gaussians": lambda _: sm.OnlineDRIFT(kl_weight=FIXED),
    "OnlineDRIFT, learned Gaussians (default)": lambda _: sm.OnlineDRIFT(),
    "OnlineDRIFT, `noise=`, fixed": lambda noise: sm.OnlineDRIFT(noise=noise, kl_weight=FIXED),
    "OnlineDRIFT, `noise=`, learned": lambda noise: sm.OnlineDRIFT(noise=noise),
}


def accuracies(folder, name, seed):
    warnings.simplefilter("ignore")
    rng, found = np.random.default_rng(seed), []
    X, y, half = datasets.halves(*datasets.load(folder, f"streams/{name}"), rng)
    noise = 0.3 * X[:half].std(axis=0)
    queries = X[half:], X[half:] + noise * rng.normal(size=X[half:].shape)
    for make in LEARNERS.values():
        model = sm.KNNClassifier(make(noise))
        model.learn_many(X[:half], y[:half])
        found.append([100 * np.mean(model.predict_many(Q) == y[half:]) for Q in queries])
    return found


if __name__ == "__main__":
    options = harness.arguments(__doc__, bundled=True, seeds=3, jobs=2)
    names = datasets.present(options.data, "streams", datasets.STREAMS)
    names = [name for name in names if name != "gas"]
    tasks = [(options.data, name, 100 + seed) for name in names for seed in range(options.seeds)]
    means = np.mean(harness.spread(accuracies, tasks, options.jobs), axis=0)
    rows = [[name, *scores] for name, scores in zip(LEARNERS, means, strict=True)]
    harness.table(["Learner", "Clean queries", "Noisy queries"], rows)
