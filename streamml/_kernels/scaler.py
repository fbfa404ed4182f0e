"""Recording rows for the estimates of centre and scale."""

from .. import _tuning as tuning
from .metric import copy
from .numba_ext.jit import inline
from .state import Floats, Scaler


@inline
def is_absent(scaler: Scaler, column: int) -> bool:
    """Tell whether a column's feature has stopped appearing."""
    return scaler.meta[0].rows - scaler.last_seen[column] >= tuning.ABSENT_AFTER


@inline
def observe(scaler: Scaler, rows: Floats) -> bool:
    """Record rows for the scale estimates, or return False if those must be renewed first."""
    meta = scaler.meta[0]
    stale = meta.rows + len(rows) > meta.next_estimate
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            stale |= scaler.is_constant[k] & (abs(rows[i, k] - scaler.centre[k]) > 0)
    if stale:
        return False
    for i in range(len(rows)):
        meta.rows += 1
        now = meta.rows
        for k in range(rows.shape[1]):
            if (rows[i, k] == rows[i, k]) & (rows[i, k] != scaler.blank[k]):
                scaler.last_seen[k] = now
        if now % meta.stride == 0:
            copy(rows[i], scaler.recent[meta.kept % len(scaler.recent)])
            meta.kept += 1
    return True
