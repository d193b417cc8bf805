"""Naming the formats that are not read, by their first bytes."""

import re
from typing import NamedTuple

from sapwood.runtime.errors import DataError

_SAVE = "save the table as CSV or Parquet"
_UNPACK = "unpack it first"
_SPARSE_ROW = rb"[-+\d.,eE]+(?: +qid:\d+)?(?:[ \t]+\d+:[-+\d.eE]+)%b[ \t]*(?:#[^\n]*)?\r?\n"


class _Format(NamedTuple):
    start: bytes  # a pattern
    noun: str
    advice: str = _SAVE


def _through(reader: str) -> str:
    return f"{_SAVE}, or load it with {reader} and pass the frame"


_FORMATS = (
    _Format(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00", "a Stata file", _through("pandas.read_stata")),
    _Format(rb"\$FL[23]", "an SPSS file", _through("pandas.read_spss")),
    _Format(rb".{40}ASCII SPSS PORT FILE", "a portable SPSS file"),
    _Format(rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB", "a SAS file", _through("pandas.read_sas")),
    _Format(rb"SQLite format 3\0", "a SQLite database", _through("pandas.read_sql")),
    _Format(rb".{8}DUCK.{1,7}\0", "a DuckDB database"),
    _Format(rb"ORC[^\0]{0,64}\0", "an ORC file", _through("pandas.read_orc")),
    _Format(rb"(?:%[^\n]*+|\s)*+(?i:@relation)\s", "an ARFF file", _through("scipy.io.arff.loadarff")),
    _Format(  # one pair a line could be a number and a time of day
        rb"(?:#[^\n]*+\n)*+(?:%b){0,20}?%b" % (_SPARSE_ROW % b"*", _SPARSE_ROW % b"{2,}"),
        "a libsvm file",
        "load it with sklearn.datasets.load_svmlight_file, and pass the matrix to an estimator's fit",
    ),
    _Format(rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]", "an R data file"),
    _Format(rb"FEA1.{0,64}\0", "a Feather file of version 1", _through("pandas.read_feather")),
    _Format(rb"\x89HDF\r\n", "an HDF5 file"),
    _Format(rb"MATLAB 5\.0 MAT-file|MATLAB 7\.3 MAT-file", "a MATLAB file"),
    _Format(rb"Obj\x01", "an Avro file", _through("polars.read_avro")),
    _Format(rb"\x93NUMPY", "a NumPy file", "load it with numpy.load, and pass the array"),
    _Format(rb"\x80[\x02-\x05]", "a Python pickle"),
    _Format(rb"%PDF-", "a PDF document"),
    _Format(rb"(?i:\s*<(?:!doctype html|html|table)[\s>])", "a web page"),
    _Format(rb".{257}ustar[ \0]{1,2}[0\0]", "a tar archive", _UNPACK),
    _Format(rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK),
    _Format(rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    _Format(rb"\x04\x22\x4d\x18", "an LZ4 file", _UNPACK),
    _Format(rb"\x1f\x8b", "compressed twice", _UNPACK),
)


def refuse_unsupported(start: bytes, name: str) -> None:
    if start.startswith(b"\x89SAPWOOD"):
        raise DataError(f"{name} is a Sapwood model, but a table is expected here.")
    start = start.removeprefix(b"\xef\xbb\xbf") + b"\n"
    for known in _FORMATS:
        if re.match(known.start, start, re.DOTALL):
            raise DataError(f"{name} is {known.noun}, which Sapwood does not read: {known.advice}.")
