"""One model for each sensor, over micro-batches on Dask. Needs the `parallel` extra.

A key's next task takes the result of its last one, which keeps its batches in order. Different
keys run side by side, and the models stay on the workers.
"""

import copy

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import streamml as sm

FEATURES = ["heat", "hum", "shake", "load"]


def micro_batches():
    """Each sensor's fault shows in a different feature."""
    rng = np.random.default_rng(0)
    for _ in range(6):
        readings, sensor = rng.normal(size=(800, 4)), rng.integers(4, size=800)
        fault = readings[np.arange(800), sensor] > 0.5
        yield pd.DataFrame(readings, columns=FEATURES).assign(sensor=sensor, fault=fault)


def step(state, batch):
    """Score the batch, then learn it. The copy keeps the task safe to run a second time."""
    model = copy.deepcopy(state[0])
    accuracy = (model.predict_many(batch[FEATURES]) == batch["fault"]).mean()
    model.learn_many(batch[FEATURES], batch["fault"])
    return model, accuracy


if __name__ == "__main__":
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster) as client:
        states, shared = {}, (sm.KNNClassifier(), None)
        for batch in micro_batches():
            for key, rows in batch.groupby("sensor"):
                last = states[key] if key in states else (sm.KNNClassifier(), None)
                states[key] = client.submit(step, last, rows, pure=False)
            shared = step(shared, batch)
        for key, (model, accuracy) in client.gather(states).items():
            leading = next(iter(model.learner.feature_importances()))
            print(f"sensor {key}: accuracy {accuracy:.1%} on the last batch, mostly by {leading}")
    print(f"one model for all sensors: {shared[1]:.1%}")
