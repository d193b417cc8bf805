"""Models whose `spellings` have no version. Their layouts are in tests/cli/test_file_layouts.py."""

from datetime import date, datetime, timedelta

import pytest

import sapwood
from sapwood.files.cells.columns import Expected
from sapwood.files.source import ReadOptions
from sapwood.runtime.errors import DataError
from sapwood.workflow.tables import blocks_of, formats_of, open_files

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.runtime.errors.SapwoodWarning")


@pytest.fixture(autouse=True)
def unexpected_warnings_fail():
    """Only values and errors count here."""


@pytest.fixture(scope="module")
def model():
    return sapwood.DecisionTreeRegressor().fit({"x": [0, 1]}, [0, 1]).model_


@pytest.fixture(params=["whole", "in blocks"])
def read_for_model(request, model, saved):
    def read(spellings, dtype, cells, beside="a", **given):
        model.facts.spellings, model.facts.file_columns = {"semicolons": False, **spellings}, ["x", "y"]
        path = saved("x,y\n" + "".join(f'"{cell}","{beside}"\n' for cell in cells))
        if request.param == "whole":
            table = open_files([path], ReadOptions(**given), model)
        else:
            [table] = blocks_of(path, ReadOptions(**given), model, formats_of(model))
        return table.read("x", Expected(dtype)).to_list()

    return read


def unit(name):
    return {"units": {"x": name}}


DAY_FIRST = {"date_orders": {"x": "dmy"}}


@pytest.mark.parametrize(
    ("spellings", "dtype", "cells", "values"),
    [
        (unit("lbs"), "float", ["3 lbs", "4"], [3, 4]),
        (unit("USD"), "float", ["3 USD", "USD 1,200.50"], [3, 1200.5]),
        (unit("kWh"), "float", ["3 kWh"], [3]),
        (unit("m"), "float", ["3 m", "1.250 m"], [3, 1.25]),
        (unit("%"), "float", ["5%", "50"], [5, 50]),
        (unit(""), "float", ["3 kg", "4", "5", "about"], [3, 4, 5, None]),
        (unit("") | {"decimals": {"x": ","}}, "float", ["1.234", "1,5"], [1234, 1.5]),
        (unit("") | {"decimals": {"x": "."}}, "float", ["1.234,5", "0,5"], [1234.5, 0.5]),
        ({}, "duration", ["48:10", "1:00:00"], [timedelta(hours=48, minutes=10), timedelta(hours=1)]),
        (DAY_FIRST, "datetime", ["01/02/2024"], [date(2024, 2, 1)]),
        (DAY_FIRST, "datetime", ["01/31/2024"], [date(2024, 1, 31)]),
        (DAY_FIRST, "datetime", ["2024-01-02", "Mar 4, 2024"], [date(2024, 1, 2), date(2024, 3, 4)]),
    ],
)
def test_a_cell_that_could_be_read_keeps_its_value(read_for_model, spellings, dtype, cells, values):
    assert read_for_model(spellings, dtype, cells) == values


@pytest.mark.parametrize(
    ("spellings", "dtype", "cell", "value"),
    [
        (unit(""), "float", "1.2k", 1200),
        (unit("EUR"), "float", "€1.5M", 1_500_000),
        ({}, "duration", "2h", timedelta(hours=2)),
        ({}, "datetime", "20230105T093000", datetime(2023, 1, 5, 9, 30)),
    ],
)
def test_a_cell_that_was_unreadable_is_read(read_for_model, spellings, dtype, cell, value):
    assert read_for_model(spellings, dtype, [cell]) == [value]


@pytest.mark.parametrize(
    ("spellings", "dtype", "cells", "beside", "message"),
    [
        (unit(""), "float", ["5%"], "a", "12 or 0.12"),
        (unit("%"), "float", ["0.05"], "a", "12 or 0.12"),
        (unit("kg"), "float", ["3 lb", "4", "5"], "a", "row 2 has '3 lb'"),
        (unit("$"), "float", ["$5 m"], "a", "bare numbers"),
        (unit("$mm"), "float", ["$5mm", "4", "5"], "a", "bare numbers"),
        (unit("€"), "float", ["1.234 €", "980 €"], "a", "--decimal"),
        (unit(""), "float", ["1.234", "1,5k"], "a", "--decimal"),
        (unit("") | {"decimals": {"x": "."}}, "float", ["1.234"], "€1,5M", "--decimal"),
        (DAY_FIRST, "datetime", ["01/02/2024"], "01/31/2024  10:00", "--date-format"),
    ],
)
def test_a_cell_that_would_get_another_value_is_refused(
    read_for_model, spellings, dtype, cells, beside, message
):
    with pytest.raises(DataError, match=message):
        read_for_model(spellings, dtype, cells, beside)


def test_an_option_settles_what_was_refused(read_for_model):
    assert read_for_model(unit("€"), "float", ["1.234 €", "980 €"], decimal=",") == [1234, 980]
    assert read_for_model(DAY_FIRST, "datetime", ["01/02/2024"], date_format="%m/%d/%Y") == [date(2024, 1, 2)]


def test_spellings_with_a_version_are_left_alone(read_for_model):
    assert read_for_model(unit("$") | {"version": 2}, "float", ["$5 m", "3 lb", "4"]) == [5_000_000, None, 4]
