"""What the offline solvers share: reading input, reporting progress, and being pickled."""

import copy
import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base import checks
from .._base.checks import LARGEST
from .._base.options import MOST_FULL
from .._encoder import arguments, frames
from .._encoder.prior import Projection
from .._kernels.state import Floats, Ints
from .._persistence.upgrade import VERSION, upgraded

_F = TypeVar("_F", bound=Callable[..., Any])
# The private results of a fit, by their keys in a pickle.
_LEARNED = {
    "outputs": "_n_features_out",
    "support": "_support",
    "basis": "_basis",
    "factor": "_factor",
    "gaussians": "_gaussians",
    "constant": "_constant",
}


def all_or_nothing(fit: _F) -> _F:
    """Make a fit that fails leave the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *arguments, **keywords)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(_F, guarded)


class Solver(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Reads and standardises arrays, and reports on iterations."""

    _MOST_FEATURES = MOST_FULL

    standardize: bool
    max_iter: int
    tol: float
    verbose: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        learned = {}
        for key, name in _LEARNED.items():
            if name in attributes:
                learned[key] = attributes.pop(name)
        return {"format_version": VERSION, "attributes": attributes, "learned": learned}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded("offline solver", state)
        learned = {_LEARNED[key]: value for key, value in state["learned"].items()}
        super().__setstate__(state["attributes"] | learned)

    def __sklearn_clone__(self) -> Self:
        """Keep a fitted prior, which scikit-learn would reset like any nested estimator."""
        twin: Self = super().__sklearn_clone__()
        if hasattr(getattr(self, "prior", None), "export"):
            twin.prior = copy.deepcopy(self.prior)
        return twin

    def _check_options(self) -> None:
        checks.flag("standardize", self.standardize)
        checks.integer("max_iter", self.max_iter)
        checks.real("tol", self.tol, 0)

    def _read_labelled(self, X: Any, y: Any) -> tuple[Floats, Ints]:
        """Read labelled rows; return them standardised, and their class codes."""
        self._check_options()
        self._note_names(X)
        X, y = validate_data(self, X, y, dtype=float, ensure_min_samples=2)
        type_of_target(y, raise_unknown=True)
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if len(sizes) < 2 or sizes.max() < 2:
            raise ValueError("y must have more than one class, and a class of two or more rows")
        return self._fit_scale(X), codes

    def _read_constraints(self, **members: Any) -> tuple[Floats, Ints]:
        """Read an array of rows for each member of the constraints.

        Return the distinct rows, standardised, and each constraint's positions among them.
        """
        self._check_options()
        arrays: dict[str, Floats] = {}
        for name, X in members.items():
            is_first = not arrays  # which sets the features that the others must have
            if is_first:
                self._note_names(X)
            arrays[name] = validate_data(self, self._in_own_order(X), dtype=float, reset=is_first)
        arguments.same_length(**arrays)
        rows, positions = np.unique(np.vstack(list(arrays.values())), axis=0, return_inverse=True)
        return self._fit_scale(rows), positions.reshape(len(arrays), -1).T

    def _note_names(self, X: Any) -> None:
        """Keep a frame's names that are not text, which scikit-learn passes over."""
        frame = frames.as_frame(X)
        names = [] if frame is None else list(frame.columns)
        self._other_names = [] if all(isinstance(name, str) for name in names) else names

    def _in_own_order(self, X: Any) -> Any:
        """Return a frame that has such names with its columns in the order of the fit."""
        names = getattr(self, "_other_names", [])  # which older pickles lack
        if names and frames.as_frame(X) is not None and set(X.columns) == set(names):
            return X[names]
        return X

    def _fit_scale(self, X: Floats) -> Floats:
        """Set each feature's mean and scale, and return the standardised rows."""
        if X.shape[1] > self._MOST_FEATURES:
            raise ValueError(
                f"{X.shape[1]:,} features pass the limit of {self._MOST_FEATURES:,} for a full "
                "matrix; reduce them first, or use an online learner with rank="
            )
        if np.abs(X).max() > LARGEST:
            raise ValueError(f"X has a value that is not within ±{LARGEST:g}; rescale it")
        is_constant = np.ptp(X, axis=0) == 0
        self._constant = np.flatnonzero(is_constant).tolist()
        if self.standardize:
            self.mean_ = X.mean(axis=0)
            self.scale_ = np.where(is_constant, 1.0, X.std(axis=0))
        else:
            self.mean_ = np.zeros(X.shape[1])
            self.scale_ = np.ones(X.shape[1])
        return (X - self.mean_) / self.scale_

    def _standardised(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, self._in_own_order(X), dtype=float, reset=False)
        return (X - self.mean_) / self.scale_

    def _has_converged(self, iteration: int, change: float) -> bool:
        """Note an iteration's relative change; warn if it is the last and still too large."""
        self.n_iter_ = iteration
        self.converged_ = bool(change <= self.tol)
        name = type(self).__name__
        if self.verbose:
            print(f"{name}: iteration {iteration}, change {change:.2e}", file=sys.stderr)
        if not self.converged_ and iteration == self.max_iter:
            warnings.warn(
                f"{name} did not converge in {iteration} iterations: the change is {change:.2g}, "
                f"and tol is {self.tol:g}. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self.converged_


class LinearSolver(Solver):
    """A solver whose result is a Mahalanobis matrix."""

    def _set_factor(self, factor: Floats) -> None:
        """Keep a factor that was learned on standardised rows, in the features' units."""
        self.components_ = factor / self.scale_
        self.matrix_ = self.components_.T @ self.components_
        self._n_features_out = len(factor)

    def transform(self, X: Any) -> Floats:
        """Map rows to where Euclidean distances are the learned ones."""
        z = self._standardised(X)
        factor = self.components_ * self.scale_
        return np.asarray(z @ factor.T)

    def export(self) -> Projection:
        """Return the metric as a matrix and an offset."""
        check_is_fitted(self)
        by_sklearn: Any = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        names = list(getattr(self, "_other_names", [])) or by_sklearn.tolist()
        offset = -(self.components_ @ self.mean_)
        constant_columns = getattr(self, "_constant", [])  # which older pickles lack
        constant = tuple(names[column] for column in constant_columns)
        return Projection(names, self.components_.copy(), offset, self.mean_.copy(), constant)
