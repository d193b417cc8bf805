"""Additive models with random tables, over a table with every kind of column."""

import numpy as np
import pandas as pd

from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.additive.term import AS_UNSEEN, Axis, Term
from sapwood.model.fitted import FittedModel
from sapwood.table.encoding import encode
from sapwood.table.frames import as_table
from sapwood.table.inference import infer_schema
from sapwood.table.target import Target

TARGETS = {
    "identity": Target("y"),
    "exp": Target("y"),
    "logistic": Target("y", np.array(["no", "yes"])),
    "softmax": Target("y", np.array(["a", "b", "c"])),
}


def mixed_rows(n_rows, seed, towns="abcdefg"):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n_rows),
            "income": rng.lognormal(10, 1, n_rows).round(2),
            "town": rng.choice(list(towns), n_rows),
            "owner": rng.random(n_rows) < 0.4,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
        }
    )
    for name in ("income", "town", "joined"):
        frame[name] = frame[name].mask(rng.random(n_rows) < 0.1)
    return frame


def random_model(link="identity", seed=0):
    """A term for each feature, and pairs of each two kinds."""
    rng, frame = np.random.default_rng(seed), mixed_rows(300, seed)
    schema = infer_schema(as_table(frame))
    block, n_outputs = encode(schema, frame).block(), 3 if link == "softmax" else 1

    def axis(feature):
        if schema.is_category[feature]:
            bands = rng.permutation([AS_UNSEEN, 0, 0, 1, 2, 2, 3])
            return Axis(feature, bands=bands.astype(np.int32))
        values = np.unique(block[feature][np.isfinite(block[feature])])[:-1]
        return Axis(feature, np.unique(rng.choice(values, rng.integers(1, 9))))

    def term(*features):
        axes = tuple(map(axis, features))
        rows = np.zeros([own.n_lines for own in axes], np.int64)
        np.add.at(rows, tuple(own.lines_of(block[own.feature]) for own in axes), 1)
        effects = rng.normal(0, 0.3, (*rows.shape, n_outputs))
        effects -= np.tensordot(rows, effects, len(axes)) / rows.sum()
        return Term(axes, effects, rng.random(effects.shape) / 10, rows)

    terms = (*map(term, range(len(schema.features))), term(0, 1), term(0, 2), term(2, 4))
    return FittedModel(schema, (TARGETS[link],), AdditiveScorer(rng.normal(size=n_outputs), terms, link))
