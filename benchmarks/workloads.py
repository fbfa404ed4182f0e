"""The synthetic workloads on which the targets are stated."""

import numpy as np


def as_dicts(X):
    names = [f"f{i}" for i in range(X.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in X.tolist()]


def with_noise(X, columns, seed=0):
    """X with `columns` irrelevant Gaussian features appended."""
    return np.hstack([X, np.random.default_rng(seed).normal(size=(len(X), columns))])


def _units(rng, d):
    return 10 ** rng.uniform(-2, 3, d)


def switching(n=6000, d=20, switch=3000, seed=0):
    """Four classes set by four features; at `switch`, four other features take over."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, d))
    R = np.vstack([Z[:switch, :4], Z[switch:, 4:8]])
    y = 2 * (R[:, 0] + R[:, 1] > 0) + (R[:, 2] * R[:, 3] > 0)
    return Z * _units(rng, d), y.tolist()


def matches(n=4000, d=20, seed=0):
    """Record pairs, 10% of them matches that agree on five hidden directions: (A, B, is_match)."""
    rng = np.random.default_rng(seed)
    A, B = rng.normal(size=(2, n, d))
    same = rng.random(n) < 0.1
    spread = np.r_[np.full(5, 0.25), np.full(d - 5, 1.4)]
    B[same] = A[same] + spread * rng.normal(size=(same.sum(), d))
    mix = np.linalg.qr(rng.normal(size=(d, d)))[0] * _units(rng, d)
    return A @ mix, B @ mix, same.tolist()


def clicks(items=1000, n=2000, d=20, seed=0):
    """Of the ten Euclidean-nearest items, the one nearest in four hidden directions is clicked.

    Returns the items, (query, clicked, skipped) triplets, 200 test queries and their true top ten.
    """
    rng = np.random.default_rng(seed)
    stock = rng.normal(size=(items, d))
    taste = np.linalg.qr(rng.normal(size=(d, d)))[0][:, :4]
    triplets = []
    for query in rng.normal(size=(n, d)):
        shown = np.argsort(((stock - query) ** 2).sum(1))[:10]
        clicked = shown[(((stock[shown] - query) @ taste) ** 2).sum(1).argmin()]
        triplets.append([query, stock[clicked], stock[rng.choice(shown[shown != clicked])]])
    queries = rng.normal(size=(200, d))
    truth = [np.argsort((((stock - q) @ taste) ** 2).sum(1))[:10].tolist() for q in queries]
    return stock, np.array(triplets), queries, truth


def regression(n=3000, d=20, seed=0):
    """A nonlinear target of four features, with unit noise."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, d))
    y = 10 * np.sin(Z[:, 0]) + 5 * Z[:, 1] * Z[:, 2] + 3 * Z[:, 3] + rng.normal(size=n)
    return Z * _units(rng, d), y.tolist()


def changing(second, d=20, seed=0):
    """Like `switching`, but row t follows the second concept with probability `second[t]`."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(len(second), d))
    R = np.where(rng.random((len(second), 1)) < second[:, None], Z[:, 4:8], Z[:, :4])
    y = 2 * (R[:, 0] + R[:, 1] > 0) + (R[:, 2] * R[:, 3] > 0)
    return Z * _units(rng, d), y.tolist()


def embeddings(n=5000, d=768, nuisance=40, seed=0):
    """Ten classes of two clusters each in 16 hidden directions, under stronger nuisance ones."""
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(d, 16 + nuisance)))[0]
    clusters = rng.integers(20, size=n)
    signal = rng.normal(size=(20, 16))[clusters] + 0.6 * rng.normal(size=(n, 16))
    hidden = np.hstack([signal, 2 * rng.normal(size=(n, nuisance))])
    return hidden @ axes.T + 0.3 * rng.normal(size=(n, d)), (clusters % 10).tolist()


def mixed(n=4000, seed=0):
    """Dicts whose class depends on a colour, a flag and a size, among irrelevant features."""
    rng = np.random.default_rng(seed)
    colours, rows, labels = ["red", "teal", "grey", "gold", "blue"], [], []
    for _ in range(n):
        colour, flag, size = int(rng.integers(5)), bool(rng.integers(2)), rng.normal()
        noise = {f"noise{i}": 100 * rng.normal() for i in range(4)}
        noise |= {f"code{i}": f"c{rng.integers(6)}" for i in range(3)}
        rows.append({"colour": colours[colour], "flag": flag, "size": 1e4 * size, **noise})
        labels.append((colour + flag + int(size > 0)) % 3)
    return rows, labels


def triplets(n, d, seed=0):
    """Anchors, positives and negatives. A positive is close in a third of the features."""
    anchors, offsets, negatives = np.random.default_rng(seed).normal(size=(3, n, d))
    positives = anchors + offsets * np.where(np.arange(d) < d // 3, 0.5, 1.7)
    return anchors, positives, negatives
