"""Fitting on a cluster."""

import functools
from collections.abc import Collection
from typing import Any, TypeVar, cast

from distributed import default_client

from sapwood.data.gaps import read_gap
from sapwood.data.roles import ROLES, Roles
from sapwood.distributed.cluster import TIMEOUT, Cluster
from sapwood.distributed.executor import DaskExecutor
from sapwood.distributed.forests import grow_on
from sapwood.distributed.tables import table_of
from sapwood.estimators.families import capabilities_of
from sapwood.estimators.shared.members import is_plain_tree, member_template
from sapwood.estimators.streaming import Streaming, fit_parts
from sapwood.runtime.errors import DataError, SettingError, suggestion

Fitted = TypeVar("Fitted")


def fit(
    model: Fitted,
    data: Any,
    *,
    target: str,
    client: Any = None,
    weight: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    gap: Any = None,
    offset: str | None = None,
    exposure: str | None = None,
    query: str | None = None,
    event: str | None = None,
    ignore: Collection[str] = (),
    timeout: float = TIMEOUT,
) -> Fitted:
    """Fit a model on a cluster, to the same bits as its own `fit` would on the same rows in the same order.

    Parameters
    ----------
    model : estimator
        Gradient boosting, whose rows are spread over the workers; or a forest, extra trees or bagged
        trees, whose trees are.
    data : path, list of paths or dask.dataframe.DataFrame
        Parquet files that the driver and every worker can read. A folder or a glob is read in sorted order.
    target : str
        The column to predict.
    client : distributed.Client, optional
        By default, the client made last.
    weight : str, optional
        The column that says how much each row counts.
    groups, time : str, optional
        For boosting, the column that inner splits follow. A time column is also a feature.
    gap : number, duration or str, optional
        The time left out before the validation rows, such as "7d".
    offset, exposure : str, optional
        For boosting, the column that is added to the raw score, or that multiplies the prediction.
    query : str, optional
        For `GradientBoostingRanker`, the column whose rows are ranked against each other.
    event : str, optional
        For `GradientBoostingSurvival`, the column that says whether the event happened; `target` is the time.
    ignore : list of str, optional
        Columns to leave out.
    timeout : float, default 120
        The seconds to wait, whenever the cluster has no workers, before raising `ClusterError`.

    Returns
    -------
    estimator
        `model`, fitted.
    """
    keywords = dict(locals())
    _check_can_spread(model)
    can = capabilities_of(model)
    if (offset is not None or exposure is not None) and not ("offset" in can.takes or can.needs):
        raise SettingError(f"{type(model).__name__} takes no offset or exposure; boosting does.")
    if (query is not None or event is not None) and not can.needs:
        raise SettingError("query is for GradientBoostingRanker, and event for GradientBoostingSurvival.")
    table, ignored = table_of(data), [ignore] if isinstance(ignore, str) else list(ignore)
    named = {role: name for role, spec in ROLES.items() if (name := keywords.get(spec.argument)) is not None}
    for name in [target, *named.values(), *ignored]:
        if name not in table.columns:
            raise DataError(f"The table has no column {name!r}{suggestion(name, table.columns)}.")
    roles = Roles.among(table.columns, target, named, ignored, read_gap(gap, time))
    cluster = Cluster(client or _last_client(), timeout)
    if can.streams:
        fit_parts(cast(Streaming, model), table.parts(roles.columns, DaskExecutor(cluster)), roles)
    else:
        rows = table.whole(roles.columns, cluster)
        by_role = {
            ROLES[role].argument: rows[name] for role, name in named.items() if ROLES[role].guides_splits
        }
        weights = None if weight is None else rows[weight]
        fit_trees(cluster, model, rows[list(roles.features)], rows[target], weights, gap=gap, **by_role)
    return model


def fit_trees(cluster: Cluster, forest: Any, X: Any, y: Any, sample_weight: Any, **splitting: Any) -> None:
    """`splitting` has the `groups`, `time` and `gap` of `fit`."""
    forest._fit_with(functools.partial(grow_on, cluster), X, y, sample_weight, **splitting)


def _check_can_spread(model: Any) -> None:
    if not capabilities_of(model).on_clusters:
        raise SettingError(f"{type(model).__name__} cannot be fitted on a cluster; boosting and forests can.")
    if "estimator" in model.get_params(deep=False) and not is_plain_tree(model, member_template(model)):
        raise SettingError(
            "On a cluster, bagging takes only Sapwood's trees, and not with ccp_alpha='cv'; "
            "for other members, call the model's own fit."
        )


def _last_client() -> Any:
    try:
        return default_client()
    except ValueError:
        raise SettingError(
            "There is no Dask client: make a distributed.Client and pass it as client=."
        ) from None
