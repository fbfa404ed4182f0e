"""Saving and loading online models. docs/checkpoints.md describes the format."""

import contextlib
import hashlib
import json
import math
import os
import secrets
import stat
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import recfunctions

from .._base.checks import require, shown
from .codec import Decoder, UnstorableError, encode
from .saved_model import MODELS, Model
from .upgrade import VERSION, CheckpointError, check_version

FORMAT = "streamml"
# Of the way to a value that cannot be stored, as an error shows it.
_HIDDEN_KEYS = "options", "learned"
_MOST_KEYS_SHOWN = 8


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write an online model to a file, atomically: after any failure, the old file is intact.

    Raises:
        TypeError: A label, id or payload cannot be stored. Nothing has been written.

    Examples:
        >>> import tempfile, streamml as sm
        >>> model = sm.KNNClassifier()
        >>> model.learn_many([{"size": 1.0}, {"size": 9.0}], ["small", "large"])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     sm.save(model, f"{folder}/model.sml")
        ...     sm.load(f"{folder}/model.sml").predict_one({"size": 2.0})
        'small'
    """
    write(model, path, {})


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model, which then continues exactly as the saved one would have. No code is run.

    Raises:
        CheckpointError: The file is not a checkpoint, is damaged, or has a newer format.
    """
    return read(path)[0]


def _digest(tree: bytes, arrays: list[Any]) -> str:
    found = hashlib.sha256(tree)
    for array in arrays:
        found.update(repr(array.shape).encode())
        if array.dtype.names:  # the padding between fields does not survive a copy
            array = recfunctions.repack_fields(array, recurse=True)
        found.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return found.hexdigest()


def digest(model: Any) -> str:
    """Return a checksum of all that a model would save."""
    arrays: list[Any] = []
    return _digest(json.dumps(encode(model, arrays)).encode(), arrays)


def write(model: Any, path: str | os.PathLike[str], notes: dict[str, Any]) -> None:
    """Do `save`, with `notes` in the header."""
    if isinstance(path, Model):
        raise TypeError("save takes the model first, and then the path")
    if type(model) not in MODELS.values():
        raise TypeError(
            f"save takes one of streamml's online models, not a {type(model).__name__}; "
            "pickle a River pipeline or a batch estimator instead"
        )
    arrays: list[Any] = []
    try:
        tree = json.dumps(encode(model, arrays), allow_nan=False).encode()
    except UnstorableError as error:
        name, *keys = [key for key in error.path if key not in _HIDDEN_KEYS][:_MOST_KEYS_SHOWN]
        place = name + "".join(f"[{shown(key)}]" for key in keys)
        raise TypeError(
            f"cannot save {place}: it holds {error}. "
            "Use text, numbers, dates, arrays and plain containers of them, or pickle the model"
        ) from None
    try:  # a file that cannot be read must not replace one that can
        Decoder(arrays, VERSION).decode(json.loads(tree))
    except (TypeError, ValueError) as error:
        raise CheckpointError(f"cannot save a model that could not be loaded ({error})") from error
    header = {"format": FORMAT, "version": VERSION, "arrays": len(arrays), "notes": notes}
    header["sha256"] = _digest(tree, arrays)
    _replace(Path(path).resolve(), json.dumps(header).encode(), tree, arrays)


def _replace(path: Path, header: bytes, tree: bytes, arrays: list[Any]) -> None:
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        old = path.stat() if path.is_file() else None
        mode = old.st_mode & 0o600 if old else 0o666  # until it is whole, for its owner alone
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo("header.json"), header)
                archive.writestr(zipfile.ZipInfo("model.json"), tree)
                for number, array in enumerate(arrays):
                    with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        if old:
            _copy_access(old, draft)
        os.replace(draft, path)
    except OSError as error:
        error.filename = str(path)  # the draft's name would only confuse
        error.filename2 = None
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    with contextlib.suppress(OSError):  # not every system can sync a folder
        _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Make a renaming within a folder outlast a loss of power."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    """Give the draft the old file's permissions, but never to another group."""
    mode = stat.S_IMODE(old.st_mode)
    if draft.stat().st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)


def read(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    """Do `load`, and also return the header's notes."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, os.fspath(path), os.fstat(file.fileno()).st_size)
        except (CheckpointError, MemoryError, TimeoutError):  # no fault of the file
            raise
        except Exception as error:  # damage can make zipfile, json or NumPy raise anything
            raise CheckpointError(
                f"{os.fspath(path)} is truncated, corrupted or not a streamml checkpoint ({error})"
            ) from error


def _read_archive(archive: zipfile.ZipFile, name: str, size: int) -> tuple[Any, dict[str, Any]]:
    unpacked = sum(member.file_size for member in archive.infolist())
    require(unpacked <= size, "its members are compressed, or larger than the file")
    header = json.loads(archive.read("header.json"))
    require(header["format"] == FORMAT, f"its format is {shown(header['format'])}")
    check_version(header["version"], name)
    tree = archive.read("model.json")
    arrays = [_read_array(archive, f"arrays/{number}.npy") for number in range(header["arrays"])]
    require(_digest(tree, arrays) == header["sha256"], "its checksum does not match")
    model = Decoder(arrays, header["version"]).decode(json.loads(tree))
    require(isinstance(model, Model) and type(header["notes"]) is dict, "it holds no model")
    return model, header["notes"]


def _read_array(archive: zipfile.ZipFile, name: str) -> Any:
    """Read an array, unless its header asks for more memory than its data could fill."""
    npy = np.lib.format
    size = archive.getinfo(name).file_size
    with archive.open(name) as member:
        is_first = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, _, dtype = read_header(member, max_header_size=size)
        require(math.prod(shape) * dtype.itemsize <= size, f"{name} is shorter than its shape")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False, max_header_size=size)
        member.read()  # zipfile checks a member's CRC on reaching its end
    return array
