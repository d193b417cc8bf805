"""Fuzz the reading of text files: `python -m fuzz.files -max_total_time=120`.

Any text must be refused with Sapwood's own error, or give a table that a schema can be inferred from.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sapwood"]):
    from sapwood import SapwoodError, read_table
    from sapwood.table.encoding import encode
    from sapwood.table.frames import as_table
    from sapwood.table.inference import infer_schema

MARKS = ",;\t|\"'\n\r .-+/:%$€()eETZ0159\0\xa0\ufeff\u2212\u0663{}[]"
WORDS = """
    NA ? null nan inf true No a b Total sep= 1,234 1.234,5 1e999 007 99999999999999999999 12:30 25:61 PM
    2024-01-31 0000-00-00 9999-12-31 31/01/24 01/02/2024 Feb 30 +01:00 +99:99 .123456789012
    {"a": "b": "\\ud800"
"""
PIECES = [*MARKS, *WORDS.split()]


def draw_file(draw):
    """Raw bytes, loose pieces, or pieces in the rows and columns of a table."""

    def pieces(most):
        return "".join(draw.PickValueInList(PIECES) for _ in range(draw.ConsumeIntInRange(0, most)))

    shape = draw.ConsumeIntInRange(0, 4)
    if shape == 0:
        return draw.ConsumeBytes(200)
    encoding = draw.PickValueInList(["utf-8", "utf-8", "utf-16", "cp1252"])
    if shape == 1:
        return pieces(40).encode(encoding, "replace")
    separator, width = draw.PickValueInList(list(",;\t")), draw.ConsumeIntInRange(1, 3)
    rows = [[pieces(3) for _ in range(width)] for _ in range(draw.ConsumeIntInRange(1, 4))]
    if shape == 2:
        return "".join(f'{{"a":{row[0]},"b":"{row[-1]}"}}\n' for row in rows).encode()
    return "\n".join(separator.join(row) for row in ["xyz"[:width], *rows]).encode(encoding, "replace")


def check(path, data):
    path.write_bytes(draw_file(atheris.FuzzedDataProvider(data)))
    with contextlib.suppress(SapwoodError):
        table = read_table(path)
        assert encode(infer_schema(as_table(table)), table).block().shape[1] == len(table)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, lambda data: check(Path(folder, "table.txt"), data))
        atheris.Fuzz()
