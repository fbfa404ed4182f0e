"""Regret against time on a planted metric, beside its bound."""

import harness
import numpy as np
from matplotlib import pyplot

import streamml as sm

if __name__ == "__main__":
    rounds, rng = harness.arguments(__doc__, rounds=20_000).rounds, np.random.default_rng(0)
    planted, (A, B) = rng.normal(size=(5, 5)) / 5**0.5, rng.normal(size=(2, rounds, 5))
    distances = np.linalg.norm((A - B) @ planted, axis=1) * rng.lognormal(0, 0.05, rounds)
    learners = {
        "plain, step 0.001": sm.OnlineITML(
            solver="plain", standardize=False, learning_rate=1e-3, hindsight=True
        ),
        "defaults": sm.OnlineITML(hindsight=True),
    }
    stops, rows = np.unique(np.geomspace(10, rounds, 40).round().astype(int)), []
    figure, axes = pyplot.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for ax, (name, learner) in zip(axes, learners.items(), strict=True):
        reports = []
        for start, stop in zip([0, *stops], stops, strict=False):
            learner.learn_pairs(A[start:stop], B[start:stop], distance=distances[start:stop])
            reports.append(last := learner.regret())
        sm.plot.regret(reports, ax=ax).set(title=name, xscale="log")
        figures = last.loss, last.best_loss, last.regret, last.capped_loss, last.bound
        rows.append([name, *figures, last.certificate, f"{last.covers.start:,}"])
    figure.savefig(harness.FIGURES / "regret.png", dpi=90)
    header = ["Solver", "Loss", "Best fixed", "Regret", "Capped loss", "Bound", "Certificate"]
    harness.table([*header, "Covered from"], rows, digits=0)
