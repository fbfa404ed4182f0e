"""Offline solvers, as scikit-learn estimators. They need the `batch` extra."""

from .._base import checks
from .._persistence.upgrade import register_old_paths

checks.installed("batch", "sklearn")

from .drift import DRIFT  # noqa: E402
from .itml import ITML  # noqa: E402
from .kernel_itml import KernelITML  # noqa: E402

__all__ = ["DRIFT", "ITML", "KernelITML"]

register_old_paths(
    {
        "batch._drift.DRIFT": DRIFT,
        "batch._itml.ITML": ITML,
        "batch._kernel_itml.KernelITML": KernelITML,
    }
)
