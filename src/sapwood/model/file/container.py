"""The model file's envelope: plain values and arrays to checksummed bytes and back. See docs/format.md."""

import hashlib
import io
import json
import math
import os
import struct
import zlib
from collections.abc import Mapping
from contextlib import nullcontext
from typing import IO, Any

import numpy as np

from sapwood.runtime.atomic import replacing
from sapwood.runtime.errors import DamagedModelError, ForeignModelError, ModelFileError, NewerModelError
from sapwood.runtime.limits import MAX_MODEL_BYTES

MAGIC = b"\x89SAPWOOD"
FORMAT_VERSION = 1

ModelFile = str | os.PathLike[str] | IO[bytes]
"""A path, or a file object that is open in binary mode."""

_HEADER = struct.Struct("<8sIQQ")  # magic, version, bytes of JSON, bytes of arrays
_DIGEST_BYTES = 32
_CHUNK_BYTES = 2**22
_ARRAY_TYPES = {"|b1", "|i1", "<i2", "<i4", "<i8", "|u1", "<u2", "<u4", "<u8", "<f2", "<f4", "<f8"}


def write_document(path: ModelFile, document: Any) -> None:
    """Save dicts, lists, tuples, text, numbers, None and NumPy arrays; to a path, atomically."""
    arrays = bytearray()
    text = json.dumps(_to_json(document, arrays), separators=(",", ":")).encode()
    _check_size(path, len(text) + len(arrays))
    packer = zlib.compressobj(level=3)
    header = _HEADER.pack(MAGIC, FORMAT_VERSION, len(text), len(arrays))
    content = b"".join([header, packer.compress(text), packer.compress(arrays), packer.flush()])
    content += hashlib.sha256(content).digest()
    if isinstance(path, str | os.PathLike):
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    else:
        unwritten, file = memoryview(content), _binary(path, "write")
        while unwritten:  # an unbuffered file may take only a part
            unwritten = unwritten[file.write(unwritten) or len(unwritten) :]


def read_document(path: ModelFile) -> Any:
    """What `write_document` saved, or a ModelFileError that says why not."""
    name, whole = file_name(path), memoryview(_read_bytes(path))
    content, digest = whole[:-_DIGEST_BYTES], whole[-_DIGEST_BYTES:]
    if len(content) < _HEADER.size or hashlib.sha256(content).digest() != digest:
        raise damaged(path, "its checksum does not match, so it was cut short or altered")
    _, version, text_size, arrays_size = _HEADER.unpack_from(content)
    if version > FORMAT_VERSION:
        raise NewerModelError(
            f"{name} was saved by a newer Sapwood (format {version}; this one reads up to {FORMAT_VERSION}), "
            "so upgrade Sapwood to open it."
        )
    _check_size(path, text_size + arrays_size)
    try:
        unpacker = zlib.decompressobj()
        unpacked = unpacker.decompress(content[_HEADER.size :], text_size + arrays_size + 1)
        if version < 1 or len(unpacked) != text_size + arrays_size or not unpacker.eof:
            raise ValueError("its header does not match its content")
        return _Reader(memoryview(unpacked)[text_size:]).restore(json.loads(unpacked[:text_size]))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, zlib.error) as error:
        raise damaged(path, str(error)) from error


def file_name(path: ModelFile) -> str:
    """What messages call the file."""
    name = path if isinstance(path, str | os.PathLike) else getattr(path, "name", None)
    return str(os.fspath(name)) if isinstance(name, str | os.PathLike) else f"<{type(path).__name__}>"


def damaged(path: ModelFile, cause: str) -> DamagedModelError:
    return DamagedModelError(f"{file_name(path)} is a damaged Sapwood model: {cause}.")


def _binary(file: IO[bytes], method: str) -> IO[bytes]:
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"A model file must be a path or a file object opened in binary mode ('{method[0]}b'), "
            f"such as io.BytesIO, not a {type(file).__name__}."
        )
    return file


def _read_bytes(path: ModelFile) -> bytearray:
    """All the rest of the file, unless it is no model or is past the size limit."""
    is_path = isinstance(path, str | os.PathLike)
    with open(path, "rb") if is_path else nullcontext(_binary(path, "read")) as file:  # type: ignore[arg-type]
        content = bytearray(file.read(len(MAGIC)))
        if not content or not MAGIC.startswith(content):
            advice = "" if content or is_path else " There is nothing left to read in it; call seek(0) first."
            raise ForeignModelError(f"{file_name(path)} is not a Sapwood model file.{advice}")
        if is_path:
            _check_size(path, os.fstat(file.fileno()).st_size)
        while chunk := file.read(_CHUNK_BYTES):
            content += chunk
            _check_size(path, len(content))
    return content


def _check_size(path: ModelFile, size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise ModelFileError(
            f"The model in {file_name(path)} takes {size:,} bytes; the limit is {MAX_MODEL_BYTES:,}."
        )


def _to_json(value: Any, arrays: bytearray) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OU":
            return {"$objects": _to_json(value.ravel().tolist(), arrays), "shape": value.shape}
        stored = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        if stored.dtype.str not in _ARRAY_TYPES:
            raise ModelFileError(
                f"A model file holds only plain data, so it cannot hold {value.dtype} arrays."
            )
        # First bytes of all elements, then second bytes, ...: similar bytes compress better together.
        arrays += stored.reshape(-1).view(np.uint8).reshape(-1, stored.itemsize).T.tobytes()
        return {"$array": stored.dtype.str, "shape": value.shape}
    if isinstance(value, np.generic) and not isinstance(value.item(), np.generic):
        return _to_json(value.item(), arrays)
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": repr(value)}
    if isinstance(value, list):
        return [_to_json(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": _to_json(list(value), arrays)}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _to_json(item, arrays) for key, item in value.items()}
        return {"$pairs": _to_json([list(pair) for pair in value.items()], arrays)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ModelFileError(f"A model file holds only plain data, so it cannot hold {value!r}.")


class _Reader:
    """Restores values in document order, which is the order of their arrays' bytes."""

    def __init__(self, arrays: memoryview) -> None:
        self._unread = arrays

    def restore(self, value: Any) -> Any:
        match value:
            case list():
                return [self.restore(item) for item in value]
            case {"$array": dtype, "shape": shape}:
                return self._array(dtype, shape)
            case {"$objects": list(items), "shape": shape}:
                return np.fromiter(self.restore(items), object, len(items)).reshape(shape)
            case {"$float": text}:
                return float(text)
            case {"$tuple": items}:
                return tuple(self.restore(items))
            case {"$pairs": pairs}:
                return dict(self.restore(pairs))
            case dict():
                return {key: self.restore(item) for key, item in value.items()}
        return value

    def _array(self, dtype: str, shape: list[int]) -> np.ndarray:
        if dtype not in _ARRAY_TYPES or not all(type(length) is int and length >= 0 for length in shape):
            raise ValueError("an array has an unknown type or shape")
        item_size = np.dtype(dtype).itemsize
        size = math.prod(shape) * item_size
        if size > len(self._unread):
            raise ValueError("an array runs past the end")
        planes, self._unread = np.frombuffer(self._unread[:size], np.uint8), self._unread[size:]
        items = np.stack(list(planes.reshape(item_size, -1)), axis=1)  # thrice as quick as a transpose
        return (items != 0 if dtype == "|b1" else items.view(dtype)).reshape(shape)
