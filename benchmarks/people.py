"""Agreement with people's triplets: each part of DRIFT's moves, the regret, and their picture."""

import datasets
import harness
import numpy as np

import streamml as sm

NEVER = 10**9
# The first two are taught by rows, and the others by id.
METRICS = {"OnlineITML": sm.OnlineITML, "OnlineDRIFT, no moves": sm.OnlineDRIFT}
MOVING = {
    "With moves": {"disturbance": 0.0, "refresh_every": NEVER},
    "And sampling": {"refresh_every": NEVER},
    "And the α-step (default)": {},
}
SGD_STEPS = [0.03, 0.1, 0.3]
AMOUNTS = [100, 300, 1000, 3000, 10_000, 20_000]
REGRET_ROUNDS = 5000


def agreement(points, triplets):
    """Return the percentage of triplets whose positive is the nearer."""
    anchors, positives, negatives = np.asarray(points)[triplets.T]
    near = ((anchors - positives) ** 2).sum(axis=1)
    far = ((anchors - negatives) ** 2).sum(axis=1)
    return 100 * np.mean(near < far)


def by_rows(learner, X, parts):
    for part in parts:
        learner.learn_triplets(*X[part.T])
        yield learner.transform_many(X)


def by_ids(learner, X, parts):
    index = sm.Index(learner)
    index.add_many(range(len(X)), X)
    for part in parts:
        for triplet in part.tolist():
            index.learn_triplet(*triplet)
        yield index.embedding()


def by_sgd(step, X, parts, dimensions=16):
    """Learn a point for each id, with no features, by gradient steps on the logistic loss."""
    points = 0.1 * np.random.default_rng(0).normal(size=(len(X), dimensions))
    for part in parts:
        for anchor, positive, negative in part.tolist():
            p = points[anchor] - points[positive]
            q = points[anchor] - points[negative]
            size = step * (1 - np.tanh((q @ q - p @ p) / 2)) / 2
            points[anchor] += size * (q - p)
            points[positive] += size * p
            points[negative] -= size * q
        yield points


def curves(folder, name):
    """Return each model's agreement with the held-out answers, after each of `AMOUNTS`."""
    X, train, test = datasets.triplets(folder, name)
    parts = np.split(train[: AMOUNTS[-1]], AMOUNTS[:-1])

    def scores(stages):
        return [agreement(points, test) for points in stages]

    found = {"No learning": scores(by_rows(sm.OnlineITML(learning_rate=1e-12), X, parts))}
    found |= {model: scores(by_rows(make(), X, parts)) for model, make in METRICS.items()}
    for model, options in MOVING.items():
        found[model] = scores(by_ids(sm.OnlineDRIFT(**options), X, parts))
    by_step = [scores(by_sgd(step, X, parts)) for step in SGD_STEPS]
    found["SGD for each id"] = np.max(by_step, axis=0).tolist()
    return found


def with_hindsight(folder, name):
    X, train, _ = datasets.triplets(folder, name)
    learner = sm.OnlineITML(hindsight=True)
    learner.learn_triplets(*X[train[:REGRET_ROUNDS].T])
    return learner.regret()


def draw(name, found, report):
    from matplotlib import pyplot

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.3), layout="constrained")
    left.plot(AMOUNTS, found["And the α-step (default)"], "o-", label="DRIFT, moving the items")
    left.plot(AMOUNTS, found["OnlineITML"], "o-", label="ITML")
    left.plot(AMOUNTS, found["No learning"], "k:", label="no learning")
    left.set(xscale="log", xlabel="answers learned", ylabel="held-out answers foreseen, %")
    left.set_title(f"Agreement with people: {name}")
    left.grid(axis="y", color="0.9")
    left.legend(fontsize="small", loc="center right")
    sm.plot.regret(report, ax=right).set_title("ITML's average regret")
    for ax in left, right:
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(harness.FIGURES / "people.png", dpi=90)


if __name__ == "__main__":
    options = harness.arguments(__doc__, bundled=True, jobs=2)
    names = datasets.JUDGED if options.data else list(datasets.BUNDLED)
    tasks = [(options.data, name) for name in names]
    runs = harness.spread(curves, tasks, options.jobs)
    shown = AMOUNTS.index(1000), -1
    rows = [
        [model, *(" / ".join(f"{run[model][i]:.1f}" for i in shown) for run in runs)]
        for model in runs[0]
    ]
    harness.table(["After 1,000 / 20,000 answers", *names], rows)

    reports = harness.spread(with_hindsight, tasks, options.jobs)
    fields = "prior_loss", "loss", "best_loss", "regret", "certificate", "bound"
    rows = [
        [name, *(getattr(report, field) for field in fields), len(report.covers)]
        for name, report in zip(names, reports, strict=True)
    ]
    harness.table(["Set", *(f"`{field}`" for field in fields), "Rounds covered"], rows, digits=0)
    if options.data:
        draw(names[0], runs[0], reports[0])
