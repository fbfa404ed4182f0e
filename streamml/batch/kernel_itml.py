"""ITML in the feature space of a kernel (Davis, Kulis, Jain, Sra and Dhillon, ICML 2007).

The authors show that the learned kernel has the form

    k~(x, y) = k(x, y) + sum_ij sigma_ij k(x, x_i) k(y, x_j),

so it differs from the given one only within the span of the constrained rows x_i. They update
sigma. Here the span gets an orthonormal basis, in which a row has the coordinates c(x), and ITML
learns a matrix A = L'L there. That is the same kernel:

    k~(x, y) = k(x, y) - c(x) . c(y) + L c(x) . L c(y).
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels

from .._base import checks
from .._base.options import MOST_REDUCED
from .._kernels.state import Floats, Ints
from .itml import Bregman

MOST_POINTS = 2000  # distinct constrained rows
_CHUNK = 64  # rows whose kernel matrix is made at a time, where only its diagonal is wanted


class KernelITML(Bregman):
    """Learns a kernel, and so a distance that no linear map can give.

    This is the kernel form of Davis, Kulis, Jain, Sra and Dhillon, *Information-Theoretic Metric
    Learning*, ICML 2007. It is `ITML` within the span of the constrained rows, with the given
    kernel as its prior. Each projection is quadratic in the number of those rows, and more than
    2,000 distinct ones are refused.

    Args:
        kernel: "rbf", "linear", "polynomial", or a function from two arrays of rows to their
            kernel matrix. It sees standardised rows, unless `standardize` is False.
        kernel_gamma: The factor on squared distances in "rbf", and on products in "polynomial".
            By default, one over the number of features.
        degree: The degree of "polynomial".
        coef0: The constant of "polynomial".
        standardize: Scale each feature to unit variance first.
        gamma: The price of slack. Infinity allows none, and needs pairs that can all be met.
        similar_within: The distance within which a similar pair should lie. By default, the 5th
            percentile of the distances under the given kernel.
        dissimilar_beyond: The distance beyond which a dissimilar pair should lie. By default,
            the 95th percentile.
        margin: For triplets, the gap to ask for between the two squared distances.
        n_constraints: The number of pairs that `fit` draws. By default 20 c^2, for c classes.
        max_iter: The most sweeps over the constraints.
        tol: Stop when a sweep changes the duals by less than this share of their sum.
        verbose: Print each sweep's change to standard error.
        random_state: Seeds the pairs that `fit` draws.

    Attributes:
        bounds_ (ndarray): The two distances that were used for pairs.
        duals_ (ndarray): Each constraint's dual variable.
        n_iter_ (int): The number of sweeps.
        converged_ (bool): Whether `tol` was reached.

    Examples:
        The accuracy of five nearest neighbours on wines, under the learned distance:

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
        self.kernel = kernel
        self.kernel_gamma = kernel_gamma
        self.degree = degree
        self.coef0 = coef0
        self.standardize = standardize
        self.gamma = gamma
        self.similar_within = similar_within
        self.dissimilar_beyond = dissimilar_beyond
        self.margin = margin
        self.n_constraints = n_constraints
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _check_options(self) -> None:
        super()._check_options()
        if not callable(self.kernel):
            checks.choice("kernel", self.kernel, "rbf", "linear", "polynomial", "poly")
        if self.kernel_gamma is not None:
            checks.real("kernel_gamma", self.kernel_gamma)
        checks.integer("degree", self.degree)
        checks.real("coef0", self.coef0, 0)

    def _given_kernel(self, X: Floats, Y: Floats) -> Floats:
        """Return k, between standardised rows."""
        if callable(self.kernel):
            values = np.asarray(self.kernel(X, Y), float)
            if values.shape != (len(X), len(Y)):
                raise ValueError("kernel must map two arrays of rows to their kernel matrix")
            return values
        settings = {"gamma": self.kernel_gamma, "degree": self.degree, "coef0": self.coef0}
        return np.asarray(pairwise_kernels(X, Y, self.kernel, filter_params=True, **settings))

    def _fit_pairs(self, X: Floats, pairs: Ints, signs: Floats) -> Self:
        """Fit in the span of just the rows that some pair uses."""
        used, positions = np.unique(pairs, return_inverse=True)
        return super()._fit_pairs(X[used], positions.reshape(pairs.shape), signs)

    def _coordinates(self, X: Floats) -> tuple[Floats, Floats]:
        if len(X) > MOST_POINTS:
            raise ValueError(
                f"the constraints use {len(X):,} distinct rows, and the limit is {MOST_POINTS:,}; "
                "lower n_constraints, or fit a sample"
            )
        # With K0 = V diag(values) V', the rows of V sqrt(values) have the products K0.
        values, vectors = np.linalg.eigh(self._given_kernel(X, X))
        if not values[0] >= -1e-6 * values[-1]:
            raise ValueError("kernel must be positive semidefinite")
        in_span = values >= 1e-12 * values[-1]  # K0 may be singular
        roots = np.sqrt(np.maximum(values[in_span], 1e-300))
        self._support = X
        self._basis = vectors[:, in_span] / roots
        return vectors[:, in_span] * roots, np.eye(len(roots))

    def _set_factor(self, factor: Floats) -> None:
        self._factor = factor
        self._n_features_out = len(factor)

    def _in_span(self, X: Floats) -> Floats:
        """Return c(x), for standardised rows."""
        return np.asarray(self._given_kernel(X, self._support) @ self._basis)

    def _learned_kernel(self, X: Floats, Y: Floats) -> Floats:
        """Return k~, between standardised rows."""
        left = self._in_span(X)
        right = self._in_span(Y)
        outside = self._given_kernel(X, Y) - left @ right.T
        inside = (left @ self._factor.T) @ (right @ self._factor.T).T
        return np.asarray(outside + inside)

    def _squared_norms(self, X: Floats) -> Floats:
        """Return k~(x, x), for standardised rows."""
        chunks = np.split(X, range(_CHUNK, len(X), _CHUNK))
        return np.hstack([self._learned_kernel(chunk, chunk).diagonal() for chunk in chunks])

    def transform(self, X: Any) -> Floats:
        """Map rows into the span of the constrained rows, under the learned distance.

        What lies outside that span is dropped; `pairwise_distances` keeps it.
        """
        return np.asarray(self._in_span(self._standardised(X)) @ self._factor.T)

    def pairwise_kernel(self, X: Any, Y: Any = None) -> Floats:
        """Return the learned kernel between any rows. `Y` defaults to `X`."""
        left = self._standardised(X)
        right = self._standardised(X if Y is None else Y)
        return self._learned_kernel(left, right)

    def pairwise_distances(self, X: Any, Y: Any = None) -> Floats:
        """Return the learned distances between any rows. `Y` defaults to `X`."""
        left = self._standardised(X)
        right = self._standardised(X if Y is None else Y)
        # d(x, y) = k~(x, x) + k~(y, y) - 2 k~(x, y)
        norms = self._squared_norms(left)[:, None] + self._squared_norms(right)
        squared = np.maximum(norms - 2 * self._learned_kernel(left, right), 0)
        if Y is None:
            np.fill_diagonal(squared, 0)
        return np.asarray(np.sqrt(squared))
