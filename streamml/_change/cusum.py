"""The test for a change, of concept or of preference."""

from .. import _tuning as tuning
from .._base.component import Component, scalar
from .._kernels.numba_ext.jit import inline


class ChangeTest(Component):
    """A CUSUM test for errors that stay severely above their usual rate."""

    errors_seen = scalar(0)
    usual_error = scalar(0.0, low=0, high=1)
    excess = scalar(0.0, low=0)  # the cumulative sum
    run = scalar(0)  # the errors since that was last zero


@inline
def severe_error(usual: float, chance: float) -> float:
    """Return the error rate that is severely above the usual one. Guessing has that of `chance`."""
    return usual + tuning.SEVERE_LOSS * chance * (1 - usual)


@inline
def has_changed(test: ChangeTest, error: float, chance: float) -> bool:
    """Enter an error in [0, 1], and tell whether the test fires.

    The sum is capped, so it leaves the cap as soon as a burst is over.
    """
    excess = test.excess + error - severe_error(test.usual_error, chance)
    test.excess = max(0.0, min(excess, tuning.ALARM))
    test.run = test.run + 1 if test.excess > 0 else 0
    test.errors_seen += 1
    test.usual_error += (error - test.usual_error) / min(test.errors_seen, tuning.MEMORY)
    return test.excess >= tuning.ALARM and test.run >= tuning.SHORTEST_CHANGE


@inline
def restart_test(test: ChangeTest) -> None:
    """Begin again, with no usual error."""
    test.errors_seen = test.run = 0
    test.excess = 0.0
