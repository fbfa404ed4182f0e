"""ITML in the feature space of a kernel."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from .._base import checks
from .._base.options import MOST_REDUCED
from .._kernels.state import Floats, Ints
from .itml import Bregman

MOST_POINTS = 2000


class KernelITML(Bregman):
    """Learns a kernel, and so a distance that no linear map can give.

    The learned kernel differs from the given one only within the span of the constrained rows, so
    this is `ITML` in an orthonormal basis of that span. A sweep is quadratic in their number for
    each constraint, and more than 2,000 distinct constrained rows are refused.

    It takes the options of `ITML`, except `prior`, and these:

    Args:
        kernel: "rbf", "linear", "polynomial", or a function from two arrays of rows to their
            kernel matrix. It sees standardised rows, unless `standardize` is False.
        kernel_gamma: The factor on squared distances in "rbf", and on products in "polynomial".
            By default, one over the number of features.
        degree: The degree of "polynomial".
        coef0: The constant of "polynomial".

    Examples:
        >>> from sklearn import datasets, model_selection, neighbors, pipeline
        >>> from streamml import batch
        >>> X, y = datasets.load_wine(return_X_y=True)
        >>> knn = neighbors.KNeighborsClassifier()
        >>> model = pipeline.make_pipeline(batch.KernelITML(random_state=0), knn)
        >>> print(model_selection.cross_val_score(model, X, y).mean().round(2))
        0.98
    """

    _MOST_FEATURES = MOST_REDUCED

    def __init__(
        self,
        *,
        kernel: str | Callable[[Floats, Floats], Floats] = "rbf",
        kernel_gamma: float | None = None,
        degree: int = 3,
        coef0: float = 1.0,
        standardize: bool = True,
        gamma: float = 1.0,
        similar_within: float | None = None,
        dissimilar_beyond: float | None = None,
        margin: float = 1.0,
        n_constraints: int | None = None,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self._start(locals())

    def _check_options(self) -> None:
        super()._check_options()
        if not callable(self.kernel):
            checks.choice("kernel", self.kernel, "rbf", "linear", "polynomial", "poly")
        if self.kernel_gamma is not None:
            checks.real("kernel_gamma", self.kernel_gamma)
        checks.integer("degree", self.degree)
        checks.real("coef0", self.coef0, 0)

    def _given(self, X: Floats, Y: Floats) -> Floats:
        if callable(self.kernel):
            values = np.asarray(self.kernel(X, Y), float)
            if values.shape != (len(X), len(Y)):
                raise ValueError("kernel must map two arrays of rows to their kernel matrix")
            return values
        settings = {"gamma": self.kernel_gamma, "degree": self.degree, "coef0": self.coef0}
        return np.asarray(pairwise_kernels(X, Y, self.kernel, filter_params=True, **settings))

    def _fit_pairs(self, X: Floats, pairs: Ints, signs: Floats) -> Self:
        used, places = np.unique(pairs, return_inverse=True)
        return super()._fit_pairs(X[used], places.reshape(pairs.shape), signs)

    def _coordinates(self, X: Floats) -> tuple[Floats, Floats]:
        if len(X) > MOST_POINTS:
            raise ValueError(
                f"the constraints use {len(X):,} distinct rows, and the limit is {MOST_POINTS:,}; "
                "lower n_constraints, or fit a sample"
            )
        values, vectors = np.linalg.eigh(self._given(X, X))
        if not values[0] >= -1e-6 * values[-1]:
            raise ValueError("kernel must be positive semidefinite")
        kept = values >= 1e-12 * values[-1]
        roots = np.sqrt(np.maximum(values[kept], 1e-300))
        self._support, self._basis = X, vectors[:, kept] / roots
        return vectors[:, kept] * roots, np.eye(len(roots))

    def _set_factor(self, factor: Floats) -> None:
        self._factor, self._n_features_out = factor, len(factor)

    def _in_span(self, X: Floats) -> Floats:
        return np.asarray(self._given(X, self._support) @ self._basis)

    def _learned(self, X: Floats, Y: Floats) -> Floats:
        left, right = self._in_span(X), self._in_span(Y)
        learned = (left @ self._factor.T) @ (right @ self._factor.T).T
        return np.asarray(self._given(X, Y) - left @ right.T + learned)

    def transform(self, X: Any) -> Floats:
        """Map rows into the span of the constrained rows, under the learned distance.

        What lies outside that span is dropped; `pairwise_distances` keeps it.
        """
        return np.asarray(self._in_span(self._standardised(X)) @ self._factor.T)

    def pairwise_kernel(self, X: Any, Y: Any = None) -> Floats:
        """Return the learned kernel between any rows. `Y` defaults to `X`."""
        return self._learned(self._standardised(X), self._standardised(X if Y is None else Y))

    def pairwise_distances(self, X: Any, Y: Any = None) -> Floats:
        """Return the learned distances between any rows. `Y` defaults to `X`."""
        rows = self._standardised(X), self._standardised(X if Y is None else Y)
        chunks = (np.split(own, range(64, len(own), 64)) for own in rows)
        first, second = (np.hstack([self._learned(c, c).diagonal() for c in own]) for own in chunks)
        squared = np.maximum(first[:, None] + second - 2 * self._learned(*rows), 0)
        if Y is None:
            np.fill_diagonal(squared, 0)
        return np.asarray(np.sqrt(squared))
