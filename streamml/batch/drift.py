"""Batch DRIFT: distance metric learning facilitated by disturbances."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import check_is_fitted

from .._base import checks
from .._kernels.state import Floats, Ints
from .._metric import geometry
from .._metric.rules.gaussians import Gaussians, collapse_threshold
from .._metric.rules.plain_drift import project
from ._base import LinearSolver, all_or_nothing
from ._descent import Accelerated, Objective, Stochastic, Triplets


def _neighbor_triplets(X: Floats, codes: Ints, n_targets: int, n_impostors: int) -> Ints:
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


def _accuracy(X: Floats, codes: Ints, matrix: Floats) -> float:
    """Return the share of the three nearest other rows that have a row's class."""
    points = X @ geometry.power(matrix, 0.5)
    search = NearestNeighbors(n_neighbors=min(3, len(X) - 1), algorithm="brute").fit(points)
    return float(np.mean(codes[search.kneighbors(return_distance=False)] == codes[:, None]))


def _mended(X: Floats, codes: Ints, matrix: Floats) -> Floats:
    """Return a matrix that has lost most directions with as much of the identity as helps, if any.

    Where impostors are nearer than targets in every direction, the objective is least without them.
    """
    values = np.linalg.eigvalsh(matrix)
    if not values.sum() > 0 or 2 * np.count_nonzero(values > 1e-3 * values[-1]) > len(values):
        return matrix
    shares = 0.01, 0.1, 1.0, 10.0
    mixed = [matrix + share * values.mean() * np.eye(len(matrix)) for share in shares]
    own, *others = (_accuracy(X, codes, each) for each in (matrix, *mixed))
    if max(others) < own + 2 * math.sqrt(own * (1 - own) / len(X)) + 1e-9:
        return matrix
    warnings.warn(
        f"the best matrix has lost most directions, and {own:.0%} of the neighbours have a row's "
        f"class under it; a part of the identity was added, which makes that {max(others):.0%}",
        stacklevel=5,
    )
    return mixed[int(np.argmax(others))]


class DRIFT(LinearSolver):
    """Learns a Mahalanobis matrix together with a Gaussian disturbance of each target neighbour.

    Each iteration solves the alpha-step exactly, and then takes gradient steps on the matrix.

    Args:
        solver: "batch" uses the smoothed hinge of expected distances, and accelerated projected
            gradient. "stochastic" uses the hinge of sampled targets, a few triplets at a time.
        standardize: Scale each feature to unit variance first.
        disturbance: The variance of the prior Gaussian, in standardised units; the paper's lambda.
        kl_weight: The price of narrowing a Gaussian; the paper's lambda 1.
        loss_weight: The price of each violated triplet, for either solver; the paper's lambda 2.
        n_targets: The neighbours of its own class that `fit` takes for each row.
        n_impostors: The neighbours of other classes that it takes.
        max_iter: The most iterations.
        tol: Stop when an iteration changes the objective by less than this share.
        verbose: Print each iteration's change to standard error.
        random_state: Seeds the stochastic solver.

    Attributes:
        matrix_ (ndarray): The matrix, in the features' units.
        components_ (ndarray): A factor of it: `matrix_ == components_.T @ components_`.
        instances_ (ndarray): The rows of `fit`, or the distinct rows of `fit_triplets`.
        triplets_ (ndarray): Positions in `instances_` of each anchor, target and impostor.
        alpha_ (ndarray): Each triplet's dual variable.
        dual_sums_ (ndarray): For each instance, the sum of `alpha_` over triplets that target it.
        skeleton_ (ndarray): Positions of the instances whose dual sum is zero: the reliable ones.
        n_iter_ (int): The number of iterations.
        converged_ (bool): Whether `tol` was reached.

    Examples:
        >>> from sklearn import datasets, model_selection, neighbors, pipeline
        >>> from streamml import batch
        >>> X, y = datasets.load_wine(return_X_y=True)
        >>> knn = neighbors.KNeighborsClassifier()
        >>> model = pipeline.make_pipeline(batch.DRIFT(), knn)
        >>> print(model_selection.cross_val_score(model, X, y).mean().round(2))
        0.97
    """

    def __init__(
        self,
        *,
        solver: str = "batch",
        standardize: bool = True,
        disturbance: float = 0.1,
        kl_weight: float = 0.01,
        loss_weight: float = 0.003,
        n_targets: int = 3,
        n_impostors: int = 10,
        max_iter: int = 50,
        tol: float = 3e-3,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self._start(locals())

    def _check_options(self) -> None:
        super()._check_options()
        checks.choice("solver", self.solver, "batch", "stochastic")
        checks.real("disturbance", self.disturbance, 0)
        for name in "kl_weight", "loss_weight":
            checks.real(name, getattr(self, name))
        for name in "n_targets", "n_impostors":
            checks.integer(name, getattr(self, name))

    @all_or_nothing
    def fit(self, X: Any, y: Any) -> Self:
        """Learn from class labels, through triplets of Euclidean neighbours."""
        X, codes = self._labelled(X, y)
        return self._fit(X, _neighbor_triplets(X, codes, self.n_targets, self.n_impostors), codes)

    @all_or_nothing
    def fit_triplets(self, A: Any, P: Any, N: Any) -> Self:
        """Learn that each anchor in `A` is nearer to its row of `P` than to its row of `N`."""
        return self._fit(*self._members(A=A, P=P, N=N))

    def _fit(self, X: Floats, indices: Ints, codes: Ints | None = None) -> Self:
        # The best matrix is zero outside the span of the rows, so few rows make a small problem.
        centred = X - X.mean(axis=0)
        is_wide = len(X) < X.shape[1]
        span = np.linalg.svd(centred, full_matrices=False)[2] if is_wide else np.eye(X.shape[1])
        triplets = Triplets(centred @ span.T, indices)
        matrix, previous = np.eye(len(span)), np.inf
        seed = int(np.random.default_rng(self.random_state).integers(2**32))
        solver = Accelerated(matrix) if self.solver == "batch" else Stochastic(matrix, seed)
        objective = self._alpha_step(triplets, matrix)
        for iteration in range(1, self.max_iter + 1):
            matrix = solver.improve(objective)
            objective = self._alpha_step(triplets, matrix)
            value = objective(matrix)[0]
            if self._is_done(iteration, abs(previous - value) / value):
                break
            previous = value
        if codes is not None and (mended := _mended(triplets.X, codes, matrix)) is not matrix:
            objective = self._alpha_step(triplets, mended)
        gaussians = objective.gaussians
        self._warn_of_collapse(triplets, gaussians.spectrum)
        basis = gaussians.basis @ span
        self._gaussians: dict[str, Any] = gaussians._asdict() | {"basis": basis}
        self._set_factor(geometry.compose(np.sqrt(gaussians.spectrum), basis.T))
        self.instances_, self.triplets_ = X * self.scale_ + self.mean_, indices
        self.skeleton_ = np.flatnonzero(self.dual_sums_ == 0)
        return self

    def _alpha_step(self, triplets: Triplets, matrix: Floats) -> Objective:
        """Fit the Gaussians to the matrix, and return the objective that they make."""
        values, vectors = project(matrix)
        basis = np.ascontiguousarray(vectors.T)
        gaussians = Gaussians(values, basis, float(self.disturbance), float(self.kl_weight))
        limits = np.full(len(triplets), float(self.loss_weight))
        self.alpha_ = gaussians.alphas(triplets.targets, triplets.gaps(matrix) - 1, limits)
        self.dual_sums_ = np.bincount(triplets.targets, self.alpha_, len(triplets.X)).astype(float)
        return Objective(triplets, gaussians, self.dual_sums_, self.loss_weight)

    def _warn_of_collapse(self, triplets: Triplets, spectrum: Floats) -> None:
        mean_gap = triplets.gaps_gradient(np.full(len(triplets), 1 / len(triplets)))
        threshold = collapse_threshold(mean_gap)
        if self.disturbance >= threshold or spectrum.sum() == 0:
            warnings.warn(
                f"the matrix is at risk of collapsing to zero (its trace is {spectrum.sum():.3g}); "
                f"on these triplets, disturbance should be below {threshold:.3g}",
                stacklevel=2,
            )

    def covariance(self, instance: int) -> Floats:
        """Return the covariance of one of `instances_`, in the features' units."""
        check_is_fitted(self)
        covariance = Gaussians(**self._gaussians).covariance(self.dual_sums_[instance])
        return np.asarray(covariance * self.scale_ * self.scale_[:, None])
