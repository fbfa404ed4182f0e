"""What rows cost to read: times and amounts as text, and features with many categories."""

import datetime
import tracemalloc

import harness
import numpy as np
import workloads

import streamml as sm

START = datetime.datetime(2021, 1, 1)


def stream(rows, y):
    """Return a call that predicts and learns some rows with a new model."""
    return lambda: harness.predictions(sm.KNNClassifier(), rows, y)


def spellings():
    """Yield a name, and the function that writes the further value of row i."""

    def written(form, minutes):
        return lambda i: (START + datetime.timedelta(minutes=minutes * i)).strftime(form)

    yield "A `datetime`", lambda i: START + datetime.timedelta(minutes=7 * i)
    yield "ISO 8601", written("%Y-%m-%dT%H:%M:%S", 7)
    yield "A web log's time", written("%d/%b/%Y:%H:%M:%S +0000", 7)
    yield "The same, with a new day in each row", written("%d/%b/%Y:%H:%M:%S +0000", 1441)
    yield "A clock time", written("%H:%M:%S", 7.1)
    yield "A price, as `$1,234.50`", lambda i: f"${i * 7919 % 100_003 / 10:,.2f}"
    yield "A weight, as `12.5 kg`", lambda i: f"{i * 7919 % 100_003 / 10} kg"
    yield "An id that never repeats", lambda i: f"u{i}"


def against_floats(n, repeats):
    """Yield the time of rows with one such value, against that with one more float."""
    X, y = workloads.switching(n=n, switch=n)
    rows, noise = workloads.as_dicts(X), np.random.default_rng(0).normal(size=n).tolist()
    floats = stream([x | {"v": value} for x, value in zip(rows, noise, strict=True)], y)
    for name, spell in spellings():
        spelled = stream([x | {"v": spell(i)} for i, x in enumerate(rows)], y)
        yield name, harness.ratio(spelled, floats, repeats)


def with_categories(count, n):
    """Return the microseconds of a sample, the megabytes, and the accuracy of the last quarter."""
    rng = np.random.default_rng(0)
    shops = rng.integers(count, size=n)
    pairs = zip(shops.tolist(), rng.normal(size=n).tolist(), strict=True)
    rows, y = [{"shop": f"s{shop}", "a": a} for shop, a in pairs], (shops % 2).tolist()
    hits = []
    seconds = harness.seconds(lambda: hits.extend(harness.hits(sm.KNNClassifier(), rows, y)))
    tracemalloc.start()
    model = sm.KNNClassifier()
    for start in range(0, n, 1000):
        model.learn_many(rows[start : start + 1000], y[start : start + 1000])
    megabytes = tracemalloc.get_traced_memory()[0] / 1e6
    tracemalloc.stop()
    return [1e6 * seconds / n, megabytes, float(np.mean(hits[-n // 4 :]))]


if __name__ == "__main__":
    options = harness.arguments(__doc__, rows=20_000, repeats=3, categories=[200, 2000, 20_000])
    ratios = against_floats(options.rows, options.repeats)
    harness.table(["Beside 20 floats", "Predict + learn / floats"], list(ratios), digits=2)
    cells = [[f"{n:,}", *with_categories(n, options.rows)] for n in options.categories]
    harness.table(["Categories", "Predict + learn, µs", "MB", "Accuracy, %"], cells)
