"""Learning, transforming and searching on Dask. It needs the `parallel` extra.

Work runs on `client`, or else on Dask's current scheduler. Every task is a pure function of a
partition and a learner, so Dask can run it anywhere, and again if a worker is lost.
"""

import copy
import heapq
import itertools
import os
import pickle
import sys
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

from ._base import checks
from ._engine import maintenance, merging, outputs
from ._engine.queries import read_for_search
from ._memory.items.items import ItemStore
from ._persistence import archive
from .learners.base import Learner, engine_of, is_learner
from .learners.merge import merge
from .neighbors.filters import Filter, Hit

checks.installed("parallel", "dask", "dask.dataframe", "distributed")

import dask  # noqa: E402
from dask.base import unpack_collections  # noqa: E402
from dask.core import flatten, get_deps  # noqa: E402

__all__ = ["learn", "learn_pairs", "learn_triplets", "search", "transform"]

_L = TypeVar("_L", bound=Learner)
_Path = str | os.PathLike[str] | None
_dask: Any = dask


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
    options = per_round, checkpoint, resume, progress, client
    names = [repr(target), *sorted(map(repr, frame.columns))]
    return _rounds(learner, "learn_many", parts, options, names)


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
    options = per_round, checkpoint, resume, progress, client
    return _rounds(learner, "learn_pairs", batches, options)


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
    options = per_round, checkpoint, resume, progress, client
    return _rounds(learner, "learn_triplets", batches, options)


def _split_target(partition: Any, target: Hashable) -> tuple[Any, Any]:
    return partition.drop(columns=[target]), partition[target]


def _packed(learner: Learner) -> bytes:
    """Pickle a learner without its rows. Bytes also keep tasks from sharing one object."""
    if not is_learner(learner):
        kind = type(learner).__name__
        raise TypeError(f"learner must be an OnlineITML or an OnlineDRIFT, not a {kind}")
    learner = copy.deepcopy(learner)
    engine_of(learner).change(maintenance.drop_rows)
    return pickle.dumps(learner)


def _learn_batch(packed: bytes, method: str, batch: Any) -> tuple[bytes, int]:
    learner = pickle.loads(packed)
    before, learn_from = learner.status().rows_seen, getattr(learner, method)
    learn_from(**batch) if isinstance(batch, dict) else learn_from(*batch)
    # Merging with itself clears the regret ledger, whose log may hold differences of rows.
    return _packed(merge([learner])), learner.status().rows_seen - before


def _check_same_job(path: _Path, saved: Any, notes: Any, learner: Learner, start: Any) -> None:
    """Refuse a checkpoint of other work. One of format 1 shows only its learner's options."""
    found = {what: notes.get(what, own) for what, own in start.items()} | {"job": notes.get("job")}
    options = {"absent": vars(saved).get("absent")}
    if type(saved) is not type(learner) or repr(saved) != repr(learner.clone(options)):
        found["learner"] = None
    for what, own in start.items():
        if found[what] != own:
            what = "method, per_round or number of batches" if what == "job" else what
            raise ValueError(f"{path} is from another job, with a different {what}")


def _shares_work(batches: list[Any], per_round: int) -> bool:
    """Tell whether two rounds need one task, as partitions behind a shuffle do."""
    members = [unpack_collections(batch)[0] for batch in batches]
    graphs = {id(layer): layer for lazy in members for m in lazy for layer in _layers(m)}
    needs = get_deps({key: task for layer in graphs.values() for key, task in layer.items()})[0]
    rounds: dict[Any, int] = {}
    for i, lazy in enumerate(members):
        keys = [key for member in lazy for key in flatten(member.__dask_keys__())]
        while keys:
            if (key := keys.pop()) not in rounds:
                rounds[key] = i // per_round
                keys += needs.get(key, ())
            elif rounds[key] != i // per_round:
                return True
    return False


def _layers(collection: Any) -> Iterable[Any]:
    graph = collection.__dask_graph__()
    return getattr(graph, "layers", {"": graph}).values()


def _rounds(learner: _L, method: str, batches: Any, options: Any, columns: Any = None) -> _L:
    per_round, checkpoint, resume, progress, client = options
    checks.integer("per_round", per_round)
    batches, packed, done = list(batches), _packed(learner), 0
    job = {"method": method, "batches": len(batches), "per_round": int(per_round)}
    digest = None if checkpoint is None else archive.digest(learner)
    start = {"job": job, "learner": digest, "set of columns": columns}
    if resume and checkpoint is None:
        raise ValueError("resume=True needs a checkpoint")
    if resume and checkpoint is not None and os.path.exists(checkpoint):
        saved, notes = archive.read(checkpoint)
        _check_same_job(checkpoint, saved, notes, learner, start)
        packed, done = _packed(saved), notes["rounds"]
    rounds, task = -(-len(batches) // per_round), _dask.delayed(_learn_batch)
    waiting = batches[done * per_round :]
    if _shares_work(waiting, per_round):
        waiting = list(_dask.persist(*waiting, scheduler=client))
    for number in range(done, rounds):
        part, waiting = waiting[:per_round], waiting[per_round:]
        results = _dask.compute(*(task(packed, method, batch) for batch in part), scheduler=client)
        returned, rows = zip(*results, strict=True)
        traffic = len(packed) * len(part) + sum(map(len, returned))
        if any(rows):
            merged = merge(map(pickle.loads, returned), rows)
            # Every copy counts the rows of earlier rounds, and the merged learner should once.
            rows_seen = pickle.loads(packed).status().rows_seen + sum(rows)
            engine_of(merged).change(merging.recount, rows_seen)
            packed = _packed(merged)
        if checkpoint is not None:
            archive.write(pickle.loads(packed), checkpoint, start | {"rounds": number + 1})
        if progress:
            amounts = f"{sum(rows):,} rows, {traffic:,} bytes of learners"
            print(f"round {number + 1} of {rounds}: {amounts}", file=sys.stderr)
    return pickle.loads(packed)


def _require_trained(learner: Learner) -> bytes:
    packed = _packed(learner)
    if not engine_of(learner).bound().has_features:
        raise ValueError("the learner has not learned anything yet")
    return packed


def _transform_partition(partition: Any, packed: bytes) -> Any:
    learner = pickle.loads(packed)
    mapped, parts = learner.transform_many(partition), engine_of(learner).bound()
    if parts.schema.is_sparse:  # each partition must have a column for every term
        return mapped.reindex(columns=outputs.output_names(parts), fill_value=0.0)
    return mapped


def transform(learner: Learner, frame: Any) -> Any:
    """Return a lazy Dask DataFrame of the rows of `frame`, mapped by the learner as it is now."""
    packed = _require_trained(learner)
    meta = _transform_partition(frame._meta, packed)
    return frame.map_partitions(_transform_partition, packed, meta=meta)


def _search_part(partition: Any, packed: bytes, queries: Any, wanted: Any, payload: Any) -> Any:
    """Return a partition's hits, or None if its ids repeat, and its least and greatest ids."""
    if not partition.index.is_unique:
        return None, None
    parts, store = engine_of(pickle.loads(packed)).bound(), ItemStore()
    store.align(parts.schema)
    if ids := partition.index.tolist():
        payloads = [None] * len(ids) if payload is None else partition[payload].tolist()
        features = partition if payload is None else partition.drop(columns=[payload])
        store.put(ids, *read_for_search(parts, features), payloads)
    return wanted.hits(parts, store, *queries), (min(ids), max(ids)) if ids else None


def _do_ids_repeat(items: Any, spans: Iterable[Any], client: Any) -> bool:
    """Tell whether partitions share an id. They are read only if their ranges of ids overlap."""
    ordered = sorted(span for span in spans if span)
    if all(first[1] < second[0] for first, second in itertools.pairwise(ordered)):
        return False
    distinct, count = _dask.compute(items.index.nunique(), items.index.size, scheduler=client)
    return bool(distinct < count)


def search(
    learner: Learner,
    items: Any,
    queries: Any,
    k: int = 10,
    *,
    where: Any = None,
    exclude: Any = (),
    radius: float | None = None,
    payload: Hashable = None,
    client: Any = None,
) -> list[list[Hit]]:
    """Find each query's `k` nearest items, exactly. Only the hits leave the workers.

    Args:
        learner: The metric.
        items: A Dask DataFrame whose index holds the ids. Persist it to search it repeatedly.
        queries: A local frame, 2-D array or list of dicts.
        k: The number of hits for each query.
        where: The ids to search among, or a function that says whether a payload may be a hit.
        exclude: Ids to leave out.
        radius: The greatest distance of a hit.
        payload: The name of a column that holds the items' payloads, and is no feature.
        client: A `distributed.Client`.
    """
    wanted, packed = Filter(k, where, exclude, radius), _require_trained(learner)
    if payload not in items.columns and (wanted.test or payload is not None):
        raise ValueError(f"payload must name one of the columns {list(items.columns)}")
    read = engine_of(pickle.loads(packed)).ask(read_for_search, queries)
    shared = [_dask.delayed(value, traverse=False) for value in (read, wanted)]
    task: Callable[..., Any] = _dask.delayed(_search_part)
    tasks = (task(part, packed, *shared, payload) for part in items.to_delayed())
    shards, spans = zip(*_dask.compute(*tasks, scheduler=client), strict=True)
    if None in shards or _do_ids_repeat(items, spans, client):
        raise ValueError(
            "the index of items repeats, so it cannot hold their ids; give it a unique one, "
            'as in items.set_index("id")'
        )
    by_query = zip(*shards, strict=True)
    return [list(heapq.merge(*hits, key=lambda hit: hit.distance))[:k] for hits in by_query]
