import bz2
import gzip
import io
import lzma
import sqlite3
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from pyarrow import feather
from sklearn.datasets import dump_svmlight_file

import sapwood
from sapwood.files import read_table, reading, write_table
from sapwood.files.formats import columnar, compression
from sapwood.files.paths import files_in
from sapwood.files.source import ReadOptions
from sapwood.runtime.errors import DataError, SapwoodWarning, SettingError
from sapwood.workflow.memory import size_of

FRAME = pl.DataFrame({"n": range(300), "town": ["Sète", "Oslo", None] * 100})
TEXT = FRAME.write_csv().encode()


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


COMPRESSORS = {
    "gz": gzip.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda data: zipped({"a/rows.csv": data, "README.txt": "Hello", "__MACOSX/a/._rows.csv": "\0"}),
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_text_is_read_whole_or_in_blocks(saved, monkeypatch, suffix):
    compress = COMPRESSORS[suffix]
    content = compress(TEXT) if suffix == "zip" else compress(TEXT[:999]) + compress(TEXT[999:])
    path = saved(content, "misnamed.csv")
    assert_frame_equal(read_table(path), FRAME)
    assert size_of([path]) == size_of([saved(TEXT)])
    monkeypatch.setattr(reading, "BLOCK_BYTES", 500)
    blocks = [block.frame for block in reading.open_in_blocks(path, ReadOptions())]
    assert len(blocks) > 4
    assert_frame_equal(pl.concat(blocks), FRAME.cast(pl.String))
    for damaged in (content[:-9], content[:14] + b"\xff" * 80 + content[94:]):
        with pytest.raises(DataError, match="damaged"):
            read_table(saved(damaged, f"rows.csv.{suffix}"))


def test_the_size_of_a_long_compressed_file_is_estimated(saved, monkeypatch):
    monkeypatch.setattr(compression, "_SAMPLE_BYTES", 2**20)
    text = pl.DataFrame(np.random.default_rng(0).random((60_000, 3))).write_csv().encode()
    assert 45_000 < size_of([saved(gzip.compress(text, 1))]).rows < 62_000


def test_an_archive_holds_one_table_of_any_format(read, tmp_path):
    for name in ("rows.xlsx", "rows.parquet", "rows.tsv.gz"):
        write_table(FRAME, tmp_path / name)
        assert_frame_equal(read(zipped({name: (tmp_path / name).read_bytes()}), "a.zip"), FRAME)
    assert_frame_equal(read((tmp_path / "rows.xlsx").read_bytes(), "book.dat"), FRAME)
    with pytest.raises(DataError, match=r"holds 'train.csv', 'test.csv': unpack"):
        read(zipped({"train.csv": TEXT, "test.csv": TEXT}), "a.zip")


def test_what_unpacks_past_the_memory_is_refused(saved, monkeypatch):
    monkeypatch.setattr(compression, "memory_limit", lambda: 10**5)
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1000)
    path = saved(gzip.compress(b"a" * 10**6))
    with pytest.raises(DataError, match=r"content of table.csv .* too much"):
        read_table(path)
    with pytest.raises(DataError, match=r"A line of table.csv .* too much"):
        list(reading.open_in_blocks(path, ReadOptions()))


def test_a_folder_gives_compressed_parts_but_no_rows_twice(saved, tmp_path):
    for name in ("a.csv", "a.csv.gz", "a.feather", "b.csv.gz", "download.zip"):
        saved(TEXT, name)
    with pytest.warns(SapwoodWarning, match="Skipped"):
        assert [path.name for path in files_in(tmp_path)] == ["a.csv", "b.csv.gz"]


@pytest.mark.parametrize("codec", ["lz4", "zstd", "uncompressed"])
def test_arrow_is_read_whole_or_in_chunks(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(columnar, "CHUNK_CELLS", 2**8)
    monkeypatch.setattr(columnar, "_MIN_CHUNK_ROWS", 1)
    path = tmp_path / "rows[1].data"
    table = pa.Table.from_pandas(FRAME.to_pandas().set_axis(np.arange(300) ** 2))
    feather.write_feather(table, path, compression=codec, chunksize=50)
    assert_frame_equal(read_table(path), FRAME)
    chunks = columnar.ColumnarFile.at(path, "rows").chunks()
    assert len(chunks) > 2
    assert_frame_equal(pl.concat(chunk.read(FRAME.columns) for chunk in chunks), FRAME)
    path.write_bytes(path.read_bytes()[:-20])
    for attempt in (lambda: read_table(path), lambda: columnar.ColumnarFile.at(path, "rows")):
        with pytest.raises(DataError, match="damaged"):
            attempt()
    with pa.ipc.new_stream(str(path), table.schema) as stream:
        stream.write(table)
    assert_frame_equal(read_table(path), FRAME)


@pytest.mark.parametrize("ending", ["csv.gz", "tsv.bz2", "csv.xz", "csv.zip", "zip", "csv.zst", "feather"])
def test_other_programs_read_what_is_written(tmp_path, ending):
    write_table(FRAME.iter_slices(70), path := tmp_path / f"out.{ending}")
    if ending == "feather":
        found = pd.read_feather(path)
    else:
        source = pa.input_stream(path) if ending == "csv.zst" else path
        found = pd.read_csv(source, sep="\t" if "tsv" in ending else ",")
    assert_frame_equal(pl.from_pandas(found), FRAME)


def test_only_text_is_compressed(tmp_path):
    with pytest.raises(SettingError, match=r"Cannot write .xlsx.gz"):
        write_table(FRAME, tmp_path / "out.xlsx.gz")


def _database(path):
    sqlite3.connect(path).execute("create table a (b)").connection.close()


@pytest.mark.parametrize(
    ("write", "noun"),
    [
        (lambda path: pd.DataFrame({"a": [1]}).to_stata(path, version=114), "Stata"),
        (lambda path: pd.DataFrame({"a": [1]}).to_stata(path, version=118, compression="gzip"), "Stata"),
        (_database, "SQLite"),
        (lambda path: path.write_bytes(b"checksumDUCK\xe7\x03\0\0"), "DuckDB"),
        (lambda path: pd.DataFrame({"a": [1]}).to_orc(path), "ORC"),
        (lambda path: pd.DataFrame({"a": [1]}).to_html(path), "web page"),
        (
            lambda path: dump_svmlight_file([[0, 1.5, 0], [2, 0, 1]], [1, -1], str(path), comment="a"),
            "libsvm",
        ),
        (lambda path: path.write_text("% flats\n\n@RELATION flats\n@ATTRIBUTE a REAL\n@DATA\n1\n"), "ARFF"),
        (lambda path: path.write_bytes(b"$FL2@(#) IBM SPSS STATISTICS\0\x02"), "SPSS"),
        (lambda path: path.write_bytes(bytes(12) + b"\xc2\xea\x81\x60\xb3\x14"), "SAS"),
        (lambda path: path.write_text("HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!"), "SAS"),
        (lambda path: pd.DataFrame({"a": [1]}).to_pickle(path), "pickle"),
    ],
)
def test_another_format_is_named(tmp_path, write, noun):
    write(path := tmp_path / "table")
    with pytest.raises(DataError, match=f"table is .*{noun}.*does not read"):
        read_table(path)


@pytest.mark.parametrize("url", ["https://example.invalid/a.csv?token=secret", "s3://bucket/*.parquet"])
def test_a_url_is_named(url):
    for attempt in (lambda: read_table(url), lambda: sapwood.train(url, target="y")):
        with pytest.raises(DataError, match=r"^\w+://\.\.\. is a URL"):
            attempt()
