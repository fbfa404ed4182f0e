"""Time and memory against another checkout, such as `git worktree add ../old COMMIT`.

The two take turns, each in a process of its own.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import harness
import numpy as np
import workloads

START = """
import numpy as np, streamml as sm
model = sm.KNNClassifier()
for x in np.random.default_rng(0).normal(size=(300, 5)).tolist():
    model.predict_one(dict(enumerate(x))), model.learn_one(dict(enumerate(x)), x[0] > 0)
"""


def least(work, count):
    """Return the microseconds for each of `count` things, in the best of three runs."""
    return 1e6 * min(harness.seconds(work) for _ in range(3)) / count


def small_models(sm, rows, y, count=20):
    def taught():
        harness.predictions(model := sm.KNNClassifier(), rows, y)
        return model

    each = least(lambda: [taught() for _ in range(count)], count) / 1e3
    tracemalloc.start()
    models = [taught() for _ in range(count)]
    memory = tracemalloc.get_traced_memory()[0] / len(models) / 1e3
    tracemalloc.stop()
    name = "A model of 20 rows × 10 features"
    return {
        f"{name}: teaching, ms": each,
        f"{name}: memory, kB": memory,
        f"{name}: pickle, kB": len(pickle.dumps(models[0])) / 1e3,
    }


def knn_times(sm, make):
    X, y = workloads.switching()
    rows = workloads.as_dicts(X)
    each = least(lambda: harness.predictions(sm.KNNClassifier(make()), rows, y), len(y))
    return {"predict + learn, µs": each}


def batch_times(make, width, count):
    A, P, N = workloads.triplets(count, width)
    similar = np.arange(count) % 2 == 0
    B = np.where(similar[:, None], P, N)
    return {
        f"`learn_pairs`, {width} features, µs": least(
            lambda: make().learn_pairs(A, B, similar), count
        ),
        f"`learn_triplets`, {width} features, µs": least(
            lambda: make().learn_triplets(A, P, N), count
        ),
    }


def single_times(make, count=6000):
    """Time single calls on dicts of 20 numbers."""
    A, P, N = map(workloads.as_dicts, workloads.triplets(count, 20))
    learner = make()
    return {
        "`learn_triplet`, µs": least(lambda: list(map(make().learn_triplet, A, P, N)), count),
        "`learn_triplet`, taught, µs": least(
            lambda: list(map(learner.learn_triplet, A, P, N)), count
        ),
        "`distance`, µs": least(lambda: list(map(learner.distance, A, P)), count),
        "`transform_one`, µs": least(lambda: list(map(learner.transform_one, A)), count),
    }


def measure():
    import streamml as sm

    found = {}
    for make in sm.OnlineITML, sm.OnlineDRIFT:
        times = knn_times(sm, make) | single_times(make)
        times |= batch_times(make, 20, 20_000) | batch_times(make, 384, 1000)
        found |= {f"{make.__name__}: {name}": each for name, each in times.items()}
    X, y = workloads.switching()
    return found | small_models(sm, workloads.as_dicts(X[:20, :10]), np.array(y[:20]) % 2)


def run(checkout, *arguments, **variables):
    variables = (
        os.environ | {"PYTHONPATH": f"{checkout}{os.pathsep}{Path(__file__).parent}"} | variables
    )
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=variables, cwd=checkout, check=True, stdout=subprocess.PIPE
    ).stdout


def starts(checkout):
    with tempfile.TemporaryDirectory() as cache:
        found = {}
        for name in "cold", "warm":
            began = time.perf_counter()
            run(checkout, "-c", START, NUMBA_CACHE_DIR=cache)
            found[f"Start to the 300th sample, {name} cache, s"] = time.perf_counter() - began
        return found


if __name__ == "__main__":
    options = harness.arguments(__doc__, other="../old", repeats=3)
    checkouts = Path(options.other).resolve(), Path(__file__).resolve().parent.parent
    code = "import json, release; print(json.dumps(release.measure()))"
    runs = [
        [json.loads(run(checkout, "-c", code)) | starts(checkout) for checkout in checkouts]
        for _ in range(options.repeats)
    ]
    old, new = ({name: min(each[i][name] for each in runs) for name in runs[0][i]} for i in (0, 1))
    rows = [[name, old[name], new[name], f"{new[name] / old[name]:.2f}"] for name in new]
    harness.table(["Measure", "Other", "This", "Ratio"], rows)
