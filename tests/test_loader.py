"""Files whose digest is right and whose content is not. FUZZ_EDITS sets the length of the run."""

import gzip
import io
import json
import os
import pickle
import random
import tracemalloc
import zipfile

import numpy as np
import pinned_models as pinned
import pytest
from saved_models import FOLDER

import streamml as sm
from streamml._persistence import archive
from streamml._persistence.upgrade import VERSION

EDITS = int(os.environ.get("FUZZ_EDITS", 30))
NAMES = ["itml", "drift", "classifier-low-rank", "regressor", "pairs", "index", "engine"]
ODD_NUMBERS = [-1, 0, 1, 31, 33, 10**7, 2**62, -(2**62)]
ODD_VALUES = [*ODD_NUMBERS, 0.5, None, True, "auto", [], {"dict": []}, {"float": "nan"}]
TAGS = ["dict", "tuple", "set", "float", "bytes", "numpy", "array", "role", "object", "detector"]
pytestmark = pytest.mark.filterwarnings("ignore")


def unpacked(content):
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        header, tree = (json.loads(file.read(f"{name}.json")) for name in ("header", "model"))
        members = (file.read(f"arrays/{i}.npy") for i in range(header["arrays"]))
        return header, tree, [np.load(io.BytesIO(member)) for member in members]


def pack(path, header, tree, arrays, members=(), compression=zipfile.ZIP_STORED):
    text = json.dumps(tree).encode()
    with zipfile.ZipFile(path, "w", compression) as file:
        file.writestr("header.json", json.dumps(header | {"sha256": archive._digest(text, arrays)}))
        file.writestr("model.json", text)
        for i, array in enumerate(arrays):
            np.save(out := io.BytesIO(), array)
            file.writestr(f"arrays/{i}.npy", dict(members).get(i, out.getvalue()))
    return path


def checkpoint(name, version, folder):
    if version < VERSION:
        return gzip.decompress((FOLDER / f"v{version}" / "pinned" / f"{name}.sml.gz").read_bytes())
    sm.save(pinned.taught(name, 200), folder / "good")
    return (folder / "good").read_bytes()


def places(node):
    """Yield (container, key) for every value in some JSON, but few from a long list."""
    for key in node if isinstance(node, dict) else range(min(len(node), 30)):
        yield node, key
        if isinstance(node[key], (dict, list)):
            yield from places(node[key])


def edit_tree(tree, rng):
    node, key = rng.choice(list(places(tree)))
    how = rng.randrange(4)
    if how == 0 and isinstance(node, dict):
        node[rng.choice(TAGS)] = node.pop(key)
    elif how == 0:
        del node[key]
    elif how == 1 and type(node[key]) is int:
        node[key] += rng.choice([-1, 1])
    else:
        node[key] = rng.choice(ODD_VALUES)


def edit_array(array, rng):
    how, axis = rng.randrange(6), rng.randrange(array.ndim)
    if how == 0:
        return np.delete(array, np.s_[: rng.choice([1, 32, 10**6])], axis)
    if how == 1:
        return np.concatenate([array, array], axis)
    if how == 2:
        return rng.choice([array.T, array[None], array.ravel()])
    if how == 3:
        return np.zeros(array.shape, rng.choice(["f4", "i8", ">f8", "u1", "U2", "f8"]))
    values = array[rng.choice(array.dtype.names)] if array.dtype.names else array
    odd = ODD_NUMBERS + [np.nan, np.inf, 1e300] * (values.dtype.kind == "f")
    values.flat[rng.randrange(values.size or 1) :] = np.array(rng.choice(odd)).astype(values.dtype)
    return array


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("name", NAMES)
def test_an_edited_file_is_refused_or_works(name, version, tmp_path):
    good, refused = checkpoint(name, version, tmp_path), 0
    for seed in range(EDITS):
        (header, tree, arrays), rng = unpacked(good), random.Random(f"{name}{seed}")
        if rng.random() < 0.5:
            edit_tree(tree, rng)
        else:
            records = [i for i, array in enumerate(arrays) if array.dtype.names] * 3
            i = rng.choice([*range(len(arrays)), *records])
            arrays[i] = edit_array(arrays[i], rng)
        try:
            model = sm.load(pack(tmp_path / "edited", header, tree, arrays))
        except sm.CheckpointError:
            refused += 1
            continue
        try:
            for i in range(70):
                pinned.step(name, model, 1500 + i)
        except (KeyError, ValueError) as error:  # a sound model, but of other ids or features
            assert any(word in str(error) for word in ("no item", "feature")), seed
            continue
        assert pinned.answers(model)["matrix"], seed
    assert refused > EDITS / 3


@pytest.mark.parametrize(
    ("field", "value"),
    [("head", 10**7), ("count", 41), ("size", 7), ("behind", 2), ("stride", 0)],
)
def test_counters_that_disagree_are_refused(field, value, tmp_path):
    header, tree, arrays = unpacked(checkpoint("regressor", 1, tmp_path))
    records = (array for array in arrays if {"behind", "stride"} & set(array.dtype.names or ()))
    next(array for array in records if field in array.dtype.names)[field] = value
    with pytest.raises(sm.CheckpointError):
        sm.load(pack(tmp_path / "edited", header, tree, arrays))


@pytest.mark.parametrize("how", ["shape", "compression", "detector"])
def test_a_small_file_cannot_ask_for_much_memory(how, tmp_path):
    header, tree, arrays = unpacked(checkpoint("regressor", VERSION, tmp_path))
    if how == "shape":
        claim = {"descr": "<f8", "fortran_order": False, "shape": (10**8,)}
        np.lib.format.write_array_header_1_0(out := io.BytesIO(), claim)
        file = pack(tmp_path / "edited", header, tree, arrays, {0: out.getvalue()})
    elif how == "compression":
        arrays[0] = np.zeros(4 * 10**6)
        file = pack(tmp_path / "edited", header, tree, arrays, (), zipfile.ZIP_DEFLATED)
    else:
        node, key = next(place for place in places(tree) if place[1] == "detector")
        node[key] = ["ADWIN", {"dict": [["max_buckets", 10**8]]}]
        file = pack(tmp_path / "edited", header, tree, arrays)
    tracemalloc.start()
    with pytest.raises(sm.CheckpointError):
        sm.load(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_loading_never_unpickles(tmp_path):
    np.save(out := io.BytesIO(), np.array([Trap(tmp_path / "sprung")]))
    file = pack(
        tmp_path / "edited", *unpacked(checkpoint("itml", VERSION, tmp_path)), {0: out.getvalue()}
    )
    with pytest.raises(sm.CheckpointError):
        sm.load(file)
    assert not (tmp_path / "sprung").exists()
    np.load(io.BytesIO(out.getvalue()), allow_pickle=True)
    assert (tmp_path / "sprung").exists()


def test_a_pickle_is_checked_too():
    model = pinned.taught("itml", 50)
    state = model.__getstate__()
    state["learned"]["memory"]["window"]["next_slot"] = 10**7
    with pytest.raises(ValueError, match="next slot"):
        object.__new__(sm.OnlineITML).__setstate__(state)
    key = b"format_version\x94K"
    with pytest.raises(sm.CheckpointError, match="version 99"):
        pickle.loads(pickle.dumps(model).replace(key + bytes([VERSION]), key + bytes([99])))


@pytest.mark.parametrize("landmarks", [None, 8])
@pytest.mark.parametrize("learner_class", [sm.OnlineITML, sm.OnlineDRIFT])
def test_a_loaded_index_takes_pages_of_any_length(learner_class, landmarks):
    """Working memory is not saved, so it must not rely on a page that came before the load."""
    rng = np.random.default_rng(0)
    index = sm.Index(learner_class(landmarks=landmarks))
    index.add_many(range(300), rng.normal(size=(300, 3)))
    twin = index
    for length in [2, 40, 3, 90, 7] * 8:
        query = rng.normal(size=3)
        twin = pickle.loads(pickle.dumps(twin))
        for each in index, twin:
            page = each.search(query, k=length)
            each.learn_clicks(query, page, page[1:2])
    assert twin.search(query) == index.search(query)
