"""Between the boosting estimators' arguments and the learner's settings, in both directions."""

import dataclasses
import functools
import itertools
from typing import Any, Literal

from sapwood.data.split import N_FOLD_IDS
from sapwood.estimators.parameters import checks
from sapwood.estimators.parameters.table import checked
from sapwood.learn.boosting.defaults import max_set_categories
from sapwood.learn.boosting.fit import Boosted
from sapwood.learn.boosting.params import UNLIMITED, BoostingParams
from sapwood.learn.boosting.policy import BOOSTING
from sapwood.learn.objectives.base import Objective
from sapwood.learn.objectives.custom import CustomObjective
from sapwood.runtime.errors import SettingError
from sapwood.table.features.arithmetic import OPERATION_OF_SIGN
from sapwood.table.features.keys import KEY_SIGN
from sapwood.table.features.relative import RELATIVE_OF_SIGN
from sapwood.table.inference import column_positions
from sapwood.table.schema import Feature, Schema, formula_feature, key_feature
from sapwood.table.target import Target

Auto = Literal["auto"]

_MAX_PAIRWISE_COLUMNS = 300

LOSS_ARGUMENTS = ("alpha", "power")
"""The arguments that objectives take as fields of the same name."""


def boosting_params(
    estimator: Any,
    objective: Objective,
    schema: Schema,
    n_rows: int,
    targets: tuple[Target, ...],
    has_validation_rows: bool,
) -> BoostingParams:
    given = functools.partial(checked, estimator)
    n_rounds, patience = given("n_estimators"), given("n_iter_no_change")
    stops_early = given("early_stopping")
    if stops_early is None:
        by_default = n_rounds is None and n_rows >= BOOSTING.min_rows_to_stop_early
        stops_early = has_validation_rows or patience is not None or by_default
    max_features = None
    if given("max_features", len(schema.features)) is not None:
        max_features = functools.partial(checks.feature_count, "max_features", estimator.max_features)
    is_listed = isinstance(estimator.column_pairs, list | tuple)
    column_pairs = False if is_listed else given("column_pairs")
    if column_pairs and not stops_early:
        raise SettingError("column_pairs=True needs early stopping, whose held-out rows choose the pairs.")
    check_monotone_target(estimator, targets[0])
    shape = given("tree_shape")
    if shape == "symmetric" and estimator.monotonic_cst is not None:
        raise SettingError("Symmetric trees cannot keep monotonic_cst; choose another tree_shape.")
    method = given("subsample_method")
    return BoostingParams(
        objective,
        stops_early=stops_early,
        is_warm=estimator.warm_start,
        refit=given("refit"),
        n_rounds=n_rounds,
        learning_rate=given("learning_rate"),
        max_leaves=given("max_leaf_nodes", none=UNLIMITED),
        max_depth=min(given("max_depth") or UNLIMITED, UNLIMITED),
        min_leaf_rows=given("min_samples_leaf", n_rows),
        min_split_rows=given("min_samples_split", n_rows),
        subsample=given("subsample"),
        shape=shape,
        max_features=max_features,
        column_pairs=column_pairs,
        given_features=tuple(_generated(own, schema) for own in estimator.column_pairs) if is_listed else (),
        max_set_categories=given("max_set_categories", none=UNLIMITED),
        l2=given("l2_regularization"),
        max_bins=given("max_bins"),
        target_statistics=given("target_statistics"),
        validation_fraction=given("validation_fraction"),
        patience=patience,
        samples_by_gradient=None if method is None else method == "gradient",
        l1=given("l1_regularization"),
        min_child_weight=given("min_child_weight"),
        min_gain=given("min_split_gain"),
        interactions=interaction_groups(estimator.interaction_cst, schema),
        log_target=has_log_target(estimator),
        tolerance=given("tol"),
    )


def check_monotone_target(estimator: Any, target: Target) -> None:
    if target.n_classes > 2 and estimator.monotonic_cst is not None:
        raise SettingError("monotonic_cst needs two classes; with more, no one score rises with a column.")


def make_objective(estimator: Any, losses: dict[str, type[Objective]], n_classes: int) -> Objective:
    """From an estimator's `loss`, a name among `losses` or a function, and the arguments that it takes."""
    if isinstance(estimator.loss, str) and estimator.loss == "custom":
        raise SettingError("A saved model does not hold its loss function; pass it again as loss= to refit.")
    loss, n_outputs = checked(estimator, "loss"), n_classes if n_classes > 2 else 1
    if callable(loss):
        return CustomObjective(n_outputs, function=loss, classifies=n_classes > 0)
    kind = losses[loss]
    given = {name: checked(estimator, name) for name in LOSS_ARGUMENTS if hasattr(estimator, name)}
    fields = {field.name for field in dataclasses.fields(kind)}
    return kind(n_outputs, **{name: value for name, value in given.items() if name in fields})


def has_log_target(estimator: Any) -> bool:
    return hasattr(estimator, "target_transform") and checked(estimator, "target_transform") is not None


def chosen_arguments(
    params: BoostingParams, boosted: Boosted, n_rounds: int, is_sparse: bool
) -> dict[str, Any]:
    """The arguments with which a fit without early stopping grows the same trees."""
    plan, trees = boosted.plan, boosted.plan.tree_params
    names = [column.name for column in boosted.model.schema.columns]
    pairs = [
        [part if isinstance(part, str) else names[part] for part in own.recipe] for own in boosted.generated
    ]
    max_categories = max_set_categories(params, plan.shape)
    is_encoded = params.target_statistics is None and params.stops_early and not is_sparse
    held_out = {"refit": False, "validation_fraction": boosted.unseen.stop / N_FOLD_IDS}
    return (
        {
            "n_estimators": max(n_rounds, 1),
            "early_stopping": False,
            "warm_start": False,
            "learning_rate": trees.learning_rate,
            "tree_shape": plan.shape,
            "max_leaf_nodes": None if trees.max_leaves == UNLIMITED else trees.max_leaves,
            "min_samples_leaf": trees.min_leaf_rows,
            "subsample": trees.subsample,
            "subsample_method": "gradient" if trees.samples_by_gradient else "uniform",
            "max_features": max(1, round(trees.feature_fraction * len(plan.features))),
            "l2_regularization": trees.l2,
            "max_set_categories": None if max_categories == UNLIMITED else max_categories,
            "column_pairs": pairs or False,
        }
        | ({"target_statistics": True} if is_encoded else {})
        | (held_out if boosted.unseen else {})
    )


def interaction_groups(given: Any, schema: Schema) -> tuple[tuple[int, ...], ...]:
    """As in scikit-learn, the columns that no group names form one more group."""
    names, used = [column.name for column in schema.columns], schema.used
    if given is None:
        return ()
    if isinstance(given, str):
        size = 1 + (checks.one_of("interaction_cst", given, ("no_interactions", "pairwise")) == "pairwise")
        if size == 2 and len(used) > _MAX_PAIRWISE_COLUMNS:
            raise SettingError(f"interaction_cst='pairwise' takes at most {_MAX_PAIRWISE_COLUMNS} columns.")
        return tuple(itertools.combinations(used, size))
    if not (isinstance(given, list | tuple) and all(isinstance(own, list | tuple | set) for own in given)):
        raise SettingError(f"interaction_cst must be a list of groups of columns, not {given!r}.")
    groups = [tuple(sorted(column_positions(list(own), names, "interaction_cst"))) for own in given]
    return (*groups, tuple(sorted(set(used).difference(*groups))))


def _generated(given: Any, schema: Schema) -> Feature:
    """From columns with a sign between each two."""
    if not (isinstance(given, list | tuple) and len(given) % 2):
        raise SettingError(
            f"Each of the column_pairs must read like ('debt', '/', 'income') or ('shop', '&', 'item'), "
            f"not {given!r}."
        )
    known = [*OPERATION_OF_SIGN, KEY_SIGN, *RELATIVE_OF_SIGN]
    signs = [checks.one_of("The sign in column_pairs", own, known) for own in given[1::2]]
    names, is_key = [column.name for column in schema.columns], set(signs) <= {KEY_SIGN}
    if KEY_SIGN in signs and not is_key:
        raise SettingError(
            f"One of the column_pairs cannot have both {KEY_SIGN!r} and arithmetic, as {given!r} does."
        )
    positions = [column_positions([name], names, "column_pairs")[0] for name in given[::2]]
    is_relative = not RELATIVE_OF_SIGN.keys().isdisjoint(signs)
    if is_relative and [schema.columns[at].kind for at in positions] != ["number", "category"]:
        raise SettingError(
            "A mean in column_pairs needs one number and then one category, as in "
            f"('price', '/ mean by', 'shop'), not {given!r}."
        )
    for at in positions:
        column, takes_categories = schema.columns[at], is_relative or (is_key and bool(signs))
        if column.set_aside or not (
            column.is_plain_number or (takes_categories and column.kind == "category")
        ):
            wanted = "plain numbers or categories" if takes_categories else "plain numbers"
            raise SettingError(f"column_pairs needs columns of {wanted}, which {column.name!r} is not.")
        if kind := schema.offset_columns.get(at):
            raise SettingError(f"column_pairs cannot use the {kind}'s column, which trees never split on.")
    return key_feature(positions) if is_key else formula_feature(positions, signs)
