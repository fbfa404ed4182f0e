"""Section 4.3 of the DRIFT paper, with an ablation: swapped triplets, and noisy features."""

import warnings

import datasets
import harness
import numpy as np

import streamml as sm
from streamml import batch

SETS = ["australian", "balance-scale", "hayes-roth", "sonar"]
FIXED = 1e9  # a KL weight at which no Gaussian narrows
VARIANTS = {"none": {"disturbance": 0}, "fixed": {"kl_weight": FIXED}, "learned": {}}
WIDE = {"fixed": {"disturbance": 1, "kl_weight": FIXED}, "learned": {"disturbance": 1}}


def errors(parts, seed, swapped, variants):
    """Return the Euclidean error, then that of each variant in batch and then as a stream."""
    X, y, X_test, y_test = parts
    rng = np.random.default_rng(seed)
    triplets = rng.permutation(batch.DRIFT(max_iter=1).fit(X, y).triplets_)
    swap = rng.random(len(triplets)) < swapped
    triplets[swap] = triplets[swap][:, [0, 2, 1]]
    members, offline, online = X[triplets].transpose(1, 0, 2), [], []
    for options in variants.values():
        offline.append(batch.DRIFT(standardize=False, **options).fit_triplets(*members).transform)
        learner = sm.OnlineDRIFT(standardize=False, seed=seed, **options)
        learner.learn_triplets(*members)
        online.append(learner.transform_many)
    maps = [np.asarray, *offline, *online]
    return [harness.knn_error(f(X), y, f(X_test), y_test, 3) for f in maps]


def run(folder, name, seed, swapped, noise, variants):
    warnings.simplefilter("ignore")
    X, labels = datasets.load(folder, f"table1/{name}")
    X = X + noise * np.abs(X).max(axis=0) * np.random.default_rng([seed, 1]).normal(size=X.shape)
    return errors(datasets.split(X, labels, seed), seed, swapped, variants)


def report(options, cases, variants):
    seeds = range(options.splits)
    tasks = [(options.data, n, s, *case, variants) for n, *case in cases for s in seeds]
    found = np.reshape(harness.spread(run, tasks, options.jobs), (len(cases), len(seeds), -1))
    header = [f"{solver}: {name}" for solver in ("Batch", "Stream") for name in variants]
    rows = [
        [name, f"{swapped:.0%}", str(noise), *means]
        for (name, swapped, noise), means in zip(cases, found.mean(axis=1), strict=True)
    ]
    harness.table(["Set", "Swapped", "Noise", "Euclidean", *header], rows, digits=3)
    differences = np.diff(found[:, :, 1:].reshape(*found.shape[:2], 2, -1))
    paired = differences.std(axis=1) / len(seeds) ** 0.5
    print(f"Paired standard errors: median {np.median(paired):.3f}, most {paired.max():.3f}\n")


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, splits=30, jobs=2)
    report(options, [(name, swapped, 0) for name in SETS for swapped in (0, 0.2)], VARIANTS)
    noisy = [(name, 0, noise) for name in SETS[:2] for noise in (0.1, 0.2, 0.4)]
    report(options, noisy, VARIANTS)
    print("With a prior Gaussian that is ten times too wide:\n")
    report(options, [(name, 0, 0) for name in SETS], WIDE)
