"""Learn a distance from a stream of pairs, triplets or labels, by online ITML or by DRIFT."""

import importlib
import types

from ._encoder.prior import Projection
from ._memory.memory import Neighbor
from ._metric.moves import Suspect
from ._metric.regret.report import Regret
from ._persistence import upgrade as _upgrade
from ._persistence.archive import load, save
from ._persistence.upgrade import CheckpointError
from .learners.base import Learner
from .learners.drift import Instance, OnlineDRIFT
from .learners.feedback import Status
from .learners.itml import OnlineITML
from .learners.merge import merge
from .matching.each_row import EachRow
from .matching.pair_classifier import PairClassifier
from .matching.streams import iter_pairs, iter_triplets
from .matching.triplet_classifier import TripletClassifier
from .neighbors.anomaly import KNNAnomalyDetector
from .neighbors.classifier import KNNClassifier
from .neighbors.engine import LearnedSearch
from .neighbors.filters import Hit
from .neighbors.index import Index
from .neighbors.regressor import KNNRegressor
from .warming import warm_up

__version__ = "0.2.0"

__all__ = [
    "CheckpointError",
    "EachRow",
    "Hit",
    "Index",
    "Instance",
    "KNNAnomalyDetector",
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
    "Status",
    "Suspect",
    "TripletClassifier",
    "iter_pairs",
    "iter_triplets",
    "load",
    "merge",
    "save",
    "warm_up",
]

for _moved in CheckpointError, Projection, Regret, Status, Suspect:
    _moved.__module__ = __name__  # the path that pickles and tracebacks show
_upgrade.register_old_paths(_upgrade.PRIVATE_CLASSES)
_upgrade.register_old_paths(_upgrade.MOVED_CLASSES)
_upgrade.register_old_paths(
    {
        "_checkpoint.CheckpointError": CheckpointError,
        "_pairs.PairClassifier": PairClassifier,
        "_projection.Projection": Projection,
        "_regret.Regret": Regret,
    }
)


def __getattr__(name: str) -> types.ModuleType:
    # These need extras, so they are imported on first use.
    if name in ("batch", "parallel", "plot"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
