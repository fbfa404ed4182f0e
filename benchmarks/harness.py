"""What every benchmark script shares. Import it first: it holds BLAS to one thread."""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

for _variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS":
    os.environ[_variable] = "1"

import numpy as np  # noqa: E402

FIGURES = Path(__file__).parent.parent / "docs" / "img"


def arguments(description, *, data=False, bundled=False, **defaults):
    """Parse the command line: the data folder if asked for, and one option for each default.

    With `bundled`, the folder may be left out, and the script then reads River's own sets.
    """
    parser = argparse.ArgumentParser(description=description)
    about = "the data folder, as docs/data.md describes it"
    if bundled:
        parser.add_argument("data", type=Path, nargs="?", help=f"{about}; by default River's sets")
    elif data:
        parser.add_argument("data", type=Path, help=about)
    for name, default in defaults.items():
        many = {"nargs": "+", "type": type(default[0])} if isinstance(default, list) else {}
        parser.add_argument(f"--{name}", **{"default": default, "type": type(default), **many})
    return parser.parse_args()


def spread(function, tasks, jobs):
    """Return `function(*task)` for each task, from `jobs` processes."""
    tasks, results = list(tasks), []
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        for result in pool.map(function, *zip(*tasks, strict=True)):
            results.append(result)
            print(f"{len(results)} of {len(tasks)}", end="\r", file=sys.stderr)
    return results


def table(header, rows, digits=1):
    """Print a Markdown table."""
    print(f"| {' | '.join(map(str, header))} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        cells = (f"{v:,.{digits}f}" if isinstance(v, float) else str(v) for v in row)
        print(f"| {' | '.join(cells)} |")
    print()
    sys.stdout.flush()


def predictions(model, rows, targets):
    """Predict each row and then learn it."""
    made = []
    for x, y in zip(rows, targets, strict=True):
        made.append(model.predict_one(x))
        model.learn_one(x, y)
    return made


def hits(model, rows, targets):
    """Return 100 for each right prediction and 0 for each wrong one."""
    pairs = zip(predictions(model, rows, targets), targets, strict=True)
    return 100.0 * np.array([made == target for made, target in pairs])


def seconds(function, *arguments):
    """Time one call."""
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def ratio(first, second, repeats):
    """Return the median ratio of two calls' times. They take turns, after a first round."""
    return float(np.median([seconds(first) / seconds(second) for _ in range(1 + repeats)][1:]))


def knn_error(train, labels, test, truth, k):
    """Return the error of a k-NN vote on integer labels; a tie goes to the lowest label."""
    from sklearn.neighbors import KNeighborsClassifier

    return 1 - KNeighborsClassifier(k, algorithm="brute").fit(train, labels).score(test, truth)
