"""A learner as it travels to the workers."""

import copy
import pickle

from .._engine import maintenance
from ..learners.base import Learner, engine_of, is_learner


def pack(learner: Learner) -> bytes:
    """Pickle a learner without its rows. Bytes also keep tasks from sharing one object."""
    if not is_learner(learner):
        kind = type(learner).__name__
        raise TypeError(f"learner must be an OnlineITML or an OnlineDRIFT, not a {kind}")
    learner = copy.deepcopy(learner)
    engine_of(learner).change(maintenance.drop_rows)
    return pickle.dumps(learner)
