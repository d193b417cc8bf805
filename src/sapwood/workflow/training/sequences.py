"""Which of a table's columns make the input of a sequence transformer."""

import polars as pl

from sapwood.runtime.errors import DataError, counted, listed, warn
from sapwood.workflow.frontend import option

_MIN_STEPS_BESIDE_TEXT = 8


def sequence_columns(X: pl.DataFrame, time: str | None = None) -> tuple[str, ...]:
    """The one column of free text, or else the number columns as steps; a warning names the rest.

    Text that mostly repeats is a label, not a sequence. The column that orders the rows is never a step.
    """
    columns = [column for column in X.get_columns() if column.name != time]
    words = [column for column in columns if column.dtype in (pl.String, pl.Categorical, pl.Enum)]
    texts = [own.name for own in words if len(columns) == 1 or 2 * own.n_unique() > own.count()]
    steps = [column.name for column in columns if column.dtype.is_numeric() or not column.count()]
    texts = [name for name in texts if name not in steps]
    if not texts and len(words) == 1 and len(steps) < 2:
        texts = [words[0].name]
    if len(texts) == 1 and len(steps) < _MIN_STEPS_BESIDE_TEXT:
        chosen, told = texts, f"the text in {texts[0]!r}"
    elif not texts and len(steps) > 1:
        chosen, told = steps, f"a series of {len(steps):,} steps, {steps[0]!r} to {steps[-1]!r}"
    else:
        raise DataError(
            "A sequence is one column of text, or a number column for each step, but the table has "
            f"{counted(len(texts), 'column')} of free text{f' ({listed(texts)})' if texts else ''} and "
            f"{len(steps):,} of numbers; leave out the other columns with {option('ignore')}."
        )
    if rest := [column.name for column in columns if column.name not in set(chosen)]:
        warn(f"The sequence is {told}; left out: {listed(rest)}.", kind="outside_sequence", columns=rest)
    return tuple(chosen)
