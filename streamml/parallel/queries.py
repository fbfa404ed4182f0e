"""Transforming and searching partitions under a learner that stays as it is."""

import heapq
import itertools
import pickle
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import dask

from .._memory import catalog
from ..learners import outputs
from ..learners.base import Learner, engine_of
from ..neighbors.filters import Filter, Hit
from .packing import pack

_dask: Any = dask


class _Shard(NamedTuple):
    """What a worker finds in one partition of items."""

    hits: list[list[Hit]] | None  # for each query; None if the partition's ids repeat
    id_range: tuple[Any, Any] | None  # the least and the greatest, if there are any


def _require_trained(learner: Learner) -> bytes:
    packed = pack(learner)
    if not engine_of(learner).bound().encoder.has_features:
        raise ValueError("the learner has not learned anything yet")
    return packed


def _transform_partition(partition: Any, packed: bytes) -> Any:
    learner = pickle.loads(packed)
    mapped = learner.transform_many(partition)
    parts = engine_of(learner).bound()
    if parts.encoder.is_sparse:  # each partition must have a column for every term
        return mapped.reindex(columns=outputs.output_names(parts), fill_value=0.0)
    return mapped


def transform(learner: Learner, frame: Any) -> Any:
    """Return a lazy Dask DataFrame of the rows of `frame`, mapped by the learner as it is now."""
    packed = _require_trained(learner)
    meta = _transform_partition(frame._meta, packed)
    return frame.map_partitions(_transform_partition, packed, meta=meta)


def _search_part(
    partition: Any, packed: bytes, queries: Any, wanted: Filter, payload: Hashable
) -> _Shard:
    """Search one partition of items."""
    if not partition.index.is_unique:
        return _Shard(None, None)
    parts = engine_of(pickle.loads(packed)).bound()
    store = catalog.ItemStore()
    ids = partition.index.tolist()
    if not ids:
        return _Shard(wanted.hits(parts, store, *queries), None)
    payloads = [None] * len(ids)
    if payload is not None:
        payloads = partition[payload].tolist()
        partition = partition.drop(columns=[payload])
    catalog.put(store, parts.encoder, ids, parts.encoder.reader().table(partition), payloads)
    return _Shard(wanted.hits(parts, store, *queries), (min(ids), max(ids)))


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
    wanted = Filter(k, where, exclude, radius)
    packed = _require_trained(learner)
    if payload not in items.columns and (wanted.test or payload is not None):
        raise ValueError(f"payload must name one of the columns {list(items.columns)}")
    read = engine_of(pickle.loads(packed)).bound().encoder.encode_for_search(queries)
    shared = [_dask.delayed(value, traverse=False) for value in (read, wanted)]
    task: Callable[..., Any] = _dask.delayed(_search_part)
    tasks = (task(part, packed, *shared, payload) for part in items.to_delayed())
    shards = _dask.compute(*tasks, scheduler=client)
    found = [shard.hits for shard in shards]
    if None in found or _do_ids_repeat(items, [shard.id_range for shard in shards], client):
        raise ValueError(
            "the index of items repeats, so it cannot hold their ids; give it a unique one, "
            'as in items.set_index("id")'
        )
    by_query = zip(*found, strict=True)
    return [list(heapq.merge(*hits, key=lambda hit: hit.distance))[:k] for hits in by_query]
