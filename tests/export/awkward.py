"""Additive models over columns whose names, categories and types are hard to write down."""

import datetime
import itertools
from dataclasses import replace

import numpy as np
import polars as pl

from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import AS_UNSEEN, Axis, Term
from sapwood.model.fitted import FittedModel
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.inference import Hints, infer_schema
from tests.model.additive.tables import TARGETS

AWKWARD = ["007", "7", "=1+1", "'=1+1", "missing", "unseen", "1-2", "SEPT2", "TRUE", 'a", "b', "é\n", "1e5"]


def awkward_rows(n_rows, seed, is_new=False):
    """New rows have unseen categories, markers of missing values and infinities."""
    random, start = np.random.default_rng(seed), datetime.datetime(2023, 1, 1)

    def drawn(values, new=()):
        values = [*values, None, *(new if is_new else ())]
        return [values[at] for at in random.integers(0, len(values), n_rows)]

    hours = [start + datetime.timedelta(hours=197 * at) for at in range(60)]
    grades = pl.Enum(["low", "fair", "high", "top"])
    return pl.DataFrame(
        {
            "=size": drawn(np.arange(-1, 1, 0.125).tolist(), [-999.0, np.inf, -np.inf, np.nan]),
            "007": drawn(AWKWARD, ["new", "n/a", "-999", ""]),
            "'code": drawn([3, 10, 25], [4, -999]),
            "flag": drawn([True, False]),
            "grade": pl.Series(drawn(["low", "fair", "high"], ["top"]), dtype=grades),
            "day": drawn([hour.date() for hour in hours], [datetime.date(1900, 1, 1)]),
            "moment": pl.Series(drawn(hours)).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
            "wait": drawn([datetime.timedelta(minutes=at) for at in range(20)]),
        }
    )


def awkward_model(link, **target):
    """Random tables whose edges are values that occur, with a pair of each feature and the next."""
    random, frame = np.random.default_rng(0), awkward_rows(300, 0)
    schema = infer_schema(as_table(frame), Hints({2}, set())).with_markers(["-999", "n/a", "1900-01-01"])
    block, n_outputs = encode(schema, frame).block(), 3 if link == "softmax" else 1

    def axis(feature):
        if count := schema.category_counts[feature]:
            return Axis(feature, bands=np.append(np.arange(count - 1) % 7, AS_UNSEEN).astype(np.int32))
        values = np.unique(block[feature][np.isfinite(block[feature])])[:-1]
        return Axis(feature, np.unique(random.choice(values, 2)))

    def term(features):
        axes = tuple(map(axis, features))
        shape = [own.n_lines for own in axes]
        effects = random.normal(0, 0.2, (*shape, n_outputs))
        return Term(axes, effects, np.abs(effects), np.ones(shape, np.int64))

    features = range(len(schema.features))
    terms = tuple(map(term, [*zip(features), *itertools.pairwise(features[:6])]))
    scorer = AdditiveScorer(random.normal(size=n_outputs), terms, link)
    return FittedModel(schema, (replace(TARGETS[link], **target),), scorer)
