"""What pairs and triplets gain on real data, beside classic online learners and not learning."""

import warnings

import datasets
import feedback_peers as peers
import harness
import numpy as np
import workloads
from scipy.stats import spearmanr

import streamml as sm

OURS = {"OnlineITML": sm.OnlineITML, "OnlineDRIFT": sm.OnlineDRIFT}
# Each peer is shown at the best of its step sizes, chosen on the very figure that it is scored by.
PEERS = {
    "pairs": {
        "POLA": (peers.pola, [0.003, 0.01, 0.03]),
        "LEGO": (peers.lego, [0.001, 0.003, 0.01]),
    },
    "triplets": {
        "OASIS": (peers.oasis, [0.003, 0.01, 0.03]),
        "SGD adapter": (peers.adapter, [0.0003, 0.001, 0.003]),
    },
}
CLICK_PEERS = {"OASIS": (peers.oasis, [0.3, 1.0]), "SGD adapter": (peers.adapter, [0.003, 0.01])}
TUNED_ON = [f"streams/{name}" for name in datasets.STREAMS if name != "gas"]
HELD_OUT = ["streams/gas", "streams/ozone"]
HELD_OUT += [f"table1/{name}" for name in ("australian", "auto-mpg", "balance-scale", "credit-a")]
HELD_OUT += [f"table1/{name}" for name in ("german", "haberman", "heart", "heart-statlog", "sick")]
HELD_OUT += [f"table1/{name}" for name in ("house-votes", "liver-disorders", "sonar")]
AMOUNTS, CLICKS = [200, 1000, 5000, 20_000], [0, 1000, 3000, 10_000, 30_000]


def nearest(items, queries, k):
    return np.argpartition((items**2).sum(1) - 2 * queries @ items.T, range(k), axis=1)[:, :k]


def mapped(peer, Z, constraints, step):
    images = Z @ peer(Z, constraints, step).T
    return images / np.linalg.norm(images, axis=1)[:, None] if peer is peers.adapter else images


def gains(folder, name, kind, flipped, seed, amounts):
    """Return the points of 3-NN accuracy over z-scores, by model and step, then by amount."""
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    X, y, half = datasets.halves(*datasets.load(folder, name), rng)
    constraints = datasets.random_constraints(y[:half], kind, flipped, amounts[-1], rng)
    Z, found = (X - X[:half].mean(axis=0)) / X[:half].std(axis=0), {}

    def accuracy(E):
        votes = y[nearest(E[:half], E[half:], 3)]
        return 100 * np.mean(np.where(votes[:, 1] == votes[:, 2], *votes.T[1::-1]) == y[half:])

    for model, make in OURS.items():
        learner, found[model, 0] = make(), []
        for part in np.split(constraints, amounts[:-1]):
            datasets.teach(learner, X, kind, part)
            found[model, 0].append(accuracy(learner.transform_many(X)))
    for model, (peer, steps) in PEERS[kind].items():
        for step in steps:
            found[model, step] = [accuracy(mapped(peer, Z, constraints[:n], step)) for n in amounts]
    return {key: np.array(scores) - accuracy(Z) for key, scores in found.items()}


def tabular(options, names, kind, flipped, amounts):
    """Return each model's gains, by set and amount. A peer has its best step at 5,000."""
    seeds = range(100, 100 + options.seeds)
    tasks = [(options.data, name, kind, flipped, seed, amounts) for name in names for seed in seeds]
    runs, best = harness.spread(gains, tasks, options.jobs), {}
    for model, step in runs[0]:
        found = np.reshape([run[model, step] for run in runs], (len(names), len(seeds), -1))
        best.setdefault(model, []).append(found.mean(axis=1))
    return {
        m: max(each, key=lambda g: g[:, amounts.index(5000)].mean()) for m, each in best.items()
    }


def clicks_on(X, y, count, rng):
    """Clicks among a query's Euclidean top 20 of 3,000 items: (query, a right hit, a wrong one)."""
    shown, clicks = nearest(X[:3000], X[3000:5500], 20), []
    while len(clicks) < count:
        query = rng.integers(3000, 5500)
        hits = shown[query - 3000]
        if 0 < (right := y[hits] == y[query]).sum() < 20:
            clicks.append((query, rng.choice(hits[right]), rng.choice(hits[~right])))
    return np.array(clicks)


def precision(E, y):
    right = y[nearest(E[:3000], E[6000:], 10)] == y[6000:, None]
    return 100 * right[:, 0].mean(), 100 * right.mean()


def search(folder, model, options, amounts, width=384):
    """Return P@1 and P@10 on Banking77 after each number of clicks."""
    data, rng = np.load(datasets.file(folder, "feedback/banking77.npz")), np.random.default_rng(100)
    X, y, found = data["X"].astype(float), data["y"], []
    clicks = clicks_on(X, y, amounts[-1], rng)
    if width > X.shape[1]:  # random features of the embeddings, which fill every dimension
        X = np.tanh(X @ rng.normal(size=(X.shape[1], width)))
        X /= np.linalg.norm(X, axis=1)[:, None]
    if model == "No learning":
        return [precision(X, y)] * len(amounts)
    if model in CLICK_PEERS:
        (peer, steps), Z = CLICK_PEERS[model], X / X.std(axis=0).mean()
        runs = [[precision(mapped(peer, Z, clicks[:n], s), y) for n in amounts] for s in steps]
        return max(runs, key=lambda run: run[-2][1])
    index = sm.Index(OURS[model](**options))
    index.add_many(range(3000), X[:3000])
    for part in np.split(clicks, amounts[:-1]):
        datasets.teach(index, X, "triplets", part)
        found.append(precision(index.learner.transform_many(X), y))
    return found


def search_table(options, cases, amounts, width=384):
    tasks = [(options.data, *case, amounts, width) for case in cases]
    names = [model + "".join(f", `{k}={v!r}`" for k, v in given.items()) for model, given in cases]
    found = dict(zip(names, harness.spread(search, tasks, options.jobs), strict=True))
    rows = [[name, *(f"{a:.1f} / {b:.1f}" for a, b in run)] for name, run in found.items()]
    harness.table([f"{width:,} features; clicks:", *(f"{n:,}" for n in amounts)], rows)
    return found


def correlation(folder, make):
    """Return Spearman's correlation with held-out ratings, which are taught as distances."""
    data = np.load(datasets.file(folder, "feedback/stsb.npz"))
    A, B = data["A"].astype(float), data["B"].astype(float)
    score, test = data["score"], data["is_test"]
    learner = make()
    learner.learn_pairs(A[~test], B[~test], distance=5.0 - score[~test])
    gaps = np.linalg.norm(learner.transform_many(A[test]) - learner.transform_many(B[test]), axis=1)
    return 100 * spearmanr(-gaps, score[test])[0]


def clicks_needed(make, seed, before):
    """Return the clicks that reach a recall of 0.5, after `before` of another preference."""
    learner, (items, triplets, queries, truth) = make(), workloads.clicks(n=6000, seed=seed)
    learner.learn_triplets(
        *workloads.clicks(n=before + 1, seed=seed + 50)[1][1:].transpose(1, 0, 2)
    )
    for stop in range(100, len(triplets), 100):
        learner.learn_triplets(*triplets[stop - 100 : stop].transpose(1, 0, 2))
        found = nearest(learner.transform_many(items), learner.transform_many(queries), 10)
        if np.mean([np.isin(hits, best) for hits, best in zip(found, truth, strict=True)]) >= 0.5:
            return stop
    return np.inf


def draw(panels):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 3, figsize=(10, 3), layout="constrained")
    for ax, (title, label, amounts, curves) in zip(axes, panels, strict=True):
        for model, scores in curves.items():
            style = "o-" if model in OURS else "k:" if model == "No learning" else ".--"
            ax.plot(amounts, scores, style, label=model)
        ax.set(title=title, xscale="log", xlabel="amount of feedback", ylabel=label)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(fontsize="x-small")
    figure.savefig(harness.FIGURES / "feedback.png", dpi=90)


def tabular_table(options, kind):
    """Print the gains from one kind of constraint, and return their panel of the picture."""
    names = TUNED_ON if options.data else list(datasets.BUNDLED)
    clean = tabular(options, names, kind, 0.0, AMOUNTS)
    cases = {"5,000": (clean, 2), "20,000": (clean, 3)}
    cases["5,000, 20% wrong"] = tabular(options, names, kind, 0.2, [5000]), 0
    if options.data:
        cases["5,000, held-out sets"] = tabular(options, HELD_OUT, kind, 0.0, [5000]), 0
    rows = [
        [case, *(f"{g[:, i].mean():+.1f} ({g[:, i].min():+.1f})" for g in found.values())]
        for case, (found, i) in cases.items()
    ]
    harness.table([kind.capitalize(), *clean], rows)
    curves = {model: found.mean(axis=0) for model, found in clean.items()}
    title = f"{kind.capitalize()}, {len(names)} tabular sets"
    return title, "points of 3-NN accuracy", AMOUNTS, curves | {"No learning": [0] * len(AMOUNTS)}


def embeddings_tables(options):
    """Print the results on sentence embeddings, and return their panel of the picture."""
    models = [*OURS, *CLICK_PEERS, "No learning"]
    cases = [(model, {}) for model in models] + [("OnlineITML", {"rank": 64})]
    found = search_table(options, cases, CLICKS)
    search_table(options, [("No learning", {}), ("OnlineITML", {"rank": 512})], [0, 3000], 1536)

    makers = OURS | {"No learning": lambda: sm.OnlineITML(learning_rate=1e-12)}
    rows = [[name, correlation(options.data, make)] for name, make in makers.items()]
    harness.table(["Model", "STS-B, Spearman"], rows)
    curves = {model: [ten for _, ten in found[model][1:]] for model in models}
    return "Clicks on Banking77", "precision at 10, %", CLICKS[1:], curves


if __name__ == "__main__":
    options = harness.arguments(__doc__, bundled=True, seeds=2, jobs=2)
    panels = [tabular_table(options, kind) for kind in PEERS]
    if options.data:
        draw([*panels, embeddings_tables(options)])
    rows = [
        [name, *(np.mean([clicks_needed(make, k, n) for k in range(5)]) for n in (0, 2000, 20_000))]
        for name, make in OURS.items()
    ]
    harness.table(["Clicks needed", "New", "After 2,000 others", "After 20,000"], rows, digits=0)
