from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.exports import agreement
from sapwood.table.encoding import encode
from sapwood.table.features import OPERATIONS
from sapwood.table.features.base import Cell, Computed, Operation
from sapwood.table.frames import as_table
from sapwood.table.inference import Hints, infer_schema
from sapwood.table.row import RowEncoder
from sapwood.table.schema import Feature
from tests.export.test_agreement import NUMBERS, random_model

ROWS = pl.DataFrame({"price": [1.5, None, -4.0, 9.0], "shop": ["a", "a", "b", None], "size": [1, 2, 3, 5]})
SCHEMA = infer_schema(as_table(ROWS), Hints(categorical=(1,)))
MEANS = np.array([2.0, -1.0, 0.5, 0.0])


class Distance(Operation):
    """A newcomer's operation, which nests two formulas."""

    kinds, fields = ("number",), ("other",)

    def name(self, feature, schema):
        return " from ".join(schema.columns[at].name for at in feature.columns)

    def batch(self, feature, encoded, rows):
        return np.abs(encoded.column(feature.column, rows) - encoded.column(feature.other, rows))

    def one_row(self, feature, schema):
        return Computed(abs, Computed(float.__sub__, *map(Cell, feature.columns)))

    def exported(self, feature, exporter):
        gap = exporter.apply("gap", *map(exporter.value, feature.columns), sql="{} - {}", onnx="Sub")
        return exporter.apply("distance", gap, sql="abs({})", onnx="Abs")


@pytest.fixture(autouse=True)
def _with_distance(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "distance", Distance())


def test_a_line_in_the_table_brings_an_operation_to_batches_and_single_rows():
    schema = SCHEMA.with_features([Feature(0, "distance", 2), Feature(1, "target", table=MEANS)])
    expected = [[0.5, 2], [np.nan, 2], [7, -1], [4, 0.5]]
    np.testing.assert_array_equal(encode(schema, ROWS).block().T, expected)
    np.testing.assert_array_equal(list(map(RowEncoder(schema).features, ROWS.to_dicts())), expected)
    assert schema.feature_name(0) == "price from size"


@pytest.mark.filterwarnings("ignore::sapwood.SapwoodWarning", "ignore:invalid value")
@pytest.mark.parametrize("form", ["sqlite", "duckdb", "onnx"])
def test_and_to_the_exports(form):
    model, rows = random_model([None], 1, [1], NUMBERS, n_trees=5)
    features = list(model.schema.features)
    tested = next(at for at in model.ensemble.nodes.feature if at >= 0 and not model.schema.is_category[at])
    features[tested] = Feature(0, "distance", 2)
    model.ensemble.nodes.threshold[model.ensemble.nodes.feature == tested] = 0.7
    assert agreement(replace(model, schema=model.schema.with_features(features)), rows, form, "").holds


@pytest.mark.parametrize(
    ("feature", "fault"),
    [
        (Feature(3), "no column"),
        (Feature(0, "sum", -1), "no column"),
        (Feature(0, "month"), "wrong kind"),
        (Feature(1, "length"), "wrong kind"),
        (Feature(0, "target", table=MEANS), "wrong kind"),
        (Feature(0, "sum"), "does not match"),
        (Feature(0, other=2), "does not match"),
        (Feature(0, index=1), "does not match"),
        (Feature(1, table=MEANS), "does not match"),
        (Feature(1, "count"), "does not match"),
        (Feature(0, "lessmean", table=MEANS), "does not match"),
        (Feature(0, "lessmean", 2, table=MEANS), "does not match"),
        (Feature(1, "overmean", 0, table=MEANS), "does not match"),
        (Feature(0, "overmean", 1, table=MEANS[1:]), "does not match"),
        (Feature(1, "count", table=MEANS[1:]), "does not match"),
        (Feature(1, "count", table=MEANS.astype("f4")), "does not match"),
    ],
)
def test_a_feature_that_does_not_fit_its_columns_has_a_fault(feature, fault):
    assert fault in OPERATIONS[feature.operation].fault(feature, SCHEMA)
