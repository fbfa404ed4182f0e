"""Saving, loading, pickling and copying."""

import copy
import datetime
import decimal
import errno
import fractions
import json
import os
import pickle
import pickletools
import re
import subprocess
import sys
import uuid
import zipfile
import zoneinfo

import numba
import numpy as np
import pinned_models as pinned
import pytest
from helpers import run_python, state_of, trained
from saved_models import FOLDER, MAKERS, answers, teach

import streamml as sm
from streamml._persistence import codec
from streamml._persistence.upgrade import VERSION


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.sml"


def reloaded(model, path):
    sm.save(model, path)
    return sm.load(path)


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(name, content))
    return path


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("saved_at", [0, 1, 101])
def test_every_copy_continues_bit_for_bit(name, saved_at, path):
    model = teach(MAKERS[name](), 0, saved_at)
    buffers = []
    pickled = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    read_only = pickle.loads(pickled, buffers=[bytes(buffer.raw()) for buffer in buffers])
    copies = [reloaded(model, path), read_only, copy.deepcopy(model)]
    expected = teach(MAKERS[name](), 0, 300)
    for twin in *copies, model:
        assert state_of(teach(twin, saved_at, 300)) == state_of(expected)
    assert answers(copies[0]) == answers(expected)


def test_a_loaded_model_runs_the_code_that_is_already_compiled(learner_class, path):
    learner = trained(learner_class())
    fresh, loaded = learner._engine.bound(), reloaded(learner, path)._engine.bound()
    assert numba.typeof(loaded.state) == numba.typeof(fresh.state)


def test_another_process_with_another_hash_seed_continues_bit_for_bit(tmp_path):
    models = {name: teach(make(), 0, 100) for name, make in MAKERS.items()}
    for name, model in models.items():
        sm.save(model, tmp_path / name)
    script = (
        "import streamml as sm, saved_models as s\n"
        "for name in s.MAKERS: sm.save(s.teach(sm.load(name), 100, 300), name)"
    )
    run_python("-c", script, cwd=tmp_path, PYTHONHASHSEED="12345")
    for name, model in models.items():
        assert state_of(sm.load(tmp_path / name)) == state_of(teach(model, 100, 300))


@pytest.mark.parametrize("name", MAKERS)
@pytest.mark.parametrize("version", sorted(int(folder.name[1:]) for folder in FOLDER.iterdir()))
def test_files_of_every_released_version_open_whole(version, name):
    file = FOLDER / f"v{version}" / f"{name}.sml"
    model, expected = sm.load(file), json.loads((file.parent / "answers.json").read_text())
    found, pinned_ones = answers(model), expected[name]
    learner = getattr(model, "learner", model)
    if version < 4 and isinstance(learner, sm.OnlineITML):  # whose proof begins a new range
        certificate = learner.matrix.size + len(learner.transform_one({})) + 2
        pinned_ones[certificate] = pinned_ones[certificate - 1]  # the loss
    if version < VERSION and name in ("classifier", "regressor"):  # whose vote is fitted anew
        count = model.learner.matrix.size + len(model.learner.transform_one({})) + 3
        found, pinned_ones = found[:count], pinned_ones[:count]
    assert found == pytest.approx(pinned_ones, rel=1e-6, abs=1e-9)
    assert np.isfinite(answers(teach(model, 70, 200))).all()


def test_names_labels_ids_and_payloads_keep_their_types(path):
    keys = [2, "2", 2.5, True, ("a", (1, None)), b"x", np.int32(7), np.str_("s"), frozenset([1])]
    keys += [datetime.date(2020, 1, 2), uuid.UUID(int=5), decimal.Decimal("1.10"), 10**30]
    payload = {"when": datetime.datetime(2020, 1, 2, 3), 1: [{2}, np.arange(3), np.inf, "é\ud800"]}
    index, knn = sm.Index(), sm.KNNClassifier()
    for i, key in enumerate(keys):
        index.add(key, {"x": i}, payload)
        knn.learn_one({key: i}, key)
    index, knn = reloaded(index, path), reloaded(knn, path)
    assert repr(list(index)) == repr(knn.classes) == repr(knn.learner.features) == repr(keys)
    assert repr(index.search({"x": 0})[0].payload) == repr(payload)


@pytest.mark.parametrize(
    "payload",
    [
        np.datetime64("2020-01-01"),
        np.timedelta64(3, "h"),
        np.complex64(1 + 2j),
        np.bytes_(b"ab"),
        np.longdouble(1) / 3,
        np.ones(2, [("a", "u1"), ("b", "f8")])[0],
        np.ones(3, {"names": ["a", "b"], "formats": ["u1", "f8"], "offsets": [0, 8]}),
        np.zeros(1, [(f"field{i}", float) for i in range(600)]),
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        np.array([["a", None], [1, (2, 3)]], object),
        np.array(["a", "bc"], np.dtypes.StringDType()),
        np.zeros((0, 3)),
        np.array(2.5),
        datetime.datetime(2021, 10, 31, 2, 30, tzinfo=datetime.UTC),
        (1 + 2j, fractions.Fraction(1, 3)),
    ],
    ids=lambda payload: type(payload).__name__,
)
def test_all_that_the_manual_lists_can_be_saved(payload, path):
    index = sm.Index()
    index.add(1, {"x": 1}, payload)
    assert repr(reloaded(index, path).search(1)[0].payload) == repr(payload)


def test_a_huge_integer_and_a_time_zone_are_saved(path):
    if not zoneinfo.available_timezones():
        pytest.skip("no time zones are installed")
    zone, index = zoneinfo.ZoneInfo("Europe/Paris"), sm.Index()
    when = datetime.datetime(2021, 10, 31, 2, 30, tzinfo=zone, fold=1)
    index.add(10**5000, {"x": 1}, when)
    hit = reloaded(index, path).search({"x": 1})[0]
    assert hit.id == 10**5000 and repr(hit.payload) == repr(when)


@pytest.mark.parametrize("name", codec._river_detectors())
def test_every_detector_of_rivers_can_be_saved(name, path):
    detector = codec._river_detectors()[name]()
    assert repr(reloaded(sm.OnlineITML(drift_detector=detector), path).drift_detector) == repr(
        detector
    )


def test_containers_that_are_too_deep_to_load_are_not_saved(path):
    index, payload = sm.Index(), []
    for _ in range(200):
        payload = [payload]
    index.add(1, {"x": 1}, payload)
    with pytest.raises(TypeError, match="over 100 deep"):
        sm.save(index, path)


def test_what_cannot_be_stored_is_refused_by_name_before_writing(path):
    index = sm.Index()
    index.add("lamp", {"x": 1}, {"maker": object()})
    with pytest.raises(TypeError, match=r"payloads'\]\['lamp'\]\['maker'\].*object"):
        sm.save(index, path)
    with pytest.raises(TypeError, match="pickle a River pipeline"):
        sm.save(sm.OnlineITML() | sm.KNNClassifier(), path)
    assert not list(path.parent.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="no POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400])
def test_a_draft_is_never_more_readable_than_the_file_it_replaces(mode, path, monkeypatch):
    sm.save(sm.OnlineITML(), path), path.chmod(mode)
    modes = []
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda file: modes.append(os.fstat(file).st_mode & 0o777))
        sm.save(sm.OnlineITML(), path)
    assert modes[0] & ~mode == 0
    assert path.stat().st_mode & 0o777 == mode


def test_a_full_disk_leaves_the_last_good_file(path, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sm.save(sm.OnlineITML(), path)
    good = path.read_bytes()
    for owner, name in (np.lib.format, "write_array"), (os, "fsync"):
        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space.*model.sml"):
            patch.setattr(owner, name, full)
            sm.save(trained(sm.OnlineITML()), path)
        assert path.read_bytes() == good and list(path.parent.iterdir()) == [path]


def test_a_process_killed_while_saving_leaves_the_last_good_file(path):
    sm.save(sm.OnlineITML(seed=1), path)
    script = (
        "import sys, time, numpy, streamml as sm\n"
        "numpy.lib.format.write_array = lambda *a, **k: (print(flush=True), time.sleep(60))\n"
        "sm.save(sm.OnlineITML(seed=2), sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", script, path], stdout=subprocess.PIPE) as saver:
        assert saver.stdout.readline()
        saver.kill()
    assert sm.load(path).seed == 1
    assert reloaded(sm.OnlineITML(seed=3), path).seed == 3


def test_damage_is_reported_or_harmless(path):
    model, rng = teach(MAKERS["classifier"](), 0, 70), np.random.default_rng(0)
    sm.save(model, path)
    good, refused = path.read_bytes(), 0
    for content in b"", pickle.dumps(model), good[:10], good[: len(good) // 2], good[:-1]:
        path.write_bytes(content)
        with pytest.raises(sm.CheckpointError, match="model.sml is truncated, corrupted or not"):
            sm.load(path)
    for place in rng.integers(len(good), size=100):
        path.write_bytes(good[:place] + bytes([good[place] ^ 4]) + good[place + 1 :])
        try:
            assert state_of(sm.load(path)) == state_of(model)  # a field that zip does not use
        except sm.CheckpointError:
            refused += 1
    assert refused > 50


def test_saved_state_holds_no_private_name():
    models = [teach(make(), 0, 70) for make in MAKERS.values()]
    models += [models[0].export(), models[0].regret(), *map(pinned.taught, pinned.SOLVERS)]
    models += [trained(sm.OnlineITML(landmarks=8)).export(), models[0].status()]
    models += trained(sm.KNNClassifier()).neighbors_one({"f0": 0})
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(models)) if type(text) is str]
    assert "streamml.learners.itml" in texts
    assert [text for text in texts if text.startswith("streamml") and "._" in text] == []
    assert not re.search(r'"_\w', "".join(state_of(model)[0] for model in models[: len(MAKERS)]))


def test_a_pickle_keeps_what_a_user_has_set():
    model = sm.KNNClassifier()
    model.note = "north"
    assert pickle.loads(pickle.dumps(model)).note == "north"


def test_a_newer_or_edited_file_is_refused(path):
    sm.save(sm.OnlineITML(), path)
    with pytest.raises(sm.CheckpointError, match="checksum"):
        sm.load(rewritten(path, lambda _, content: content.replace(b"1000", b"1001")))
    present = b'"version": %d' % VERSION
    with pytest.raises(sm.CheckpointError, match="version 99.*upgrade"):
        sm.load(rewritten(path, lambda _, c: c.replace(present, b'"version": 99')))


class Counting(sm.Index):
    pass


def test_a_subclass_keeps_its_own_private_attributes():
    index = Counting()
    index._state = {"searches": 3}
    index.add("a", {"x": 1.0})
    loaded = pickle.loads(pickle.dumps(index))
    assert (loaded._state, loaded.get("a")) == ({"searches": 3}, {"x": 1.0})
