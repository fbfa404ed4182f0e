"""Learning in rounds: copies of a learner take a batch each, and are then merged."""

import itertools
import math
import os
import pickle
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import dask
from dask.base import unpack_collections
from dask.core import flatten, get_deps

from .._base import checks
from .._persistence import archive
from .._persistence.upgrade import VERSION
from ..learners.base import Learner, engine_of
from ..learners.merge import merge, recount
from .packing import pack

_L = TypeVar("_L", bound=Learner)
_Path = str | os.PathLike[str] | None
_dask: Any = dask


class _Schedule(NamedTuple):
    """How the rounds of a job are run, as `learn` explains."""

    per_round: int
    checkpoint: _Path
    resume: bool
    progress: bool
    client: Any


class _Lesson(NamedTuple):
    """What a worker returns for one batch."""

    packed: bytes
    rows: int


def learn(
    learner: _L,
    frame: Any,
    target: Hashable,
    *,
    per_round: int = 8,
    checkpoint: _Path = None,
    resume: bool = False,
    progress: bool = True,
    client: Any = None,
) -> _L:
    """Learn from the labelled rows of a Dask DataFrame, and return a new learner.

    In each round, copies of the learner take one partition each and are then merged. The result
    depends on the seed, the partitions and `per_round`, and not on the workers. Rows stay on the
    workers, so the result's window is empty. Partitions are read round by round, unless they
    share work, as behind a shuffle: then all are computed once, and held until their round.

    Args:
        learner: Where to start. It is not changed.
        frame: The features and the target.
        target: The name of the target's column.
        per_round: The number of partitions in a round, and so the most workers that are busy.
        checkpoint: A file to `save` the learner in after each round.
        resume: Go on from the last round in `checkpoint`, if that file exists. It must be of
            the same learner, columns, number of partitions and `per_round`.
        progress: Print a line to standard error after each round.
        client: A `distributed.Client`.
    """
    if target not in frame.columns:
        raise ValueError(f"target {target!r} is not among the columns {list(frame.columns)}")
    parts = [_dask.delayed(_split_target)(part, target) for part in frame.to_delayed()]
    schedule = _Schedule(per_round, checkpoint, resume, progress, client)
    names = [repr(target), *sorted(map(repr, frame.columns))]
    return _rounds(learner, "learn_many", parts, schedule, names)


def learn_pairs(
    learner: _L,
    batches: Iterable[Any],
    *,
    per_round: int = 8,
    checkpoint: _Path = None,
    resume: bool = False,
    progress: bool = True,
    client: Any = None,
) -> _L:
    """Do as `learn`, from batches of pairs.

    A batch is a tuple `(A, B, similar)`, or a dict of the arguments of `Learner.learn_pairs`. Give
    it as a delayed object or a future, so that it is made on the workers.
    """
    schedule = _Schedule(per_round, checkpoint, resume, progress, client)
    return _rounds(learner, "learn_pairs", batches, schedule)


def learn_triplets(
    learner: _L,
    batches: Iterable[Any],
    *,
    per_round: int = 8,
    checkpoint: _Path = None,
    resume: bool = False,
    progress: bool = True,
    client: Any = None,
) -> _L:
    """Do as `learn_pairs`, from batches `(A, P, N)` of triplets."""
    schedule = _Schedule(per_round, checkpoint, resume, progress, client)
    return _rounds(learner, "learn_triplets", batches, schedule)


def _split_target(partition: Any, target: Hashable) -> tuple[Any, Any]:
    return partition.drop(columns=[target]), partition[target]


def _learn_batch(packed: bytes, method: str, batch: Any) -> _Lesson:
    learner = pickle.loads(packed)
    rows_before = learner.status().rows_seen
    learn_from = getattr(learner, method)
    if isinstance(batch, dict):
        learn_from(**batch)
    else:
        learn_from(*batch)
    # Merging with itself clears the regret ledger, whose log may hold differences of rows.
    return _Lesson(pack(merge([learner])), learner.status().rows_seen - rows_before)


def _check_same_job(
    path: _Path, saved: Any, notes: dict[str, Any], learner: Learner, start: dict[str, Any]
) -> None:
    """Refuse a checkpoint of other work."""

    def refuse(what: str) -> None:
        raise ValueError(f"{path} is from another job, with a different {what}")

    if notes.get("job") != start["job"]:
        refuse("method, per_round or number of batches")
    # A digest depends on the format, so an older file shows only its learner's options. Format 1
    # also had another default for one of them.
    is_comparable = notes.get("format_version") == VERSION
    has_other_digest = is_comparable and notes.get("learner") != start["learner"]
    like_saved = learner.clone({"absent": vars(saved).get("absent")})
    if has_other_digest or type(saved) is not type(learner) or repr(saved) != repr(like_saved):
        refuse("learner")
    if notes.get("set of columns", start["set of columns"]) != start["set of columns"]:
        refuse("set of columns")


def _shares_work(batches: list[Any], per_round: int) -> bool:
    """Tell whether two rounds need one task, as partitions behind a shuffle do."""
    lazy_parts = [unpack_collections(batch)[0] for batch in batches]
    layers: dict[int, Any] = {}
    for collection in itertools.chain.from_iterable(lazy_parts):
        layers |= {id(layer): layer for layer in _layers(collection)}
    needs, _ = get_deps({key: task for layer in layers.values() for key, task in layer.items()})

    round_of_task: dict[Any, int] = {}
    for i, collections in enumerate(lazy_parts):
        own_round = i // per_round
        keys = [key for each in collections for key in flatten(each.__dask_keys__())]
        while keys:
            key = keys.pop()
            if key not in round_of_task:
                round_of_task[key] = own_round
                keys += needs.get(key, ())
            elif round_of_task[key] != own_round:
                return True
    return False


def _layers(collection: Any) -> Iterable[Any]:
    graph = collection.__dask_graph__()
    return getattr(graph, "layers", {"": graph}).values()


def _rounds(
    learner: _L, method: str, batches: Iterable[Any], schedule: _Schedule, columns: Any = None
) -> _L:
    """Call a method of the learner on every batch, a round at a time."""
    per_round, checkpoint, resume, progress, client = schedule
    checks.integer("per_round", per_round)
    batches = list(batches)
    packed = pack(learner)
    if resume and checkpoint is None:
        raise ValueError("resume=True needs a checkpoint")
    start = {
        "job": {"method": method, "batches": len(batches), "per_round": int(per_round)},
        "learner": None if checkpoint is None else archive.digest(learner),
        "format_version": VERSION,
        "set of columns": columns,
    }
    rounds_done = 0
    if resume and checkpoint is not None and os.path.exists(checkpoint):
        saved, notes = archive.read(checkpoint)
        _check_same_job(checkpoint, saved, notes, learner, start)
        packed = pack(saved)
        rounds_done = notes["rounds"]

    waiting = batches[rounds_done * per_round :]
    if _shares_work(waiting, per_round):
        waiting = list(_dask.persist(*waiting, scheduler=client))
    rounds = math.ceil(len(batches) / per_round)
    for number in range(rounds_done + 1, rounds + 1):
        tasks = [_dask.delayed(_learn_batch)(packed, method, each) for each in waiting[:per_round]]
        waiting = waiting[per_round:]  # so that the workers may release what is done
        lessons = _dask.compute(*tasks, scheduler=client)
        rows = sum(lesson.rows for lesson in lessons)
        traffic = sum(len(packed) + len(lesson.packed) for lesson in lessons)
        if rows:
            packed = _merged(packed, lessons)
        if checkpoint is not None:
            archive.write(pickle.loads(packed), checkpoint, start | {"rounds": number})
        if progress:
            amounts = f"{rows:,} rows, {traffic:,} bytes of learners"
            print(f"round {number} of {rounds}: {amounts}", file=sys.stderr)
    return pickle.loads(packed)


def _merged(start: bytes, lessons: Sequence[_Lesson]) -> bytes:
    """Merge the copies of a learner that have each learned from one batch."""
    rows = [lesson.rows for lesson in lessons]
    merged = merge([pickle.loads(lesson.packed) for lesson in lessons], rows)
    # Every copy counts the rows of earlier rounds, and the merged learner should once.
    rows_seen = pickle.loads(start).status().rows_seen + sum(rows)
    engine_of(merged).change(recount, rows_seen)
    return pack(merged)
