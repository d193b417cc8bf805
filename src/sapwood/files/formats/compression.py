"""Compressed files, and zip archives of one table, as streams of the bytes inside them."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, Literal, NamedTuple

from sapwood.runtime.errors import DataError, listed
from sapwood.runtime.resources import memory_limit

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx"),
    *(".parquet", ".parq", ".pq", ".arrow", ".feather", ".ipc"),
)
ZIP_START = b"PK\x03\x04"

_WORKBOOK_PARTS = {"[content_types].xml", "xl/workbook.xml", "mimetype"}
_READ_BYTES, _SAMPLE_BYTES = 2**24, 2**22
_COPIES_HELD = 4  # text is held as bytes, as a string and twice as cells


class _Codec(NamedTuple):
    start: bytes  # a pattern
    open: Callable[[IO[bytes], Literal["rb", "wb"]], Any]


def _open_gzip(file: IO[bytes], mode: str) -> gzip.GzipFile:
    # With no name or time in its header, the same table gives the same bytes.
    return gzip.GzipFile("", mode, compresslevel=6, fileobj=file, mtime=0)


_CODECS = {
    ".gz": _Codec(rb"\x1f\x8b", _open_gzip),
    ".zst": _Codec(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", zstd.ZstdFile),
    ".bz2": _Codec(rb"BZh[1-9]1AY&SY", bz2.BZ2File),
    ".xz": _Codec(rb"\xfd7zXZ\x00", lzma.LZMAFile),
}
COMPRESSED_SUFFIXES = (*_CODECS, ".zip")
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError, zipfile.BadZipFile)


class Content(NamedTuple):
    """What a file holds. `stream` can seek, though in a compressed file going back means starting again."""

    name: str
    suffix: str  # of the table, such as .csv for rows.csv.gz
    stream: IO[bytes]
    file: IO[bytes]  # as it is stored

    def start(self, size: int) -> bytes:
        start = self.stream.read(size)
        self.stream.seek(0)
        return start

    def whole(self) -> bytes:
        if self.stream is self.file:
            return self.file.read()
        held = io.BytesIO()
        while block := self.stream.read(_READ_BYTES):
            check_held(held.tell() + len(block), f"The content of {self.name}")
            held.write(block)
        return held.getvalue()

    def estimated_size(self) -> float:
        """In bytes, by how far its start was compressed. The estimate errs on the low side."""
        if self.stream is self.file:
            return self.file.seek(0, io.SEEK_END)
        size, stored = len(self.stream.read(_SAMPLE_BYTES)), self.file.tell()
        return size if size < _SAMPLE_BYTES else size * self.file.seek(0, io.SEEK_END) / stored


def check_held(n_bytes: int, what: str) -> None:
    """A small file can unpack to any size, so this is checked as the bytes come."""
    if n_bytes * _COPIES_HELD > (limit := memory_limit()):
        raise DataError(
            f"{what} is over {n_bytes / 1e9:,.1f} GB, too much to read at once "
            f"in {limit / 1e9:,.1f} GB of memory."
        )


def table_suffix(path: PurePath) -> str:
    """The extension that names a table's format, before any that names its compression."""
    is_compressed = path.suffix.lower() in COMPRESSED_SUFFIXES
    return PurePath(path.stem if is_compressed else path.name).suffix.lower()


@contextmanager
def unpacked(path: Path) -> Iterator[Content]:
    """Any file's content. Its first bytes, not its name, say whether it is compressed."""
    with ExitStack() as stack:
        stream: IO[bytes] = stack.enter_context(path.open("rb"))
        if not stream.seekable():
            stream = io.BytesIO(stream.read())
        content = Content(path.name, table_suffix(path), stream, stream)
        try:
            if content.start(4) == ZIP_START and path.suffix.lower() != ".xlsx":
                content = _in_archive(content, stack)
            start = content.start(16)
            if codec := next((own for own in _CODECS.values() if re.match(own.start, start)), None):
                content = content._replace(stream=stack.enter_context(codec.open(content.stream, "rb")))
            yield content
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno is not None:  # the disk's fault, not the file's
                raise
            raise DataError(f"{path.name} is damaged or cut short, so it cannot be unpacked.") from None


@contextmanager
def packed(file: IO[bytes], path: PurePath) -> Iterator[IO[bytes]]:
    """A stream into `file`, compressed as the extension of `path` says."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        name = path.stem if table_suffix(path) else f"{path.stem}.csv"
        archive = zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED)
        with archive, archive.open(name, "w", force_zip64=True) as member:
            yield member
    elif suffix in _CODECS:
        with _CODECS[suffix].open(file, "wb") as stream:
            yield stream
    else:
        yield file


def _in_archive(content: Content, stack: ExitStack) -> Content:
    """The one table of a zip archive. A workbook is an archive too, and is left as it is."""
    archive = stack.enter_context(zipfile.ZipFile(content.stream))
    if _WORKBOOK_PARTS.intersection(name.lower().replace("\\", "/") for name in archive.namelist()):
        content.stream.seek(0)
        return content
    files = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not PurePath(name).name.startswith((".", "_SUCCESS"))
    ]
    # Beside a table, a licence or a description is no second one.
    tables = [name for name in files if table_suffix(PurePath(name)) in TABLE_SUFFIXES] or files
    if len(tables) != 1:
        held = f"{listed(tables)}: unpack it, and name the file to read" if tables else "no file"
        raise DataError(f"The archive {content.name} holds {held}.")
    try:
        member = stack.enter_context(archive.open(tables[0]))
    except RuntimeError:
        raise DataError(
            f"{content.name} is protected by a password, or compressed in a rare way: unpack it first."
        ) from None
    return content._replace(suffix=table_suffix(PurePath(tables[0])), stream=member)
