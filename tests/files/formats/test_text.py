import codecs

import pytest

from sapwood.files import reading
from sapwood.files.formats.text import decode
from sapwood.files.source import ReadOptions
from sapwood.runtime.errors import DataError

TEXT = "town\trent\nSète\t€410\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_names_the_encoding(encoding):
    assert decode(("\ufeff" + TEXT + "東京\t1\r\n").encode(encoding), "t") == TEXT + "東京\t1\n"


@pytest.mark.parametrize("text", ["Ã©", "東京", "Москва", "\ufffd", '<?xml encoding="cp1251"?>é'])
def test_valid_utf_8_is_never_taken_for_anything_else(text):
    assert decode(text.encode(), "t") == text


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16")[:-1],
        codecs.BOM_UTF8 + TEXT.encode("cp1252"),
        ("都市、人口。東京、大阪、京都。\n" * 20).encode("shift_jis"),
        bytes(range(1, 256)),
    ],
    ids=["no mark", "cut short", "false mark", "another encoding", "no text"],
)
def test_what_would_need_a_guess_is_refused(data):
    with pytest.raises(DataError, match="--encoding"):
        decode(data, "t")


@pytest.mark.parametrize("data", [b"", codecs.BOM_UTF8])
def test_a_file_without_text_is_empty(read, data):
    with pytest.raises(DataError, match="is empty"):
        read(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_a_long_file_may_show_its_encoding_only_in_its_last_block(saved, monkeypatch, encoding):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 100)
    path = saved(("town\trent\r\n" + "Oslo\t1\r\n" * 60 + "Sète\t€2\r\n").encode(encoding))
    rows = [row for block in reading.open_in_blocks(path, ReadOptions()) for row in block.frame.rows()]
    assert rows == [("Oslo", "1")] * 60 + [("Sète", "€2")]
