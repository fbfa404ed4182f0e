"""Offline solvers, as scikit-learn estimators. They need the `batch` extra."""

from .._extras import require

require("batch", "sklearn")

from ._drift import DRIFT  # noqa: E402
from ._itml import ITML  # noqa: E402
from ._kernel_itml import KernelITML  # noqa: E402

__all__ = ["DRIFT", "ITML", "KernelITML"]
