"""The commands read a cell as training did, whatever else is in its file."""

import openpyxl
import polars as pl
import pytest

from sapwood.files import reading


@pytest.fixture
def predict(sapwood, tmp_path):
    def run(*cells):
        (tmp_path / "new.csv").write_text("\n".join(["x", *cells]))
        return pl.read_csv(sapwood("predict m.sapwood new.csv").out.encode()).to_series().to_list()

    return run


def test_a_model_of_naive_dates_takes_the_clock_time_of_each_row(sapwood, predict, tmp_path):
    rows = [f"2024-06-{n % 28 + 1:02} {n % 24:02}:00,{'late' if n % 24 > 8 else 'early'}" for n in range(480)]
    (tmp_path / "t.csv").write_text("\n".join(["x,y", *rows]))
    sapwood("train t.csv --target y --model tree --out m.sapwood")
    cells = ["2024-06-10T09:00+02:00", "2024-06-10T09:00+01:00", "2024-06-10T08:00-05:00"]
    assert predict(*cells) == [predict(cell)[0] for cell in cells] == ["late", "late", "early"]


def test_percentages_in_a_csv_meet_the_fractions_of_a_workbook(sapwood, predict, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in [("x", "y"), *((n / 200, "high" if n > 60 else "low") for n in range(120))]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    sapwood("train t.xlsx --target y --model tree --out m.sapwood")
    monkeypatch.setattr(reading, "BLOCK_BYTES", 64)
    assert predict(*["5.0%", "50.0%"] * 20) == ["low", "high"] * 20
