"""Taking many steps on a wide factor L with three matrix products, and not two passes for each.

While a block is open, L stays as it is, and the steps add up in the map

    T = I + Σ shift_i·probe_iᵀ,

so that the factor is really T·L. The first product embeds all the block's differences under L. The
other two apply T to L when the block closes. A compiled call closes its block before it returns,
so no saved or shown state ever has an open one.
"""

from .._base.component import Component, scalar, scratch
from .._encoder.scaler import Scaler
from .._kernels.linalg import add_multiple, copy, difference, dot, embed, same_row
from .._kernels.numba_ext.blas import gemm
from .._kernels.numba_ext.jit import inline
from .._kernels.state import FULL, Floats

# These set only the speed, and the rounding.
WIDE = 128  # the fewest columns for which blocks are taken
BLOCK_TRIPLETS = 24
FEWEST_CANDIDATES = 4  # in all the rows of a block


class Block(Component):
    """The differences of some constraints, their images under L, and the steps so far."""

    gemm_at = scalar(0, saved=False)  # zero, for a model that takes no blocks
    is_open = scalar(False, saved=False)
    first = scalar(0, saved=False)  # the first difference of the constraint at hand
    count = scalar(0, saved=False)  # the terms of T
    differences = scratch(float, "block d")
    images = scratch(float, "block d")
    probes = scratch(float, "block d")
    shifts = scratch(float, "block d")


@inline
def open_block(block: Block, scaler: Scaler, factor: Floats, rows: Floats) -> None:
    """Open a block for some triplets or pages, if they are enough to gain by it, and fit."""
    shown = rows.shape[1] - 1
    size = len(rows) * shown
    most_terms = len(rows) * (shown + shown % 2)
    if size < FEWEST_CANDIDATES or most_terms > len(block.probes):
        return
    for i in range(len(rows)):
        for k in range(shown):
            z = block.differences[i * shown + k]
            difference(rows[i, 0], rows[i, k + 1], scaler.centre, scaler.inverse_scale, z)
    gemm(block.gemm_at, block.differences[:size], False, factor, True, 0.0, block.images[:size])
    block.is_open = True


@inline
def embed_in_block(block: Block, factor: Floats, candidate: int, z: Floats, out: Floats) -> None:
    """Write the image T·L·z of a candidate of the constraint at hand."""
    place = block.first + candidate
    before = block.images[place]
    if not same_row(z, block.differences[place]):  # its query was moved, or its target drawn
        copy(z, block.differences[place])
        embed(FULL, factor, z, before)
    copy(before, out)
    for i in range(block.count):
        add_multiple(dot(block.probes[i], before), block.shifts[i], out)


@inline
def defer(block: Block, probes: Floats, shifts: Floats) -> None:
    """Add a planned step to T. Its probes read images under T·L, and T's read those under L."""
    earlier = block.count
    for side in range(2):
        probe = block.probes[earlier + side]
        copy(probes[side], probe)
        for i in range(earlier):
            add_multiple(dot(block.shifts[i], probes[side]), block.probes[i], probe)
        copy(shifts[side], block.shifts[earlier + side])
    block.count = earlier + 2


@inline
def close_block(block: Block, factor: Floats) -> None:
    """Set L to T·L."""
    count = block.count
    if count:
        probed = block.images[:count]
        gemm(block.gemm_at, block.probes[:count], False, factor, False, 0.0, probed)
        gemm(block.gemm_at, block.shifts[:count], True, probed, False, 1.0, factor)
    block.count = 0
    block.is_open = False
