"""The cost of pages and of wide triplets, against the bare matrix products that they need."""

import tracemalloc

import harness
import numpy as np
import workloads

import streamml as sm

LEARNERS = sm.OnlineITML, sm.OnlineDRIFT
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
    """Return the calls that learn pages of arrays: through a new learner, and in NumPy."""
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


def single_calls(learner_class, count=6000):
    """Return the microseconds of three calls on dicts of 20 numbers, in the best of five runs."""
    A, P, N = map(workloads.as_dicts, workloads.triplets(count, 20))
    learner = learner_class()
    runs = [
        lambda: list(map(learner.learn_triplet, A, P, N)),
        lambda: list(map(learner.distance, A, P)),
        lambda: list(map(learner.transform_one, A)),
    ]
    return [1e6 * min(harness.seconds(run) for _ in range(5)) / count for run in runs]


def growth(learner_class, width, count):
    """Return the microseconds of a triplet, and the megabytes that the learner then holds."""
    members = workloads.triplets(count, width)
    each = 1e6 * harness.seconds(learner_class().learn_triplets, *members) / count
    tracemalloc.start()
    learner = learner_class()
    learner.learn_triplets(*members)
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    return each, megabytes


def against_numpy(repeats):
    cases = {
        "`learn_clicks`, 20 features": (pages, 20, 5000),
        "`learn_clicks`, 384 features": (pages, 384, 2000),
        "`learn_triplets`, 384 features": (triplets, 384, 9600),
        "`learn_triplets`, 768 features": (triplets, 768, 6400),
    }
    table = []
    for name, (make, width, count) in cases.items():
        ratios = []
        for learner_class in LEARNERS:
            own, bare = make(learner_class, width, count)
            ratios.append(harness.ratio(own, bare, repeats))
        table.append([name, 1e6 * harness.seconds(bare) / count, *ratios])
    harness.table(["Call", "NumPy, µs", "ITML / NumPy", "DRIFT / NumPy"], table, digits=2)


if __name__ == "__main__":
    against_numpy(harness.arguments(__doc__, repeats=3).repeats)

    rows = [[each.__name__, *single_calls(each)] for each in LEARNERS]
    harness.table(["µs", "`learn_triplet`", "`distance`", "`transform_one`"], rows)

    sizes = [(width, count) for width in (20, 200) for count in (5000, 50_000)]
    rows = [
        [f"{width} × {count:,}", *(v for each in LEARNERS for v in growth(each, width, count))]
        for width, count in sizes
    ]
    harness.table(["Features × triplets", "ITML, µs", "MB", "DRIFT, µs", "MB"], rows)
