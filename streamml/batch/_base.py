"""What the offline solvers share."""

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
from .._encoder import arguments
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

    def _start(self, arguments: dict[str, Any]) -> None:
        """Take the constructor's `locals()`."""
        self.__dict__ |= {name: value for name, value in arguments.items() if name != "self"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        names = _LEARNED.items()
        learned = {key: attributes.pop(name) for key, name in names if name in attributes}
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

    def _labelled(self, X: Any, y: Any) -> tuple[Floats, Ints]:
        """Read labelled rows; return them standardised, and their class codes."""
        self._check_options()
        X, y = validate_data(self, X, y, dtype=float, ensure_min_samples=2)
        type_of_target(y, raise_unknown=True)
        _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
        if len(sizes) < 2 or sizes.max() < 2:
            raise ValueError("y must have more than one class, and a class of two or more rows")
        return self._fit_scale(X), codes

    def _members(self, **members: Any) -> tuple[Floats, Ints]:
        """Read constraints; return their distinct rows, standardised, and which is which."""
        self._check_options()
        numbered = enumerate(members.values())
        arrays = [validate_data(self, X, dtype=float, reset=i == 0) for i, X in numbered]
        arguments.same_length(**dict(zip(members, arrays, strict=True)))
        rows, places = np.unique(np.vstack(arrays), axis=0, return_inverse=True)
        return self._fit_scale(rows), places.reshape(len(arrays), -1).T

    def _fit_scale(self, X: Floats) -> Floats:
        if X.shape[1] > self._MOST_FEATURES:
            raise ValueError(
                f"{X.shape[1]:,} features pass the limit of {self._MOST_FEATURES:,} for a full "
                "matrix; reduce them first, or use an online learner with rank="
            )
        if np.abs(X).max() > LARGEST:
            raise ValueError(f"X has a value that is not within ±{LARGEST:g}; rescale it")
        self.mean_, self.scale_ = np.zeros(X.shape[1]), np.ones(X.shape[1])
        self._constant = np.flatnonzero(np.ptp(X, axis=0) == 0).tolist()
        if self.standardize:
            self.mean_ = X.mean(axis=0)
            self.scale_ = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)
        return (X - self.mean_) / self.scale_

    def _standardised(self, X: Any) -> Floats:
        check_is_fitted(self)
        return (validate_data(self, X, dtype=float, reset=False) - self.mean_) / self.scale_

    def _is_done(self, iteration: int, change: float) -> bool:
        """Note an iteration's relative change; warn if it is the last and still too large."""
        self.n_iter_, self.converged_ = iteration, bool(change <= self.tol)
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
        self.components_ = factor / self.scale_
        self.matrix_ = self.components_.T @ self.components_
        self._n_features_out = len(factor)

    def transform(self, X: Any) -> Floats:
        """Map rows to where Euclidean distances are the learned ones."""
        return np.asarray(self._standardised(X) @ (self.components_ * self.scale_).T)

    def export(self) -> Projection:
        """Return the metric as a matrix and an offset."""
        check_is_fitted(self)
        names: Any = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        offset = -(self.components_ @ self.mean_)
        constant = tuple(names[getattr(self, "_constant", [])].tolist())
        components, center = self.components_.copy(), self.mean_.copy()
        return Projection(names.tolist(), components, offset, center, constant)
