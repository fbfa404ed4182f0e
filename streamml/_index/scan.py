"""The passes over an index's 8-bit codes that a search makes."""

from typing import Any

import numpy as np

from .._kernels.numba_ext.jit import reordering_kernel


@reordering_kernel
def multiply_codes(codes: Any, vectors: Any, out: Any) -> None:
    """Write vectors @ codes.T. Four streams of reads keep the memory busiest."""
    last, quarter = len(codes) - 1, (len(codes) + 3) // 4
    for i in range(quarter):
        j, k, m = min(i + quarter, last), min(i + 2 * quarter, last), min(i + 3 * quarter, last)
        first, second, third, fourth = codes[i], codes[j], codes[k], codes[m]
        for row in range(len(vectors)):
            vector = vectors[row]
            a = b = c = d = np.float32(0)
            for at in range(len(vector)):
                a += np.float32(first[at]) * vector[at]
                b += np.float32(second[at]) * vector[at]
                c += np.float32(third[at]) * vector[at]
                d += np.float32(fourth[at]) * vector[at]
            out[row, i], out[row, j], out[row, k], out[row, m] = a, b, c, d


@reordering_kernel
def add_square(products: Any, weight: float, units: Any, errors: Any, norms: Any) -> None:
    """Add to each norm the least that `weight` times the square of its item's product can be."""
    for i in range(len(norms)):
        size = abs(units[i] * products[i])
        extreme = max(size - errors[i], 0.0) if weight > 0 else size + errors[i]
        norms[i] = (norms[i] + weight * extreme * extreme) - 1e-6 * abs(norms[i])


@reordering_kernel
def to_bounds(
    products: Any, length: float, constant: float, units: Any, errors: Any, norms: Any
) -> None:
    """Turn products with the direction of Mq, which has some `length`, into bounds on distances."""
    for i in range(len(norms)):
        products[i] = constant + norms[i] - 2 * length * (units[i] * products[i] + errors[i])
