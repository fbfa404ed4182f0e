"""Recording prediction errors, and asking for a closer look when they surge."""

from .. import _tuning as tuning
from .numba_ext.jit import inline
from .state import TICK_EVERY, WATCH, Monitor


@inline
def record_error(monitor: Monitor, stamp: int, age: int, error: float) -> int:
    """Record an error, where NaN means that the sample says nothing. Return the work owed."""
    meta = monitor.meta[0]
    if error != error:
        monitor.errors[stamp % TICK_EVERY] = meta.usual
        return 0
    monitor.errors[stamp % TICK_EVERY] = error
    excess = error - meta.usual - tuning.SEVERE_LOSS * (1 - meta.usual)
    meta.surprise = max(0.0, min(meta.surprise + excess, tuning.MOST_SURPRISE))
    meta.surprised_for = meta.surprised_for + 1 if meta.surprise > 0 else 0
    meta.usual += (error - meta.usual) / min(age + 1, tuning.ERROR_MEMORY)
    return WATCH if meta.surprise > tuning.ALERT and stamp % tuning.WATCH_EVERY == 0 else 0


@inline
def is_burst(monitor: Monitor) -> bool:
    """Tell whether errors have surged, but not yet for long enough to trust the labels."""
    meta = monitor.meta[0]
    return meta.surprise > tuning.BURST and meta.surprised_for < tuning.SHORTEST_CHANGE
