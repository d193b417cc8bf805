"""Fuzz the typing of columns in memory: `python -m fuzz.frames -max_total_time=120`.

Any cells must be refused with a DataError, or give a schema that can be saved and that encodes a row the
same way in a table as alone.
"""

import datetime as dt
import struct
import sys
import warnings
from decimal import Decimal
from zoneinfo import ZoneInfo

import atheris
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

with atheris.instrument_imports(include=["sapwood"]):
    from sapwood import DataError
    from sapwood.model.file.records import from_plain, to_plain
    from sapwood.table.encoding import encode
    from sapwood.table.frames import as_table
    from sapwood.table.inference import Hints, infer_schema
    from sapwood.table.row import encode_row
    from sapwood.table.schema import UNSEEN, Schema

ZONES = [
    None,
    dt.UTC,
    ZoneInfo("Europe/Oslo"),
    ZoneInfo("Pacific/Apia"),
    dt.timezone(dt.timedelta(minutes=-90)),
]
UNITS = ["D", "s", "ms", "us", "ns"]
ODD = [None, "", np.nan, pd.NA, pd.NaT, True, np.inf, 10**400, 2**64, b"a", (1,), [1], 1j, Decimal("sNaN")]


def whole(draw):
    return draw.ConsumeInt(draw.PickValueInList([1, 4, 8]))


def clock(draw):
    moment = dt.datetime.min + dt.timedelta(microseconds=draw.ConsumeIntInRange(0, 315537897599999999))
    return moment.replace(fold=draw.ConsumeBool())


CELLS = [
    lambda draw, _: whole(draw),
    lambda draw, _: struct.unpack("<d", draw.ConsumeBytes(8).ljust(8))[0],
    lambda draw, _: draw.ConsumeUnicode(3),
    lambda draw, _: Decimal(whole(draw)).scaleb(-2),
    lambda draw, _: draw.PickValueInList(ODD),
    lambda draw, style: clock(draw).replace(tzinfo=ZONES[style]),
    lambda draw, style: clock(draw).replace(tzinfo=ZONES[style]).isoformat(),
    lambda draw, _: clock(draw).date(),
    lambda draw, _: clock(draw).time(),
    lambda draw, _: dt.timedelta(microseconds=whole(draw)),
    lambda draw, style: np.datetime64(whole(draw), UNITS[style]),
    lambda draw, style: np.timedelta64(whole(draw), UNITS[style]),
    lambda draw, _: pd.Timestamp(whole(draw)),
]
FORMS = [list, np.array, pd.Series, pd.Categorical, pd.array, pl.Series, pa.array]


def draw_column(draw, cell):
    """Mostly cells of one kind, held by some library if it will take them."""
    style, form = draw.ConsumeIntInRange(0, 4), draw.PickValueInList(FORMS)
    kinds = [cell, cell, cell, lambda *_: None, draw.PickValueInList(CELLS)]
    cells = [draw.PickValueInList(kinds)(draw, style) for _ in range(draw.ConsumeIntInRange(1, 5))]
    if form is not pl.Series or all(type(own) in (int, float, str, dt.date, dt.timedelta) for own in cells):
        try:
            return form(cells), cells
        except Exception:  # the library's own refusal
            pass
    return cells, cells


def check(data):
    draw = atheris.FuzzedDataProvider(data)
    cell, hints = draw.PickValueInList(CELLS), Hints({0} if draw.ConsumeIntInRange(0, 5) == 5 else ())
    (training, _), (new, cells) = draw_column(draw, cell), draw_column(draw, cell)
    try:
        schema = infer_schema(as_table({"a": training}), hints)
    except DataError:
        return
    assert from_plain(Schema, to_plain(schema)).columns == schema.columns
    assert not (encode(schema, {"a": training}).block()[schema.is_category] == UNSEEN).any()
    try:
        encode(schema, {"a": new}).block()
        block = encode(schema, {"a": pd.Series(cells, dtype=object)}).block()
        alone = [encode_row(schema, {"a": own}) for own in cells]
    except DataError:
        return
    # Beside a fraction, a large whole number becomes a float before the origin is taken off; beside
    # text, a date is read to the microsecond.
    np.testing.assert_allclose(alone, block.T, rtol=1e-15, atol=1e-6 + abs(schema.columns[0].origin) * 1e-15)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
