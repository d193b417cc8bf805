"""The wire schema lists every saved field, and keeps the file apart from Python's names."""

import dataclasses
import typing

import pytest

import sapwood
from sapwood.files.cells.spellings import ColumnFormats
from sapwood.forecast.fitted import FittedForecast
from sapwood.model.file import wire
from sapwood.model.file.container import read_document, write_document
from sapwood.model.file.records import from_note, from_plain, is_record, to_note, to_plain
from sapwood.model.file.store import Saved
from tests.model.keep_saved import ESTIMATORS, FOLDER


def records_in(kind):
    """The record classes that a value of this type can hold."""
    if not is_record(kind):
        return set().union(*map(records_in, typing.get_args(kind)))
    return {kind}.union(*map(records_in, typing.get_type_hints(kind, include_extras=True).values()))


def test_every_saved_field_is_in_the_wire_schema():
    pytest.importorskip("torch")
    from sapwood.estimators.auto import _Leaderboard
    from sapwood.neural.table.blend import MixedScorer

    estimators = [getattr(sapwood, name) for name in ESTIMATORS]
    networks = [kind._networks_class() for kind in estimators if hasattr(kind, "_networks_class")]
    records = set().union(
        *map(records_in, [Saved, _Leaderboard, MixedScorer, ColumnFormats, FittedForecast, *networks])
    )
    in_python = {
        f"{kind.__name__}.{name}"
        for kind in records
        for name in getattr(kind, "_fields", None) or [field.name for field in dataclasses.fields(kind)]
    }
    in_python |= {name for kind in estimators for name in kind._saved_state if name.startswith("_")}
    listed = {f"{record}.{name}" for record, names in wire.RECORDS.items() for name in names.values()}
    listed |= set(wire.STATE.values())
    assert not in_python - listed, f"add {sorted(in_python - listed)} to src/sapwood/model/file/wire.py"
    assert not listed - in_python, (
        f"src/sapwood/model/file/wire.py has stale names: {sorted(listed - in_python)}"
    )


def test_a_renamed_field_keeps_its_key_and_an_absent_key_takes_the_default(monkeypatch):
    @dataclasses.dataclass
    class Renamed:
        new_name: int
        added: tuple[int, ...] = ()
        notes: dict[str, int] = dataclasses.field(default_factory=dict)

    monkeypatch.setitem(wire.RECORDS, "Renamed", {"old": "new_name", "added": "added", "notes": "notes"})
    assert to_plain(Renamed(3)) == {"old": 3}
    assert from_plain(Renamed, {"old": 3}) == Renamed(3)
    assert from_plain(Renamed, {"old": 3, "added": [1]}) == Renamed(3, (1,))
    assert to_note(Renamed(3)) == {"old": 3, "added": (), "notes": {}}
    assert from_note(Renamed, {"old": 3, "from_a_later_release": 1}) == Renamed(3)


def keys_in(value, where=""):
    if isinstance(value, dict):
        return {where}.union(*(keys_in(item, f"{where}.{key}") for key, item in value.items()))
    return {where}.union(*(keys_in(item, where) for item in value)) if isinstance(value, list) else {where}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*-0.1.0.sapwood")), ids=lambda path: path.stem)
def test_a_released_model_saves_again_under_the_released_keys(path, tmp_path):
    if "Transformer" in path.name or "Autoencoder" in path.name:
        pytest.importorskip("torch")
    model = sapwood.load(path)
    model.save(tmp_path / "again")
    before, after = (
        {key for key in keys_in(read_document(file)) if ".notes" not in key}
        for file in (path, tmp_path / "again")
    )
    assert before <= after
    assert all(key.startswith(".arguments.") for key in after - before)
    assert repr(sapwood.load(tmp_path / "again").get_params()) == repr(model.get_params())


def test_the_task_is_saved_as_a_note_and_an_unknown_note_is_ignored(tmp_path):
    path, column = tmp_path / "model.sapwood", list(range(40))
    table = {"a": [row % 7 for row in column], "search": [row // 4 for row in column]}
    sapwood.GradientBoostingRanker(n_estimators=2).fit(table, [0, 1] * 20, query="search").save(path)
    document = read_document(path)
    notes = document["model"]["notes"]
    assert (notes["task"], notes["query"]) == ("ranking", "search")
    assert "task" not in document["model"]["targets"][0]
    notes["from_a_later_release"] = 1
    write_document(path, document)
    model = sapwood.load(path).model_
    assert (model.target.task, model.facts.query) == ("ranking", "search")
