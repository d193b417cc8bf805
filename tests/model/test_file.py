"""A file that is not exactly a model is refused with its cause, and a failed save loses nothing."""

import hashlib
import io
import os
import pickle
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sapwood
from sapwood import DamagedModelError, ForeignModelError, ModelFileError, NewerModelError
from sapwood.model.file.container import MAGIC, read_document, write_document
from sapwood.runtime.limits import MAX_MODEL_BYTES
from tests.model.keep_saved import table_example

X, Y, ROWS = table_example()


@pytest.fixture(scope="module")
def model():
    arguments = {"n_estimators": 2, "min_samples_leaf": 5, "target_statistics": True, "random_state": 0}
    return sapwood.GradientBoostingRegressor(**arguments).fit(X, Y).calibrate(X, Y)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.sapwood")
    return tmp_path / "model.sapwood"


def envelope(text, arrays=b"", *, version=1, more_bytes=0, cut=None):
    """A file made from the description in docs/format.md."""
    header = b"\x89SAPWOOD" + struct.pack("<IQQ", version, len(text), len(arrays) + more_bytes)
    content = header + zlib.compress(text + arrays)[:cut]
    return content + hashlib.sha256(content).digest()


def test_a_model_comes_back_the_same_and_saves_to_the_same_bytes(model, path):
    loaded, content = sapwood.load(path), path.read_bytes()
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    loaded.save(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "labels", [["ö", "$tuple"], [False, True], np.array([0, 2**64 - 1], "u8"), [1.0, 2.0]]
)
def test_labels_keep_their_values_and_types(labels, path):
    y = np.tile(labels, 60)
    model = sapwood.GradientBoostingClassifier(n_estimators=1, class_weight={y[1]: 2}).fit(X, y)
    model.save(path)
    np.testing.assert_array_equal(sapwood.load(path).predict(X), model.predict(X), strict=True)
    assert sapwood.load(path).class_weight == {y[1]: 2}


def test_every_argument_is_saved(model, path):
    assert read_document(path)["arguments"] == model.get_params()


def test_a_file_object_gets_the_same_bytes_as_a_path(model, path):
    class Trickle(io.BytesIO):
        def write(self, content):
            return super().write(content[:100])

    for file in (io.BytesIO(), Trickle()):
        model.save(file)
        assert file.getvalue() == path.read_bytes()
        with pytest.raises(ForeignModelError, match=r"seek\(0\)"):
            sapwood.load(file)
        file.seek(0)
        np.testing.assert_array_equal(sapwood.load(file).predict(X), model.predict(X))
        assert not file.closed


def test_what_is_not_a_whole_binary_file_is_refused(model, path):
    with path.open() as text, pytest.raises(TypeError, match="'rb'"):
        sapwood.load(text)
    with pytest.raises(TypeError, match="'wb'"):
        model.save(io.StringIO())
    with pytest.raises(TypeError, match=r"io\.BytesIO, not a bytes"):
        sapwood.load(path.read_bytes())
    with pytest.raises(DamagedModelError, match="<BytesIO>"):
        sapwood.load(io.BytesIO(path.read_bytes()[:-1]))


def test_metadata_travels_with_the_model(path):
    model = sapwood.load(path)
    assert model.metadata == {}
    model.metadata["run"] = {"$array": "größe", "auc": np.float32(0.5), "folds": np.arange(2), "by": None}
    model.save(path)
    assert sapwood.load(path).metadata == {
        "run": {"$array": "größe", "auc": 0.5, "folds": [0, 1], "by": None}
    }
    model.save(path, metadata={"run": 2})
    assert sapwood.load(path).metadata == {"run": 2}


@pytest.mark.parametrize("metadata", [{"a": {1}}, {"a": np.nan}, {"a": np.datetime64(1, "ns")}, [1]], ids=str)
def test_metadata_that_is_not_json_is_refused_and_the_old_file_stays(metadata, model, path):
    content = path.read_bytes()
    with pytest.raises(ModelFileError, match="metadata"):
        model.save(path, metadata=metadata)
    assert path.read_bytes() == content


def test_the_documented_layout_is_read(path):
    path.write_bytes(envelope(b'[{"$array":"<i2","shape":[2]},{"$float":"-inf"}]', bytes([1, 2, 0, 1])))
    np.testing.assert_equal(read_document(path), [[1, 258], -np.inf])


ATOMS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["$array", "$float"])
)


@settings(max_examples=20)
@given(
    st.recursive(
        ATOMS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(ATOMS, inner), max_leaves=12
    )
)
def test_plain_values_come_back_the_same(tmp_path, document):
    write_document(tmp_path / "file", document)
    assert repr(read_document(tmp_path / "file")) == repr(document)


@pytest.mark.parametrize("value", [np.zeros(1, "M8[s]"), np.zeros(1, complex), np.array([b"a"]), {1}, len])
def test_what_could_not_be_read_back_is_not_written(value, tmp_path):
    with pytest.raises(ModelFileError, match="only plain data"):
        write_document(tmp_path / "file", [value])
    assert not os.listdir(tmp_path)


def test_every_cut_and_every_changed_byte_is_noticed(path):
    content = path.read_bytes()
    for at in [*range(1, 40), *range(40, len(content), 37), len(content) - 1]:
        changed = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
        for damaged in (content[:at], changed, content + content[:at]):
            path.unlink()  # quicker than overwriting, which waits for the disk
            path.write_bytes(damaged)
            is_foreign = damaged is changed and at < len(MAGIC)
            with pytest.raises(
                ForeignModelError if is_foreign else DamagedModelError, match=r"model\.sapwood"
            ):
                sapwood.load(path)


@pytest.mark.parametrize(
    ("content", "error", "words"),
    [
        (b"", ForeignModelError, "not a Sapwood model"),
        (b"a,b\n1,2\n", ForeignModelError, "not a Sapwood model"),
        (pickle.dumps({"a": 1}), ForeignModelError, "not a Sapwood model"),
        (envelope(b"?", version=2), NewerModelError, "format 2.*upgrade"),
        (envelope(b"{}", more_bytes=MAX_MODEL_BYTES), ModelFileError, "the limit is 17,179,869,184"),
        (envelope(b"{}", bytes(10**6), more_bytes=-(10**6)), DamagedModelError, "header"),
        (envelope(b"{}", cut=-2), DamagedModelError, "header"),
        (envelope(b"[" * 10**6), DamagedModelError, "damaged"),
        (envelope(b'{"$array":"|O","shape":[1]}', bytes(8)), DamagedModelError, "unknown type"),
        (envelope(b'{"$array":"<f8","shape":[1000000000000]}'), DamagedModelError, "past the end"),
        (envelope(b"[]"), DamagedModelError, "wrong kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused(content, error, words, path):
    path.write_bytes(content)
    with pytest.raises(error, match=words):
        sapwood.load(path)


def test_an_oversized_file_is_refused_unread(path):
    os.truncate(path, MAX_MODEL_BYTES + 1)  # a hole, which takes no room on the disk
    with pytest.raises(ModelFileError, match="the limit is"):
        sapwood.load(path)
    path.unlink()


def rewrite(path, where, value):
    """Change one value in a file, and give it a good checksum again."""
    document = holder = read_document(path)
    *steps, last = [int(step) if step.lstrip("-").isdigit() else step for step in where.split(".")]
    for step in steps:
        holder = holder[step]
    holder[last] = value
    write_document(path, document)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        ("estimator", "SomeLaterRegressor"),
        ("estimator", "load"),
        ("arguments.later", 1),
        ("state.predict", 1),
        ("model.schema.columns.0.later", 1),
        ("model.ensemble.link", "probit"),
        ("model.schema.features.0.operation", "logarithm"),
    ],
)
def test_what_only_a_later_release_knows_asks_for_an_upgrade(where, value, path):
    rewrite(path, where, value)
    with pytest.raises(NewerModelError, match="upgrade"):
        sapwood.load(path)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        ("model.targets.0.classes", np.zeros(1)),
        ("model", None),
        ("model.targets", []),
        ("model.ensemble.link", "softmax"),
        ("model.ensemble.base", np.zeros(2)),
        ("model.ensemble.values.0", np.nan),
        ("model.ensemble.values", np.zeros(1)),
        ("model.ensemble.nodes.feature.0", 99),
        ("model.ensemble.nodes.feature.0", -2),
        ("model.ensemble.nodes.feature.-1", 0),
        ("model.ensemble.nodes.left.0", 0),
        ("model.ensemble.nodes.left.0", 2**31 - 1),
        ("model.ensemble.nodes.left", np.zeros(3, "i4")),
        ("model.ensemble.nodes.value_start.-1", -1),
        ("model.ensemble.nodes.set_size.0", 10**6),
        ("model.ensemble.trees.root.1", 0),
        ("model.ensemble.trees.output.0", 1),
        ("model.ensemble.trees.width.0", 0),
        ("model.schema.columns.0.name", "colour"),
        ("model.schema.columns.0.origin", 10**30),
        ("model.schema.columns.0.zone", "UTC"),
        ("model.schema.columns.1.categories", ["red"]),
        ("model.schema.features.0.column", -1),
        ("model.schema.features.0.operation", "month"),
        ("model.intervals.features.0", 99),
        ("model.intervals.errors.0", 1e9),
        ("model.intervals.spread.base", np.zeros(2)),
    ],
    ids=str,
)
def test_an_inconsistent_model_with_a_good_checksum_is_damaged(where, value, path):
    rewrite(path, where, value)
    with pytest.raises(DamagedModelError):
        sapwood.load(path)


def test_an_unknown_time_zone_names_the_remedy(path):
    rewrite(path, "model.schema.columns.2.zone", "Europe/Nowhere")
    with pytest.raises(ModelFileError, match="tzdata"):
        sapwood.load(path)


def test_a_full_disk_leaves_the_old_model_whole(model, path):
    resource = pytest.importorskip("resource")
    content, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(content) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.sapwood"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (path.read_bytes(), os.listdir(path.parent)) == (content, [path.name])


def test_a_tree_model_predicts_without_scikit_learn(model, path):
    code = (
        "import sys; from sapwood.model.file.store import load_model; "
        f"print(load_model(sys.argv[1]).predict({ROWS!r}).tolist(), 'sklearn' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", code, path], capture_output=True, text=True, check=True
    ).stdout
    assert printed == f"{model.predict(ROWS).tolist()} False\n"
