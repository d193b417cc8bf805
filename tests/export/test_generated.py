"""Formulas and keys of several columns, in all their forms, against plain Python."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest

from sapwood.model.file.records import from_plain, to_plain
from sapwood.table.encoding import encode
from sapwood.table.features import OPERATIONS
from sapwood.table.features.arithmetic import PAIR_SIGNS
from sapwood.table.features.keys import Key
from sapwood.table.row import encode_row
from sapwood.table.schema import Feature, Schema
from tests.export import test_agreement

pytestmark = pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning")

# The last has too many combinations for one code.
KEYED = [(3, 1), (0, 2), (7, 6, 5), (2, 8), (0, 1, 2, 3, 4, 5, 6, 7, 9, 4, 5, 4, 3)]
MIXED_TABLE = test_agreement.mixed_table


@functools.cache
def generated_table():
    schema, rows = MIXED_TABLE()
    encoded, random, features, keys = encode(schema, rows), np.random.default_rng(0), [], []
    for columns, size in zip(KEYED, (60, 60, 90, 0, 200), strict=True):
        values = np.array([encoded.column(at)[:size] for at in columns], float) + 0.0
        is_category = [schema.columns[at].kind == "category" for at in columns]
        values = values[:, (values[is_category] != -1).all(axis=0)]
        firsts = {str(own): at for at, own in enumerate(values.T.tolist())}
        table = random.normal(size=len(firsts) + 1)
        features.append(Feature(columns[0], "keytarget", columns[1], table, len(keys), columns[2:]))
        keys.append(Key(values[:, list(firsts.values())]))
    for first, second in itertools.product(PAIR_SIGNS, "-+*/"):
        features.append(Feature(9, first, 1, further=(2,), signs=second))
    return replace(schema, features=tuple(features), keys=tuple(keys)), rows


def test_a_key_finds_the_entry_of_an_equal_combination_in_batches_single_rows_and_saved_schemas():
    schema, rows = generated_table()
    encoded = encode(schema, rows)
    block = encoded.block()
    for line, (feature, key) in enumerate(zip(schema.features, schema.keys, strict=False)):
        values = np.array([encoded.column(at) for at in feature.columns], float)[:, :, None]
        listed = key.combinations[:, None]
        matches = ((values == listed) | (np.isnan(values) & np.isnan(listed))).all(axis=0)
        expected = np.column_stack([matches, np.ones(len(rows), bool)]).argmax(axis=1)
        np.testing.assert_array_equal(block[line], feature.table[expected])
    np.testing.assert_array_equal([encode_row(schema, row) for row in rows[:150].to_dicts()], block.T[:150])
    for other in (from_plain(Schema, to_plain(schema)), schema.with_trimmed_keys()):
        np.testing.assert_array_equal(encode(other, rows).block(), block)


def test_a_formula_has_the_value_that_its_name_says():
    schema, rows = generated_table()
    encoded = encode(schema, rows)
    columns = {
        letter: np.asarray(encoded.column(at), float) for letter, at in zip("xyz", (9, 1, 2), strict=True)
    }
    usable = (columns["y"] != 0) & (columns["z"] != 0)
    for line in range(len(KEYED), len(schema.features)):
        name = (
            schema.feature_name(line).replace("prediction_", "x").replace("value_1", "y").replace("a b", "z")
        )
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(encoded.block()[line, usable], eval(name, columns)[usable])


def test_the_exports_agree(agrees, monkeypatch):
    monkeypatch.setattr(test_agreement, "mixed_table", generated_table)
    model, rows = test_agreement.random_model([None], 1, [1], test_agreement.NUMBERS, n_trees=25)
    assert agrees(model, rows).difference == 0


@pytest.mark.parametrize(
    "change",
    [{"index": 9}, {"index": 2}, {"further": (1,)}, {"table": np.zeros(3)}, {"signs": "+"}, {"column": 7}],
)
def test_a_key_that_does_not_fit_its_feature_has_a_fault(change):
    schema = generated_table()[0]
    assert not OPERATIONS["keytarget"].fault(schema.features[0], schema)
    assert OPERATIONS["keytarget"].fault(replace(schema.features[0], **change), schema)


@pytest.mark.parametrize("signs", ["", "^", "++"])
def test_and_so_has_a_formula_without_a_sign_for_each_column(signs):
    assert OPERATIONS["sum"].fault(Feature(0, "sum", 1, further=(2,), signs=signs), generated_table()[0])
