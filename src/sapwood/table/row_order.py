"""Rows are paired by position, so pandas objects whose indexes pair them otherwise are refused.

They are not aligned, since an index that was reset on one side looks just like a true one.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sapwood.runtime.errors import DataError, RowOrderWarning, warn

_MAX_COMPARED = 8  # distinct indexes, so that a wide dict of unrelated ones is not compared in pairs


def check_row_order(paired: Iterable[tuple[str, Any]]) -> None:
    """Compare the indexes of those of these named values that have one, or that are dicts of Series."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    distinct: dict[str, Any] = {}
    for name, values in _with_columns(paired):
        if isinstance(values, pandas.Series | pandas.DataFrame):
            index = values.index
            if not any(map(index.equals, distinct.values())):
                for earlier_name, earlier in distinct.items():
                    _compare(earlier_name, earlier, name, index)
                if len(distinct) < _MAX_COMPARED:
                    distinct[name] = index


def _with_columns(paired: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    for name, values in paired:
        if isinstance(values, dict) and not hasattr(values, "shape"):  # a DOK matrix is a dict of cells
            yield from ((f"{name}[{key!r}]", column) for key, column in values.items())
        else:
            yield name, values


def _compare(first_name: str, first: Any, name: str, index: Any) -> None:
    if len(index) != len(first) or index.nlevels != first.nlevels:
        return
    is_shared = index.isin(first)
    if is_shared.all() and first.isin(index).all():
        if index.astype(object).equals(first.astype(object)):  # the same labels in another type
            return
        by_index = f"{name}.loc[{first_name}.index]" if index.is_unique else "columns of one frame"
        raise DataError(
            f"{first_name} and {name} have the same pandas index in different orders, so it is not clear "
            f"which rows belong together. Pass {by_index} to pair them by index, or {name}.to_numpy() to "
            "pair them by position."
        )
    # A sorted index may have been reset, and so share labels by chance.
    if is_shared.mean() > 0.5 and not (index.is_monotonic_increasing or first.is_monotonic_increasing):
        warn(
            f"{first_name} and {name} share most of their pandas index, though not all, and rows are paired "
            "by position. If they were cut from tables in different orders, put those in one order first.",
            RowOrderWarning,
            kind="row_order",
        )


def checking_row_order(method: Callable[..., Any]) -> Callable[..., Any]:
    """The method, with `check_row_order` on its arguments; those ending in `_val` go with `X_val`."""
    names = list(inspect.signature(method).parameters)

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | kwargs
        in_order = {name: given[name] for name in names if given.get(name) is not None}
        check_row_order((name, own) for name, own in in_order.items() if not name.endswith("_val"))
        if "X_val" in in_order:
            _check_validation_sets({name: own for name, own in in_order.items() if name.endswith("_val")})
        return method(*args, **kwargs)

    vars(checked)["checks_row_order"] = True
    return checked


def _check_validation_sets(arguments: Mapping[str, Any]) -> None:
    """Each argument is for one set, or lists several."""
    check_row_order(arguments.items())
    lists = {name: own for name, own in arguments.items() if isinstance(own, list | tuple) and own}
    lists = {name: own for name, own in lists.items() if hasattr(own[0], "__len__")}
    if len(lists) > 1:
        for at, values in enumerate(zip(*lists.values(), strict=False)):
            check_row_order(zip((f"{name}[{at}]" for name in lists), values, strict=True))
