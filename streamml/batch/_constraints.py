"""Constraints from class labels."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from .._kernels.state import Floats, Ints


def random_pairs(codes: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw pairs of rows, half within a class and half across; return them and their signs."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, size = (np.cumsum(sizes) - sizes)[codes[order]], sizes[codes[order]]
    within = rng.choice(np.flatnonzero(size > 1), count - count // 2)
    shift = within - starts[within] + rng.integers(1, size[within])
    across = rng.integers(len(codes), size=count // 2)
    others = starts[across] + rng.integers(size[across], len(codes))
    first = np.r_[within, across]
    second = np.r_[starts[within] + shift % size[within], others % len(codes)]
    mixed = rng.permutation(count)
    signs = np.r_[np.ones(len(within)), -np.ones(len(across))]
    return order[np.c_[first, second]][mixed], signs[mixed]


def neighbor_triplets(X: Floats, codes: Ints, n_targets: int, n_impostors: int) -> Ints:
    """Pair each row's nearest rows of its own class with its nearest of other classes."""
    triplets = []
    for code in np.flatnonzero(np.bincount(codes) > 1):
        own, others = np.flatnonzero(codes == code), np.flatnonzero(codes != code)
        near = NearestNeighbors(n_neighbors=min(n_targets, len(own) - 1), algorithm="brute")
        far = NearestNeighbors(n_neighbors=min(n_impostors, len(others)), algorithm="brute")
        targets = own[near.fit(X[own]).kneighbors(return_distance=False)]
        impostors = others[far.fit(X[others]).kneighbors(X[own], return_distance=False)]
        grid = np.broadcast_arrays(own[:, None, None], targets[:, :, None], impostors[:, None, :])
        triplets.append(np.stack(grid, axis=-1).reshape(-1, 3))
    return np.vstack(triplets)
