"""Rows are paired by position. This warns where pandas' indexes say that they should not be."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any

from sapwood.runtime.errors import RowOrderWarning, warn


def warn_of_row_order(arguments: Mapping[str, Any]) -> None:
    """Warn of each pandas argument that has the first one's index labels in another order."""
    if (pandas := sys.modules.get("pandas")) is None:
        return
    indexes = [
        (name, own.index)
        for name, own in arguments.items()
        if isinstance(own, pandas.Series | pandas.DataFrame)
    ]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        comparable = len(index) == len(first) and index.nlevels == first.nlevels
        if comparable and not index.equals(first) and index.isin(first).all() and first.isin(index).all():
            warn(
                f"{first_name} and {name} have the same pandas index in different orders, but rows are "
                f"paired by position. Pass {name}.loc[{first_name}.index] to pair them by index, or "
                f"{name}.to_numpy() if the positions are right.",
                RowOrderWarning,
                kind="row_order",
            )


def checking_row_order(method: Callable[..., Any]) -> Callable[..., Any]:
    """The method, with `warn_of_row_order` on its arguments; those ending in `_val` go with `X_val`."""
    names = list(inspect.signature(method).parameters)

    @functools.wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(names, args, strict=False)) | kwargs
        for validation in (False, True):
            own = (name for name in names if name in given and name.endswith("_val") == validation)
            warn_of_row_order({name: given[name] for name in own})
        return method(*args, **kwargs)

    vars(checked)["checks_row_order"] = True
    return checked
