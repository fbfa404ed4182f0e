"""Dask, on a real cluster of two processes."""

import os
import signal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import dicts, mahalanobis, state_of, stream, trained

import streamml as sm
from streamml import parallel
from streamml._persistence import archive

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            scheduler_kwargs={"dashboard": False},
            **loopback,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def labelled(partitions=6):
    X, y = stream(2400)
    frame = pd.DataFrame(dicts(X)).assign(label=y, colour=[f"c{i // 900}" for i in range(2400)])
    return dd.from_pandas(frame, npartitions=partitions)


def learn(frame, learner=None, **options):
    with dask.config.set(scheduler="synchronous"):
        return parallel.learn(learner or sm.OnlineITML(), frame, "label", per_round=2, **options)


def test_the_result_does_not_depend_on_the_workers(client, learner_class, capsys):
    start = learner_class(seed=1)
    alone = learn(labelled(), start, progress=False)
    learned = learn(labelled(), start, client=client)
    assert capsys.readouterr().err.count("of 3: 800 rows") == 3
    assert state_of(learned) == state_of(alone)
    assert state_of(start) == state_of(learner_class(seed=1))
    shares = learned.feature_importances()
    assert shares["f0"] + shares["f1"] > 0.8
    assert sm.KNNClassifier(learned).neighbors_one({"f0": 0}) == []


def test_a_worker_that_dies_changes_nothing(client, tmp_path):
    workers, marker = set(client.run(os.getpid).values()), tmp_path / "killed"

    def die_once(partition):
        if len(partition) and partition.index[0] == 1200 and not marker.exists():
            assert os.getpid() in workers
            marker.touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return partition

    frame = labelled()
    learned = learn(frame.map_partitions(die_once, meta=frame._meta), client=client)
    assert marker.exists() and state_of(learned) == state_of(learn(frame))
    client.wait_for_workers(2, timeout=60)


def test_a_job_resumes_from_its_last_round(tmp_path):
    def spoil(partition):
        return partition.assign(f0=np.inf) if partition.index[0] == 2000 else partition

    frame, file = labelled(), tmp_path / "job.sml"
    with pytest.raises(ValueError, match="'f0' is inf"):
        learn(frame.map_partitions(spoil, meta=frame._meta), checkpoint=file)
    assert state_of(sm.load(file)) != state_of(learn(frame))
    assert state_of(learn(frame, checkpoint=file, resume=True)) == state_of(learn(frame))
    with pytest.raises(ValueError, match="another job"):
        learn(labelled(4), checkpoint=file, resume=True)


@pytest.mark.parametrize("method", ["learn_pairs", "learn_triplets"])
def test_pairs_and_triplets(client, method):
    def batch(seed):
        A, B, C = np.random.default_rng(seed).normal(size=(3, 400, 4))
        if method == "learn_pairs":
            return {"A": A, "B": B, "distance": abs(A - B)[:, 0]}
        nearer = (abs(A - B) < abs(A - C))[:, :1]
        return A, np.where(nearer, B, C), np.where(nearer, C, B)

    batches = [dask.delayed(batch)(seed) for seed in range(4)]
    learned = getattr(parallel, method)(sm.OnlineITML(), batches, per_round=2, client=client)
    assert learned.feature_importances()[0] > 0.7


def test_transform_and_search(client):
    learner, X = trained(sm.OnlineITML()), stream(500, seed=1)[0]
    local = pd.DataFrame(dicts(X), index=range(100, 600))
    items = dd.from_pandas(local, npartitions=4)
    mapped = parallel.transform(learner, items).compute(scheduler=client)
    pd.testing.assert_frame_equal(mapped, learner.transform_many(local))
    found = parallel.search(learner, items, dicts(X[:5] * 1.1), 200, client=client)
    for query, hits in zip(X[:5] * 1.1, found, strict=True):
        distances = mahalanobis(X, query, learner.matrix)
        assert [hit.id - 100 for hit in hits] == np.argsort(distances)[:200].tolist()
        assert [hit.distance for hit in hits] == pytest.approx(np.sort(distances)[:200])


def test_refusals():
    with pytest.raises(ValueError, match="'kind' is not among"):
        parallel.learn(sm.OnlineITML(), labelled(), "kind")
    with pytest.raises(TypeError, match="not a KNNClassifier"):
        learn(labelled(), sm.KNNClassifier())
    with pytest.raises(ValueError, match="not learned anything"):
        parallel.transform(sm.OnlineITML(), labelled())


def test_partitions_behind_a_shuffle_are_read_once(client, tmp_path):
    def note(partition):
        with open(tmp_path / "reads", "a") as file:
            file.write("x")
        return partition

    frame = labelled(8)
    shuffled = frame.map_partitions(note, meta=frame._meta).shuffle("f3", shuffle_method="tasks")
    for options in {}, {"client": client}:
        (tmp_path / "reads").write_text("")
        assert learn(shuffled, **options).status().rows_seen == 2400
        assert (tmp_path / "reads").read_text() == "x" * 8


def test_a_job_resumes_from_the_checkpoint_of_an_older_format(tmp_path):
    frame, file = labelled(2), tmp_path / "job.sml"
    expected = learn(frame, checkpoint=file)
    saved, notes = archive.read(file)
    del notes["format_version"]
    archive.write(saved, file, notes | {"learner": "a digest in that format"})
    assert state_of(learn(frame, checkpoint=file, resume=True)) == state_of(expected)
    with pytest.raises(ValueError, match="different learner"):
        learn(frame, sm.OnlineITML(rank=2), checkpoint=file, resume=True)


def test_a_checkpoint_of_other_work_is_refused(tmp_path):
    frame, options = labelled(2), {"checkpoint": tmp_path / "job.sml", "resume": True}
    learn(frame, **options)
    for learner in sm.OnlineDRIFT(), sm.OnlineITML(rank=2), trained(sm.OnlineITML()):
        with pytest.raises(ValueError, match="different learner"):
            learn(frame, learner, **options)
    with pytest.raises(ValueError, match="different set of columns"):
        learn(frame.drop(columns="f3"), **options)


@pytest.mark.parametrize(
    "options",
    [{"where": range(0, 500, 7)}, {"where": "odd".__eq__}, {"exclude": [0, 1]}, {"radius": 0.4}],
    ids=["ids", "payload", "exclude", "radius"],
)
def test_sharded_search_filters_exactly(client, options):
    learner, X = trained(sm.OnlineITML()), stream(500, seed=1)[0]
    ids, kinds = np.arange(500), ["even", "odd"] * 250
    items = dd.from_pandas(pd.DataFrame(dicts(X)).assign(kind=kinds), npartitions=4)
    (hits,) = parallel.search(
        learner, items, dicts(X[:1]), 30, payload="kind", client=client, **options
    )
    distances, where = mahalanobis(X, X[0], learner.matrix), options.get("where", ids)
    passes = ids % 2 == 1 if callable(where) else np.isin(ids, where)
    passes &= ~np.isin(ids, options.get("exclude", [])) & (distances <= options.get("radius", 1e9))
    expected = [i for i in np.argsort(distances) if passes[i]][:30]
    assert hits and [(hit.id, hit.payload) for hit in hits] == [(i, kinds[i]) for i in expected]


def test_an_index_that_repeats_is_not_taken_for_ids(client):
    learner, rows = trained(sm.OnlineITML()), dicts(stream(40)[0])
    items = dd.from_pandas(pd.DataFrame(rows), npartitions=2)
    with pytest.raises(ValueError, match="index of items repeats"):
        parallel.search(learner, items.reset_index(drop=True), rows[:1], client=client)
    mixed = items.shuffle("f3", shuffle_method="tasks")  # ranges that overlap, and no repeat
    assert parallel.search(learner, mixed, rows[7:8], 1, client=client)[0][0].id == 7


def test_terms_and_a_categorical_index():
    words = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 1500)) > 2.3).add_prefix("w")
    named = pd.DataFrame({"a": np.arange(6.0)}, index=pd.CategoricalIndex(list("abcdef")))
    text, plain = sm.OnlineITML(), sm.OnlineITML()
    text.learn_many(words := words.astype(float), [0, 1] * 20), plain.learn_many(named, [0, 1] * 3)
    with dask.config.set(scheduler="sync"):
        assert len(sm.parallel.transform(text, dd.from_pandas(words, 2)).compute()) == 40
        shards = dd.from_pandas(named, 2, sort=False)
        assert sm.parallel.search(plain, shards, [{"a": 1.0}], 1)[0][0].id == "b"


@pytest.mark.parametrize("solver", [sm.batch.ITML, sm.batch.KernelITML, sm.batch.DRIFT])
def test_dask_tells_solvers_apart_by_what_they_fitted(solver):
    X = np.random.default_rng(0).normal(size=(40, 2))
    fitted = [solver(random_state=0).fit(X, column > 0) for column in X.T]
    transform = dask.delayed(solver.transform, pure=True)
    found = dask.compute(*(transform(each, X) for each in fitted), scheduler="synchronous")
    for each, rows in zip(fitted, found, strict=True):
        np.testing.assert_array_equal(rows, each.transform(X))
