"""The cost of pages and of wide triplets, against the bare matrix products that they need."""

import harness
import numpy as np
import workloads

import streamml as sm

PAGE = 10
BLOCK = 32  # triplets in one of NumPy's steps


def numpy_step(factor, differences, multipliers):
    """Add Σ c·zzᵀ to the inverse of LᵀL, with three products and a small eigendecomposition."""
    images = differences @ factor.T
    values, vectors = np.linalg.eigh(images @ images.T * multipliers)
    middle = (vectors * ((1 + values) ** -0.5 - 1) / values) @ vectors.T * multipliers
    factor += images.T @ (middle @ (images @ factor))


def numpy_steps(differences):
    """Return the call that takes a step on each stack of differences. It reads no rows."""
    width = differences.shape[2]

    def run():
        factor = np.eye(width)
        for stack in differences:
            numpy_step(factor, stack, 0.01 / width)

    return run


def pages(learner_class, width, count):
    """Return the calls that learn pages of dicts: through a new learner, and in NumPy."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, 1 + PAGE, width))
    differences = rows[:, :1] - rows[:, 1:]
    clicks = (differences[:, :, : width // 3] ** 2).sum(axis=2).argmin(axis=1)
    given = [(page[0], page[1:], page[1 + c : 2 + c]) for page, c in zip(rows, clicks, strict=True)]

    def learn():
        learner = learner_class()
        for query, shown, clicked in given:
            learner.learn_clicks(query, shown, clicked)

    return learn, numpy_steps(differences)


def triplets(learner_class, width, count):
    """Return the calls that learn a mini-batch of triplets: by a new learner, and in NumPy."""
    A, P, N = workloads.triplets(count, width)
    differences = np.stack([A - P, A - N], axis=1).reshape(-1, 2 * BLOCK, width)
    return lambda: learner_class().learn_triplets(A, P, N), numpy_steps(differences)


if __name__ == "__main__":
    options = harness.arguments(__doc__, repeats=3, only="")
    cases = {
        "`learn_clicks`, 20 features": (pages, 20, 5000),
        "`learn_clicks`, 384 features": (pages, 384, 2000),
        "`learn_triplets`, 384 features": (triplets, 384, 9600),
        "`learn_triplets`, 768 features": (triplets, 768, 9600),
    }
    table = []
    for name, (make, width, count) in cases.items():
        if options.only not in name:
            continue
        ratios = []
        for learner_class in sm.OnlineITML, sm.OnlineDRIFT:
            own, bare = make(learner_class, width, count)
            ratios.append(harness.ratio(own, bare, options.repeats))
        table.append([name, 1e6 * harness.seconds(bare) / count, *ratios])
    harness.table(["Call", "NumPy, µs", "ITML / NumPy", "DRIFT / NumPy"], table, digits=2)
