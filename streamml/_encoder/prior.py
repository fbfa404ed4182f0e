"""A metric as plain arrays, and as the prior that a learner starts from."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import shown
from .._kernels.state import Floats
from .frames import as_frame
from .landmarks import rbf
from .values import n_axes


@dataclasses.dataclass(frozen=True, eq=False)
class Projection:
    """A snapshot of a metric: `X @ components.T + offset` has its distances as Euclidean ones.

    Get one from `learner.export()`. It is also a valid `prior=`.

    Attributes:
        features: The columns of X, in order. A category's column is named "feature=value" and
            holds 0 or 1.
        components: One row for each output, in the features' own units.
        offset: One value for each output. It centres them, and does not affect distances.
        center: The value to put in each column where a feature is missing.
        constant: The features that never varied. As a prior, it leaves their scales to be learned.
        landmarks: None, or the rows of a learner with `landmarks=`. Then `components` maps a row's
            kernel values, which are `exp(-|(x - landmark) * inverse_scale|^2)`.
        inverse_scale: One value for each feature, if there are landmarks.
    """

    features: list[Hashable]
    components: Floats
    offset: Floats
    center: Floats
    constant: tuple[Hashable, ...] = ()
    landmarks: Floats | None = None
    inverse_scale: Floats | None = None

    @property
    def matrix(self) -> Floats:
        """The Mahalanobis matrix, which SciPy and scikit-learn call `VI`."""
        rows = np.diag(self.components) if self._is_diagonal else self.components
        return rows.T @ rows

    @property
    def _is_diagonal(self) -> bool:
        """Whether `components` is only a diagonal, as in the prior from a diagonal learner."""
        return np.ndim(self.components) == 1

    def transform(self, X: Any) -> Floats:
        """Project rows. NaN stands for a missing value.

        The columns of a frame, a pandas Series or a dict are found by their names. Those of an
        array must be in the order of `features`.
        """
        rows = by_name(X, self.features)
        if rows.shape[-1:] != (len(self.features),):
            raise ValueError(f"X must have {len(self.features)} columns, not shape {rows.shape}")
        rows = np.where(np.isnan(rows), self.center, rows)
        if self.landmarks is not None and self.inverse_scale is not None:
            scaled = (rows - self.center) * self.inverse_scale
            landmarks = (self.landmarks - self.center) * self.inverse_scale
            kernel = rbf(scaled.reshape(-1, len(self.features)), landmarks)
            rows = kernel.reshape(*rows.shape[:-1], len(landmarks))
        if self._is_diagonal:
            return rows * self.components + self.offset
        return rows @ self.components.T + self.offset

    def __repr__(self) -> str:
        return f"Projection({len(self.features)} features to {len(self.components)} outputs)"


def by_name(X: Any, features: Sequence[Hashable]) -> Floats:
    """Return rows as an array with these features for its columns.

    Where just one of the two has names, the columns are taken as they come. Positions are no names.
    """
    frame = as_frame(X)
    is_named_row = isinstance(X, Mapping) or nw.dependencies.is_pandas_series(X)
    if frame is None and not is_named_row:
        return np.asarray(X, float)
    given: Mapping[Any, Any] = dict(X.items()) if frame is None else frame.to_dict()
    lacking = [name for name in features if name not in given]
    if not lacking:
        names = list(features)
    elif _are_positions(list(given)) or _are_positions(features):
        names = list(given)
    else:
        raise ValueError(
            f"X lacks the columns {shown(lacking)}; it has {shown(list(given))}. A category's "
            "column holds 0 or 1, as pandas.get_dummies(X, prefix_sep='=') makes it"
        )
    if frame is None:
        return np.array([given[name] for name in names], float)
    return np.column_stack([given[name].cast(nw.Float64).to_numpy() for name in names])


def _are_positions(names: Sequence[Hashable]) -> bool:
    return list(names) == list(range(len(names)))


def reordered(projection: Projection, order: list[int]) -> Projection:
    """Return the same map, for its features in another order. Its components must be a matrix."""
    features = [projection.features[place] for place in order]
    moved = dataclasses.replace(projection, features=features, center=projection.center[order])
    if projection.landmarks is None or projection.inverse_scale is None:
        return dataclasses.replace(moved, components=projection.components[:, order])
    landmarks = projection.landmarks[:, order]
    return dataclasses.replace(
        moved, landmarks=landmarks, inverse_scale=projection.inverse_scale[order]
    )


NAMED = ("identity", "inverse_covariance")
Prior = str | Floats | Projection | None


@runtime_checkable
class _Model(Protocol):
    """A model that answers questions with a learner, such as a classifier."""

    @property
    def learner(self) -> object: ...


@runtime_checkable
class _Exporter(Protocol):
    """A learner or an offline solver."""

    def export(self) -> Projection: ...


@runtime_checkable
class _OnlineLearner(Protocol):
    """A learner that can give a diagonal metric as one flat array, and not as a large matrix."""

    def _as_prior(self) -> Projection: ...


def _as_floats(value: object, argument: str) -> Floats:
    try:
        return np.array(value, float)
    except (TypeError, ValueError):
        raise TypeError(f"{argument} must be a square matrix, not {shown(value)}") from None


def checked_matrix(value: object, argument: str, *, definite: bool = True) -> Floats:
    """Return a copy of a symmetric positive definite, or semidefinite, matrix."""
    matrix = _as_floats(value, argument)
    is_square = matrix.ndim == 2 and 0 < len(matrix) == matrix.shape[1]
    if not is_square or not np.isfinite(matrix).all():
        raise ValueError(f"{argument} must be a finite square matrix; its shape is {matrix.shape}")

    # With ones on the diagonal, the tolerances hold whatever the features' units are.
    diagonal = matrix.diagonal()
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    unitless = matrix / np.outer(scale, scale)
    if not np.allclose(unitless, unitless.T, rtol=0, atol=1e-6):
        raise ValueError(f"{argument} must be symmetric")
    least_eigenvalue = np.linalg.eigvalsh(unitless)[0]
    if definite and least_eigenvalue <= 1e-14:
        raise ValueError(
            f"{argument} must be positive definite; add a small multiple of the identity"
        )
    if least_eigenvalue <= -1e-9:
        raise ValueError(f"{argument} must be positive semidefinite")
    return (matrix + matrix.T) / 2


def frozen(prior: object) -> Prior:
    """Check a `prior=` and turn a model into plain arrays, which River's clone does not reset."""
    if prior is None:
        return None
    if isinstance(prior, str):
        if prior not in NAMED:
            raise ValueError(f"prior must be one of {NAMED}, a matrix or a model, not {prior!r}")
        return prior
    if isinstance(prior, _Model):
        return frozen(prior.learner)
    if isinstance(prior, Projection):
        return _checked_projection(prior)
    if isinstance(prior, _Exporter):
        return _from_learner(prior)
    return _from_array(prior)


def _refuse_landmarks(landmarks: object) -> None:
    if landmarks is not None:
        raise ValueError("prior must be linear in the features, so it cannot have landmarks")


def _checked_projection(prior: Projection) -> Projection:
    _refuse_landmarks(prior.landmarks)
    has_each_column = np.shape(prior.components)[-1:] == (len(prior.features),)
    if not has_each_column or not np.isfinite(prior.components).all():
        raise ValueError("prior must have finite components, with a column for each feature")
    return prior


def _from_learner(learner: _Exporter) -> Projection:
    _refuse_landmarks(getattr(learner, "landmarks", None))  # an option that only some have
    export = learner._as_prior if isinstance(learner, _OnlineLearner) else learner.export  # noqa: SLF001
    projection = export()
    if not projection.features:
        raise ValueError("prior is a model that has not learned anything")
    return projection


def _from_array(prior: Any) -> Floats | Projection:
    """Take a flat array as the matrix's diagonal, and a wide one as the map to fewer outputs."""
    values = _as_floats(prior, "prior")
    is_named = nw.dependencies.is_pandas_series(prior) or nw.dependencies.is_pandas_dataframe(prior)
    is_wide = values.ndim == 2 and 0 < len(values) < values.shape[1]
    if n_axes(prior) == 1:
        if not (len(values) and np.isfinite(values).all() and (values > 0).all()):
            raise ValueError("prior must be positive and finite, if it is a diagonal")
        components = np.sqrt(values)
    elif is_wide:
        if not np.isfinite(values).all() or not values.any():
            raise ValueError("prior must be finite, and not all zeros")
        components = values
    elif is_named:  # only a projection can carry the names
        components = np.linalg.cholesky(checked_matrix(values, "prior")).T
    else:
        return checked_matrix(values, "prior")
    width = components.shape[-1]
    features: list[Hashable] = list(prior.keys() if is_named else range(width))
    zeros = np.zeros(width)
    return Projection(features, components, offset=zeros, center=zeros)


def names_of(prior: Prior) -> list[Hashable] | None:
    """Return the names that a given prior carries. Positions 0, 1, 2... are not names."""
    if isinstance(prior, Projection) and not _are_positions(prior.features):
        return prior.features
    return None


def size_of(prior: Prior) -> int:
    """Return the number of columns of a given prior, or 0 for a named one."""
    if isinstance(prior, Projection):
        return len(prior.features)
    return len(prior) if isinstance(prior, np.ndarray) else 0


def constant_in(prior: Prior) -> list[int]:
    """Return the columns of a given prior whose features never varied."""
    if not isinstance(prior, Projection):
        return []
    constant = set(prior.constant)
    return [place for place, name in enumerate(prior.features) if name in constant]
