"""Making pairs and triplets from class labels, as each paper's experiments do."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from .._kernels.state import Floats, Ints


def random_pairs(codes: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw pairs of rows, half within a class and half across.

    Return their positions, and their signs: +1 within a class, and -1 across.
    """
    # Work on the rows in order of class, where each row's class is a range.
    order = np.argsort(codes, kind="stable")
    sizes = np.bincount(codes)
    class_start = (np.cumsum(sizes) - sizes)[codes[order]]
    class_size = sizes[codes[order]]

    # A similar row lies some steps on, around that range.
    within = rng.choice(np.flatnonzero(class_size > 1), count - count // 2)
    place_in_class = within - class_start[within] + rng.integers(1, class_size[within])
    similar = class_start[within] + place_in_class % class_size[within]
    # A dissimilar one lies past its end, around all the rows.
    across = rng.integers(len(codes), size=count // 2)
    dissimilar = (class_start[across] + rng.integers(class_size[across], len(codes))) % len(codes)

    pairs = np.column_stack([np.r_[within, across], np.r_[similar, dissimilar]])
    signs = np.r_[np.ones(len(within)), -np.ones(len(across))]
    shuffled = rng.permutation(count)
    return order[pairs][shuffled], signs[shuffled]


def neighbor_triplets(X: Floats, codes: Ints, n_targets: int, n_impostors: int) -> Ints:
    """Return (anchor, target, impostor) for each row, with all its targets and impostors.

    Targets are a row's nearest of its own class, and impostors its nearest of other classes.
    """
    triplets = []
    for code in np.flatnonzero(np.bincount(codes) > 1):
        own = np.flatnonzero(codes == code)
        others = np.flatnonzero(codes != code)
        targets = own[nearest_rows(X[own], min(n_targets, len(own) - 1))]
        impostors = others[nearest_rows(X[others], min(n_impostors, len(others)), X[own])]
        grid = np.broadcast_arrays(own[:, None, None], targets[:, :, None], impostors[:, None, :])
        triplets.append(np.stack(grid, axis=-1).reshape(-1, 3))
    return np.vstack(triplets)


def nearest_rows(X: Floats, count: int, queries: Floats | None = None) -> Ints:
    """Return the positions of each query's nearest rows, or of each row's nearest other rows."""
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(X)
    return search.kneighbors(queries, return_distance=False)
