"""The adaptive solver's step sizes, and the record through which options reach the kernels."""

import math

import numpy as np

from ._kernels import state
from ._kernels.state import DIAGONAL, FULL, LOW_RANK, Floats, Records
from ._options import Options

# A rate is roughly the share by which one step may change a distance. A reduced metric needs
# larger steps, since it has fewer ways to change that distance.
_ITML_RATES = {"similar_rate": 0.35, "dissimilar_rate": 1, "exact_rate": 0.3, "triplet_rate": 0.12}
_DRIFT_RATES = {"similar_rate": 0.4, "dissimilar_rate": 0.2, "exact_rate": 0.1, "triplet_rate": 0.1}
_GIVEN_FACTOR = {FULL: 1.0, DIAGONAL: 1.0, LOW_RANK: 3.0}
_MINED_RATE = {FULL: 0.085, DIAGONAL: 0.04, LOW_RANK: 0.4}
# How many times farther, in squared distance, a mined impostor should be than the target.
_MINED_RATIO = {FULL: 4.0, DIAGONAL: 4.0, LOW_RANK: 2.0}
_DRIFT_MINED_FACTOR = 0.6  # DRIFT takes two steps for each constraint


def make_settings(options: Options, vote: int, continuous: bool, prior: Floats) -> Records:
    """Return a `state.SETTINGS` record, for a metric whose prior has this factor."""
    geometry, given = options.geometry, _DRIFT_RATES if options.is_drift else _ITML_RATES
    rates = {name: rate * _GIVEN_FACTOR[geometry] for name, rate in given.items()}
    rates["mined_rate"] = _MINED_RATE[geometry] * (_DRIFT_MINED_FACTOR if options.is_drift else 1)
    rates["diagonal_rate"] = options.diagonal_rate
    if geometry == LOW_RANK:  # a step moves one direction, which counts for less among many
        rates["mined_rate"] *= min(max(math.sqrt(prior.shape[1] / 64), 0.5), 2.5)
        rates["diagonal_rate"] = 0.0
    is_identity = geometry == FULL and np.array_equal(prior, np.eye(len(prior)))
    return state.scalars(
        state.SETTINGS,
        adaptive=options.adaptive,
        continuous=continuous,
        hindsight=options.hindsight,
        identity_prior=is_identity and not options.whitens,
        vote=vote,
        refresh_every=options.refresh_every,
        mined_ratio=_MINED_RATIO[geometry] if options.adaptive else 1.0,
        near=(options.similar_within or 0) ** 2,
        far=(options.dissimilar_beyond or 0) ** 2,
        **{
            name: options.learning_rate * (rate if options.adaptive else 1.0)
            for name, rate in rates.items()
        },
    )
