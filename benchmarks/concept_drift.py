"""Accuracy around abrupt, gradual, returning and late changes of concept, over five seeds."""

import harness
import numpy as np
import peers
import workloads
from accuracy import OURS
from river import drift

import streamml as sm

ROWS = np.arange(9000)
SCENARIOS = {
    "abrupt": ROWS >= 3000,
    "gradual": np.clip((ROWS - 3000) / 2000, 0, 1),
    "returning": (ROWS >= 3000) & (ROWS < 6000),
}
MODELS = OURS | {
    "OnlineITML, no detector": lambda d, y: sm.KNNClassifier(
        sm.OnlineITML(drift_detector=drift.NoDrift())
    ),
    "River kNN": lambda d, y: peers.river_knn(1000),
}
EDGES = [1000, 3000, 4000, 6000, 7000, 9000]


def run(model, scenario, seed):
    X, y = workloads.changing(SCENARIOS[scenario], seed=seed)
    return harness.hits(MODELS[model](20, y), workloads.as_dicts(X), y)


def late(name, seed, stationary):
    """Return the accuracy before, just after and later after a switch that follows many rows."""
    X, y = workloads.switching(n=stationary + 3000, switch=stationary, seed=seed)
    model, start = OURS[name](20, y), stationary - 2000
    for i in range(0, start, 2000):
        model.learn_many(workloads.as_dicts(X[i : i + 2000]), y[i : i + 2000])
    hits = harness.hits(model, workloads.as_dicts(X[start:]), y[start:])
    return [part.mean() for part in np.split(hits, [2000, 3000])]


def draw(curves):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    for ax, scenario, lines in zip(axes, SCENARIOS, curves, strict=True):
        for model, line in zip(MODELS, lines, strict=True):
            ax.plot(ROWS[50::100], line.reshape(-1, 100).mean(axis=1), label=model)
        ax.set(title=scenario, xlabel="row")
    axes[0].set(ylabel="accuracy, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(harness.FIGURES / "concept_drift.png", dpi=90)


if __name__ == "__main__":
    options, seeds = harness.arguments(__doc__, stationary=1_000_000, jobs=2), range(5)
    tasks = [(model, name, seed) for name in SCENARIOS for model in MODELS for seed in seeds]
    hits = np.reshape(harness.spread(run, tasks, options.jobs), (3, len(MODELS), len(seeds), -1))
    curves, spans = hits.mean(axis=2), list(zip(EDGES, EDGES[1:], strict=False))
    rows = [
        [f"{scenario}: {model}", *(line[start:stop].mean() for start, stop in spans)]
        for scenario, lines in zip(SCENARIOS, curves, strict=True)
        for model, line in zip(MODELS, lines, strict=True)
    ]
    harness.table(["Rows", *(f"{start:,}–{stop:,}" for start, stop in spans)], rows)
    draw(curves)
    tasks = [(name, seed, options.stationary) for name in OURS for seed in seeds]
    scores = np.reshape(harness.spread(late, tasks, options.jobs), (len(OURS), len(seeds), -1))
    header = [f"Switch at row {options.stationary:,}", "2,000 before", "1,000 after", "Next 2,000"]
    harness.table(header, [[n, *row] for n, row in zip(OURS, scores.mean(axis=1), strict=True)])
