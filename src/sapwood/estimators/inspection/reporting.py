"""Compute everything that a report shows, on samples small enough to take seconds."""

import functools
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sapwood.data.dataset import DatasetOptions, make_dataset
from sapwood.estimators.families import capabilities_of
from sapwood.estimators.inspection.probing import columns_in_use, predictions_among, probe_of
from sapwood.explain.cells import percent
from sapwood.explain.dependence import Dependence, dependence_on, grid_for
from sapwood.explain.drift import drift_if_summarised
from sapwood.explain.importance import Importance, permutation_importance, pooled_importance
from sapwood.explain.labels import EvaluationLabels
from sapwood.explain.probe import Probe, sample_of
from sapwood.explain.reasons import effects_on, reasons_for
from sapwood.export.outline import node_labels
from sapwood.export.rules import TreeReader
from sapwood.export.svg import tree_svg
from sapwood.grow.exact.grower import CartParams
from sapwood.learn.trees.cart import fit_tree
from sapwood.model.additive.scorer import AdditiveScorer
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer
from sapwood.model.trees.ensemble import LEAF
from sapwood.report.findings import CrossValidated, Findings, Provenance, SmallTree
from sapwood.report.page import Report, render
from sapwood.runtime import progress
from sapwood.runtime.errors import SapwoodError, counted, unwarned
from sapwood.runtime.seeds import seed_from
from sapwood.table.frames import RawTable
from sapwood.table.target import Target, weights_of

# The budget for permutation importance: predictions in all, and columns. Networks predict more slowly,
# and have no gains by which to skip columns.
_FOR_TREES, _FOR_OTHERS = (200_000, 100), (30_000, 1000)
_MAX_ROWS, _MIN_ROWS, _MAX_REPEATS = 5000, 50, 5
_EFFECT_ROWS, _N_EFFECTS, _N_REASONS = 300, 3, 8
_SURROGATE_COLUMNS, _SURROGATE_LABELS, _SURROGATE_LEAVES, _SURROGATE_DEPTH = 12, 40, 7, 3
_MAX_LEAVES_SHOWN = 12
_COVERAGES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def make_report(
    estimator: Any, X: Any, y: Any, sample_weight: Any, provenance: Provenance, task_input: Any = None
) -> Report:
    """`task_input` is the `query` of a ranker, or the `event` of a survival model."""
    probe, predictions = probe_of(estimator, X)
    model: FittedModel = estimator.model_
    targets = model.targets
    if len(targets) != 1:
        raise SapwoodError(f"A report is for one target, but the model has {len(targets) or 'none'}.")
    labels = estimator._evaluation_labels(probe.table, y, task_input, sample_weight)
    labels = replace(labels, groups=provenance.groups)
    row_numbers = np.arange(probe.n_rows) if provenance.row_numbers is None else provenance.row_numbers
    given = weights_of(sample_weight, probe.n_rows)
    if not labels.weights.all():
        kept = np.flatnonzero(labels.weights)
        probe, labels = probe.take(kept), labels.take(kept)
        predictions, row_numbers = predictions[kept], row_numbers[kept]

    # The model is told how an offset or an exposure acts, so their effects are no findings.
    in_use = [column for column in columns_in_use(estimator) if column not in probe.schema.offset_columns]
    is_trees = model.is_trees
    n_predictions, max_columns = _FOR_TREES if is_trees else _FOR_OTHERS
    columns = in_use[:max_columns]
    allowed = max(n_predictions // max(len(columns), 1), _MIN_ROWS)
    sample, few = labels.sample(min(allowed, _MAX_ROWS)), sample_of(probe.n_rows, _EFFECT_ROWS)
    n_repeats = min(max(allowed // len(sample), 1), _MAX_REPEATS)
    if (folds := provenance.cross_validated) is None:
        importance = permutation_importance(probe.take(sample), labels.take(sample), columns, n_repeats, 0)
    else:
        importance = _importance_in_folds(folds, probe, labels, sample, columns, n_repeats)
    ranked = sorted(columns, key=lambda column: -importance.values[column])
    # An additive model is drawn whole, so it needs neither partial dependence nor a surrogate.
    is_additive = isinstance(model.scorer, AdditiveScorer)
    plottable = [] if is_additive else [at for at in ranked if probe.schema.columns[at].kind != "text"]
    dependences: list[Dependence] = []
    for column in plottable[:_N_EFFECTS]:
        progress.report("Computing partial dependence", len(dependences), _N_EFFECTS)
        grid = grid_for(probe, column, 20)
        dependences.append(dependence_on(probe.take(few), [column], [grid], labels.weights[few]))

    explained = _row_to_explain(predictions)
    with unwarned(), progress.reporting(None):
        found = Findings(
            estimator=" ".join(repr(estimator).split()),
            size=_size(model) if is_trees and not is_additive else "",
            is_trees=is_trees,
            is_savable=model.scorer.is_savable,
            provenance=provenance,
            probe=probe,
            labels=labels,
            predictions=predictions if folds is None else folds.predictions,
            row_numbers=row_numbers,
            importance=importance,
            importance_rows=len(sample),
            ranked=ranked,
            untried=len(in_use) - len(columns),
            dependences=dependences,
            small_tree=_own_tree(estimator, probe)
            or _surrogate_tree(probe, targets[0], predictions, plottable),
            explained_row=explained,
            reasons=reasons_for(
                effects_on(model, targets[0], probe.take(np.array([explained])), probe), _N_REASONS
            ),
            leaderboard=getattr(estimator, "leaderboard_", ()),
            curve=np.asarray(getattr(estimator, "validation_loss_", ()), np.float64),
            history=getattr(estimator, "history_", None),
            mean_weight=1.0 if given is None else float(given[given > 0].mean()),
            intervals=_intervals(estimator, probe) if folds is None else _intervals_in_folds(folds, probe),
            quantile=estimator.alpha if getattr(estimator, "loss", None) == "quantile" else None,
            model=model,
            drift=drift_if_summarised(model, probe.table),
            has_own_loss=getattr(estimator, "loss", "log_loss") not in ("squared_error", "log_loss")
            or bool(getattr(estimator, "target_transform", None)),
        )
    return render(found)


def _importance_in_folds(
    folds: CrossValidated,
    probe: Probe,
    labels: EvaluationLabels,
    sample: np.ndarray,
    columns: list[int],
    n_repeats: int,
) -> Importance:
    """On rows that a model has learned, even a column of noise seems to matter."""
    pieces, weights, classes = [], [], labels.targets[0].classes
    for estimator, held_out in folds.folds:
        if len(rows := np.intersect1d(held_out, sample)):
            predict = functools.partial(predictions_among, classes, estimator.model_)
            own = replace(probe.take(rows), predict=predict)
            pieces.append(permutation_importance(own, labels.take(rows), columns, n_repeats, 0))
            weights.append(labels.weights[rows].sum())
    return pooled_importance(pieces, weights)


def _intervals_in_folds(folds: CrossValidated, probe: Probe) -> dict[float, np.ndarray]:
    found = [_intervals(estimator, probe.take(rows)) for estimator, rows in folds.folds]
    order = np.argsort(np.concatenate([rows for _, rows in folds.folds]))
    shared = [coverage for coverage in _COVERAGES if all(coverage in own for own in found)]
    return {coverage: np.concatenate([own[coverage] for own in found])[order] for coverage in shared}


def _size(model: FittedModel) -> str:
    n_leaves = np.count_nonzero(model.ensemble.nodes.feature == LEAF)
    leaves = "1 leaf" if n_leaves == 1 else f"{n_leaves:,} leaves"
    return f"It holds {counted(model.ensemble.n_trees, 'tree')} with {leaves} in all."


def _row_to_explain(predictions: np.ndarray) -> int:
    """A row whose prediction is far from the average, so that its SHAP values are worth showing."""
    distances = np.abs(predictions - predictions.mean(axis=0)).sum(axis=1)
    return int(np.argsort(distances, kind="stable")[len(distances) * 9 // 10])


def _intervals(estimator: Any, probe: Probe) -> dict[float, np.ndarray]:
    intervals = {}
    if hasattr(estimator, "predict_interval"):
        with suppress(SapwoodError):  # too few held-out errors for this coverage, and so for all above it
            for coverage in _COVERAGES:
                intervals[coverage] = estimator.predict_interval(probe.table, coverage)
    return intervals


def _own_tree(estimator: Any, probe: Probe) -> SmallTree | None:
    if capabilities_of(estimator).shows != "one_tree" or estimator.get_n_leaves() > _MAX_LEAVES_SHOWN:
        return None
    return SmallTree(
        estimator.to_svg(), estimator.rules(), np.arange(probe.n_rows), estimator.apply(probe.table), None
    )


def _surrogate_tree(
    probe: Probe, target: Target, predictions: np.ndarray, ranked: list[int]
) -> SmallTree | None:
    """A small tree fitted to the predicted numbers or probabilities."""
    rows = sample_of(probe.n_rows, _MAX_ROWS)
    # Splits on a column of many labels would fit these rows by chance, and could not be read.
    max_categories = min(max(len(rows) // 10, 5), _SURROGATE_LABELS)
    readable = [column for column in ranked if len(probe.schema.columns[column].categories) <= max_categories]
    columns = readable[:_SURROGATE_COLUMNS]
    y = predictions[rows]
    if not columns or not np.ptp(y, axis=0).any():
        return None
    names = [probe.schema.columns[column].name for column in columns]
    table = RawTable((len(rows), len(columns)), lambda at: probe.cells(columns[at]).take(rows), names)
    variance = float(y.var(axis=0).mean())
    dataset = make_dataset(table, y, None, DatasetOptions(False))
    params = CartParams(
        "squared_error",
        max_depth=_SURROGATE_DEPTH,
        max_leaf_nodes=_SURROGATE_LEAVES,
        min_samples_leaf=math.ceil(0.02 * len(rows)),
        min_impurity_decrease=0.005 * variance,  # a split that changes less is not worth reading
    )
    grown = fit_tree(dataset, params, seed_from(0), 1)
    if len(grown.tree.nodes.left) == 1:
        return None
    tree = FittedModel(dataset.schema, dataset.targets, TreeScorer(grown.tree))
    imitated = tree.predict(table, 1).reshape(y.shape)
    share = 1 - float(np.mean((imitated - y) ** 2)) / variance
    fidelity = f"accounts for {percent(round(share, 2))} of their variation"
    if target.classes is not None:
        agreement = float(np.mean(target.predicted_codes(imitated) == target.predicted_codes(y)))
        fidelity += f", and picks the same class in {percent(agreement)} of rows"
    # With the model's own target, leaves of mean probabilities read as a classification tree's.
    reader = TreeReader(
        replace(tree, targets=(replace(target, name=None, calibration=()),)), grown.neighbours.reshape(-1, 2)
    )
    leaves = tree.engine.leaves(dataset.features, 1)[:, 0]
    return SmallTree(
        tree_svg(reader, node_labels(reader, None, None)), reader.rules(), rows, leaves, fidelity
    )
