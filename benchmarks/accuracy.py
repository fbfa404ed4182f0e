"""Prequential accuracy of both learners and of every peer, as a table and a plot."""

import datasets
import harness
import numpy as np
import peers
import workloads

import streamml as sm

OURS = {
    "OnlineITML": lambda d, y: sm.KNNClassifier(),
    "OnlineDRIFT": lambda d, y: sm.KNNClassifier(sm.OnlineDRIFT()),
}
COMPARED = OURS | peers.CLASSIFIERS
MODELS = COMPARED | {"Fixed vote": lambda d, y: sm.KNNClassifier(adaptive_vote=False)}
NOISE = {"letter": 16, "segments": 20}
PHASES = [(1000, 3000), (3000, 4000), (4000, 6000)]


def on_stream(model, folder, name, noise):
    X, y = datasets.load(folder, f"streams/{name}")
    X = workloads.with_noise(X, noise)
    return harness.hits(MODELS[model](X.shape[1], y), workloads.as_dicts(X), y).mean()


def on_switching(model, seed):
    X, y = workloads.switching(seed=seed)
    hits = harness.hits(MODELS[model](X.shape[1], y), workloads.as_dicts(X), y)
    return [hits[start:stop].mean() for start, stop in PHASES]


def draw(models, panels):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
    colours = ["tab:blue" if model in OURS else "0.7" for model in models]
    for ax, (title, scores) in zip(axes, panels.items(), strict=True):
        ax.bar_label(ax.barh(models, scores, color=colours), fmt="%.1f", padding=2)
        ax.set(title=title, xlim=(0, 100), xlabel="accuracy, %")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.savefig(harness.FIGURES / "accuracy.png", dpi=90)


if __name__ == "__main__":
    options = harness.arguments(__doc__, data=True, models=list(COMPARED), jobs=2)
    models, names = options.models, datasets.present(options.data, "streams", datasets.STREAMS)
    noisy = [(name, columns) for name, columns in NOISE.items() if name in names]
    cases = [(name, 0) for name in names] + noisy
    tasks = [(model, options.data, *case) for case in cases for model in models]
    scores = np.reshape(harness.spread(on_stream, tasks, options.jobs), (len(cases), -1))
    tasks = [(model, seed) for seed in range(5) for model in models]
    phases = np.reshape(harness.spread(on_switching, tasks, options.jobs), (5, len(models), -1))

    plain, held_out = scores[: len(names)], np.isin(names, datasets.HELD_OUT)
    rows = {
        n + " (held out)" * (n in datasets.HELD_OUT): row
        for n, row in zip(names, plain, strict=True)
    }
    rows[f"**Mean of {len(names)}**"] = plain.mean(axis=0)
    rows["Mean of those tuned on"] = plain[~held_out].mean(axis=0)
    rows["Mean of those held out"] = plain[held_out].mean(axis=0)
    for (name, columns), row in zip(noisy, scores[len(names) :], strict=True):
        rows[f"{name} + {columns} noise columns"] = row
    for (start, stop), row in zip(PHASES, phases.mean(axis=0).T, strict=True):
        rows[f"switching, rows {start:,}–{stop:,}"] = row
    harness.table(["Stream", *models], [[name, *row] for name, row in rows.items()])
    if models == list(COMPARED):
        panels = {
            f"Mean of {len(names)} real streams": plain.mean(axis=0),
            "With noise columns": scores[len(names) :].mean(axis=0),
            "After a change of concept": phases.mean(axis=0)[:, 1],
        }
        draw(models, panels)
