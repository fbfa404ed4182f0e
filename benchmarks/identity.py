"""What a row's digest costs, and time and memory against the rows that wait for their labels."""

import pickle
import timeit
import tracemalloc

import harness
import workloads

import streamml as sm
from streamml._encoder import digest
from streamml._memory.pending import Pending
from streamml.learners.base import engine_of


def microseconds(call, repeats=2000):
    """Return the least time of a call."""
    return 1e6 * min(timeit.repeat(call, number=repeats, repeat=5)) / repeats


def cost(rows, targets):
    """Return the microseconds of predict + learn, and of the digest and its entry in the table."""
    model = sm.KNNClassifier()
    harness.predictions(model, rows[:1000], targets[:1000])
    whole = harness.seconds(harness.predictions, model, rows[1000:], targets[1000:])
    quick = engine_of(model.learner).bound().quick
    x = rows[-1]
    digest_of = quick.digest.of_read if quick.read(x) else digest.of_row
    pending = Pending()

    def note_and_take():
        row_digest = digest_of(x)
        pending.note(row_digest, 0)
        pending.take(row_digest)

    return [1e6 * whole / len(rows[1000:]), microseconds(note_and_take)]


def with_delay(delay, measured=5000):
    """Return the microseconds of predict + learn, and the kilobytes that the waiting rows take."""
    count = 5000 + delay + measured
    X, y = workloads.switching(n=count, switch=count)
    rows = workloads.as_dicts(X)
    model = sm.KNNClassifier()
    model.learn_many(rows[:5000], y[:5000])
    model.predict_one(rows[5000])
    file_before = len(pickle.dumps(model))
    tracemalloc.start()
    for x in rows[5000 : 5000 + delay]:
        model.predict_one(x)
    in_memory = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    in_file = len(pickle.dumps(model)) - file_before

    def serve():
        for i in range(5000, 5000 + measured):
            model.predict_one(rows[i + delay])
            model.learn_one(rows[i], y[i])

    return [1e6 * harness.seconds(serve) / measured, in_memory / 1000, in_file / 1000]


if __name__ == "__main__":
    options = harness.arguments(__doc__, waiting=[300, 3000, 30_000])
    X, y = workloads.switching(n=6000, switch=6000)
    numbers = workloads.as_dicts(X)
    kinds = {
        "20 numbers": numbers,
        "20 numbers, 5 categories": [
            x | {f"c{j}": "abc"[i // (j + 1) % 3] for j in range(5)} for i, x in enumerate(numbers)
        ],
        "20 words": [{f"w{(i * 31 + j * j) % 5000}": 1 for j in range(20)} for i in range(6000)],
    }
    costs = [[name, *cost(rows, y)] for name, rows in kinds.items()]
    harness.table(["Row", "Predict + learn, µs", "Digest and table, µs"], costs)
    cells = [[f"{delay:,}", *with_delay(delay)] for delay in options.waiting]
    harness.table(["Waiting rows", "Predict + learn, µs", "In memory, kB", "In a file, kB"], cells)
