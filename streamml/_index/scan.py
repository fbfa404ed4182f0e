"""The one pass over an index's rows that a search makes."""

from typing import Any

from .._kernels.numba_ext.jit import reordering_kernel


@reordering_kernel
def add_products(rows: Any, weights: Any, floors: Any, share: Any, out: Any) -> None:
    """Write rows @ weights + share * floors. Four streams of reads keep the memory busiest."""
    last, quarter = len(rows) - 1, (len(rows) + 3) // 4
    for i in range(quarter):
        j, k, m = min(i + quarter, last), min(i + 2 * quarter, last), min(i + 3 * quarter, last)
        first, second, third, fourth = rows[i], rows[j], rows[k], rows[m]
        a, b, c, d = share * floors[i], share * floors[j], share * floors[k], share * floors[m]
        for at in range(len(weights)):
            a += first[at] * weights[at]
            b += second[at] * weights[at]
            c += third[at] * weights[at]
            d += fourth[at] * weights[at]
        out[i], out[j], out[k], out[m] = a, b, c, d
