"""How much squared distance each feature makes, by its own spread under a dense metric."""

from collections.abc import Hashable

import numpy as np

from .._encoder.encoder import Encoder
from .mahalanobis import MahalanobisMetric


def by_feature(dense: MahalanobisMetric, encoder: Encoder) -> dict[Hashable, float]:
    """Return an amount for each feature that has columns."""
    if encoder.is_linear:
        return _from_variances(dense, encoder)
    return _from_swaps(dense, encoder)


def _from_variances(dense: MahalanobisMetric, encoder: Encoder) -> dict[Hashable, float]:
    """Return the mean squared distance from the centre that each feature makes."""
    features = encoder.places()
    by_column = (dense.factor**2).sum(axis=0) * encoder.scaler.variances()
    found = {name: float(by_column[places].sum()) for name, places in features.items()}
    # The columns of one nominal feature are far from independent, so they are measured together.
    for name, deviations in encoder.category_deviations():
        squares = dense.parts(deviations, {name: features[name]})[name]
        found[name] = float(squares.mean())
    return found


def _from_swaps(dense: MahalanobisMetric, encoder: Encoder) -> dict[Hashable, float]:
    """Return the squared distance by which the sampled rows move, if they swap a feature."""
    rows = encoder.scaler.sample
    donors = np.roll(rows, len(rows) // 2, axis=0)
    found = {}
    for name, places in encoder.places().items():
        moves = encoder.swap_moves(rows, donors, places)
        found[name] = float((dense.lengths(moves) ** 2).sum())
    return found
