"""Merging learners, and learning on two Dask workers against one process."""

import contextlib
import io
import re

import dask
import dask.dataframe
import datasets
import harness
import numpy as np
import pandas as pd
import workloads
from distributed import Client, LocalCluster

import streamml as sm
from streamml._engine import maintenance


def merging(folder, make):
    X, y = datasets.load(folder, "streams/letter", 20_000)
    X, y = workloads.with_noise(X, 16), np.unique(y, return_inverse=True)[1]
    whole, quarters = make(), [make() for _ in range(4)]
    whole.learn_many(X[:10_000], y[:10_000])
    for learner, rows in zip(quarters, np.split(np.arange(10_000), 4), strict=True):
        learner.learn_many(X[rows], y[rows])

    def accuracy(learner):
        Z = learner.transform_many(X)
        return 100 - 100 * harness.knn_error(Z[:10_000], y[:10_000], Z[10_000:], y[10_000:], 5)

    return [make.__name__, *map(accuracy, [whole, sm.merge(quarters), quarters[0]])]


def partition(number, rows):
    rng = np.random.default_rng(number)
    Z = rng.normal(size=(rows, 20))
    y = 2 * (Z[:, 0] + Z[:, 1] > 0) + (Z[:, 2] * Z[:, 3] > 0)
    return pd.DataFrame(Z, columns=[f"f{i}" for i in range(20)]).assign(y=y)


def alone(frames):
    learner = sm.OnlineITML()
    for frame in frames:
        learner.learn_many(frame.drop(columns="y"), frame["y"])
    return learner


def two_workers(partitions, rows):
    frames = [partition(number, rows) for number in range(partitions)]
    small = alone([frames[0][:5000]])
    single = harness.seconds(alone, frames)
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster), contextlib.redirect_stderr(io.StringIO()) as log:
        parts = [dask.delayed(partition)(number, rows) for number in range(partitions)]
        frame = dask.dataframe.from_delayed(parts, meta=frames[0][:0]).persist()
        sm.parallel.learn(sm.OnlineITML(), frame.sample(frac=0.01), "y", progress=False)
        both = harness.seconds(sm.parallel.learn, sm.OnlineITML(), frame, "y")
    traffic = int(re.findall(r"([\d,]+) bytes", log.getvalue())[-1].replace(",", ""))
    header = ["Rows", "One process, s", "Two workers, s", "Ratio", "Bytes in a round of 8"]
    harness.table(
        header, [[f"{partitions * rows:,}", single, both, single / both, f"{traffic:,}"]], 2
    )

    small._engine.change(maintenance.drop_rows)
    task, merge = single / partitions, harness.seconds(sm.merge, [small] * 100)
    serial = merge + 100 * 0.013  # merging, and 13 ms for the scheduler to handle each task
    print(
        f"Projection, not a measurement, for 100 workers: {traffic / 8 * 100 / 1e6:.1f} MB a round;"
        f" {task:.2f} s of learning and {serial:.2f} s of serial work ({merge:.2f} s merging),"
        f" so {100 * task / (task + serial):.0f} times one process."
    )


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, partitions=16, rows=250_000)
    rows = [merging(options.data, make) for make in (sm.OnlineITML, sm.OnlineDRIFT)]
    harness.table(["letter + 16 noise columns", "Saw all", "Four merged", "One quarter"], rows)
    two_workers(options.partitions, options.rows)
