"""Offline solvers, as scikit-learn estimators. They need the `batch` extra."""

from .._base.extras import require
from .._persistence import old_pickles

require("batch", "sklearn")

from .drift import DRIFT  # noqa: E402
from .itml import ITML  # noqa: E402
from .kernel_itml import KernelITML  # noqa: E402

__all__ = ["DRIFT", "ITML", "KernelITML"]

old_pickles.register(
    {
        "batch._drift.DRIFT": DRIFT,
        "batch._itml.ITML": ITML,
        "batch._kernel_itml.KernelITML": KernelITML,
    }
)
