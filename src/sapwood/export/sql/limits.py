"""Refusing a query that is past its database's limits, and warning of one that is merely large."""

from collections.abc import Iterable

from sapwood.export.sql.dialect import Dialect
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import ExportError, counted, listed, warn


def _size_and_remedy(model: FittedModel) -> tuple[str, str]:
    n_parts = model.ensemble.n_trees
    if isinstance(model.scorer, AdditiveScorer):
        size, smaller = counted(n_parts, "term"), "fewer pairs or bands (n_pairs and max_bands)"
    else:
        size = counted(n_parts, "tree")
        smaller = "fewer or smaller trees (--model boosting, or n_estimators and max_leaf_nodes)"
    return size, f"For a shorter query, train {smaller}; or export to ONNX."


def check_shape(dialect: Dialect, n_steps: int, n_columns: int, model: FittedModel) -> None:
    """`n_steps` counts the nested SELECTs, and `n_columns` the columns of the widest."""
    parts, remedy = _size_and_remedy(model)
    if n_steps > dialect.max_steps:
        raise ExportError(
            f"{dialect.name} cannot hold a sum of {parts} in one query: "
            f"it would nest {n_steps:,} SELECTs, and the limit is {dialect.max_steps}. {remedy}"
        )
    if n_columns > dialect.max_columns:
        raise ExportError(
            f"{dialect.name} holds {dialect.max_columns:,} columns in a query, "
            f"but the model needs {n_columns:,} at once."
        )


def check_size(dialect: Dialect, sql: str, n_steps: int, model: FittedModel) -> None:
    parts, remedy = _size_and_remedy(model)
    n_bytes, (large, consequence) = len(sql.encode()), dialect.large_query
    size = f"{n_bytes / 1e6:.1f} MB" if n_bytes >= 10**6 else f"{n_bytes / 1e3:.0f} kB"
    found = f"The query for {parts} is {size}"
    if len(sql) > dialect.max_length:
        raise ExportError(
            f"{found}, but {dialect.name} takes at most {dialect.max_length:,} characters. {remedy}"
        )
    if n_bytes > large:
        warn(f"{found}, which is large: {consequence}. {remedy}", kind="large_query")
    if n_steps > dialect.deep_query:
        warn(
            f"The query nests {n_steps} SELECTs, which {dialect.name} may find too complex. {remedy}",
            kind="deep_query",
        )


def check_names(dialect: Dialect, names: Iterable[str], whose: str) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (key := dialect.name_key(name)) in seen:
            raise ExportError(
                f"{dialect.name} cannot tell the {whose} columns {seen[key]!r} and {name!r} apart."
            )
        seen[key] = name
    if odd := [name for name in seen.values() if dialect.column_name(name) != name]:
        warn(
            f"A table in {dialect.name} cannot have a column named {listed(odd)}. Rename such columns "
            "before training, or give them these names in a WITH clause before the query.",
            kind="odd_column_names",
            columns=odd,
        )
