"""Learn a distance from a data stream, and use it for kNN, matching and search."""

import importlib
import types

from ._checkpoint import CheckpointError, load, save
from ._merge import merge
from ._pairs import PairClassifier
from ._projection import Projection
from ._regret import Regret
from .learners.base import Learner
from .learners.drift import Instance, OnlineDRIFT
from .learners.itml import OnlineITML
from .neighbors.base import Neighbor
from .neighbors.classifier import KNNClassifier
from .neighbors.engine import LearnedSearch
from .neighbors.index import Hit, Index
from .neighbors.regressor import KNNRegressor

__version__ = "0.1.0"

__all__ = [
    "CheckpointError",
    "Hit",
    "Index",
    "Instance",
    "KNNClassifier",
    "KNNRegressor",
    "LearnedSearch",
    "Learner",
    "Neighbor",
    "OnlineDRIFT",
    "OnlineITML",
    "PairClassifier",
    "Projection",
    "Regret",
    "load",
    "merge",
    "save",
]


def __getattr__(name: str) -> types.ModuleType:
    # These need extras, so they are imported on first use.
    if name in ("batch", "parallel", "plot"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
