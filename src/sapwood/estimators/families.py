"""The families of models, and what each takes and offers. The commands read this before any scikit-learn."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

TASKS = ("classification", "regression")
_SPLITTING = ("groups", "time")


@dataclass(frozen=True)
class Capabilities:
    """What `train`, a cluster and the commands may ask of a family."""

    takes: tuple[str, ...] = ()
    """Per-row inputs, as `fit` names them, and those of `train`'s keywords that not all families can use."""
    needs: str | None = None
    """The per-row input without which it cannot fit, and which sets a task of its own."""
    several_targets: tuple[str, ...] = ()
    """The tasks in which `y` may have several columns."""
    streams: bool = False
    """Whether it fits a table a part at a time, by `_fit_source`. On a cluster, the rows are then spread."""
    averages_trees: bool = False
    """Whether its trees grow independently, by `_fit_with`. On a cluster, the trees are then spread."""
    reads_sequences: bool = False
    """Whether a row is one text or series, and not a set of columns."""
    tunes_itself: bool = False
    """Whether it compares models of its own, and so has a `leaderboard_` and looks for leaks itself."""
    binned_copies: int = 1
    """How many binned copies of a table a fit holds at once."""
    shows: Literal["one_tree", "chosen_tree"] | None = None
    """Whether `to_text` and `to_svg` show its one tree, which has `rules` too, or one chosen by number."""

    @property
    def on_clusters(self) -> bool:
        return self.streams or self.averages_trees


@dataclass(frozen=True)
class Family:
    name: str | None
    """As `train` knows it; None if `train` cannot fit it."""
    classes: Mapping[str, str]
    """By task, the name of its estimator."""
    capabilities: Capabilities
    preset: Mapping[str, Any] = field(default_factory=dict)
    """Where the name's defaults differ from its classes'."""
    chosen_by: tuple[str, str] | None = None
    """Where it shares its classes with an earlier family, the argument and value that tell it apart."""


def _pair(stem: str) -> dict[str, str]:
    return {"classification": f"{stem}Classifier", "regression": f"{stem}Regressor"}


_TREE = Capabilities((*_SPLITTING, "text"), several_targets=TASKS, shows="one_tree")
_FOREST = Capabilities((*_SPLITTING, "text"), several_targets=TASKS, averages_trees=True)
_NETWORK = Capabilities((*_SPLITTING, "time_limit"))
_BOOSTING = ("text", "metric", "checkpoint")


def _boosting(*row_inputs: str, **traits: Any) -> Capabilities:
    return Capabilities((*row_inputs, *_BOOSTING), streams=True, shows="chosen_tree", **traits)


FAMILIES = (
    Family(
        "auto",
        _pair("Auto"),
        Capabilities(
            (*_SPLITTING, "offset", "exposure", "text", "metric", "effort", "checkpoint", "time_limit"),
            tunes_itself=True,
            binned_copies=2,
        ),
    ),
    Family("tree", _pair("DecisionTree"), _TREE, preset={"ccp_alpha": "cv"}),  # pruned, to be readable
    Family(
        "optimal-tree",
        _pair("DecisionTree"),
        replace(_TREE, takes=(*_TREE.takes, "time_limit")),
        preset={"splitter": "optimal", "max_depth": 3},
        chosen_by=("splitter", "optimal"),
    ),
    Family("additive", _pair("Additive"), Capabilities((*_SPLITTING, "offset", "exposure"))),
    Family("forest", _pair("RandomForest"), _FOREST),
    Family("extra-trees", _pair("ExtraTrees"), _FOREST),
    Family("bagging", _pair("Bagging"), replace(_FOREST, several_targets=())),
    Family("adaboost", _pair("AdaBoost"), Capabilities((*_SPLITTING, "text"))),
    Family(
        "boosting",
        _pair("GradientBoosting"),
        _boosting(*_SPLITTING, "offset", "exposure", several_targets=("regression",)),
    ),
    # The target of these two is read as for regression.
    Family(
        "boosting", {"regression": "GradientBoostingRanker"}, _boosting(*_SPLITTING, "query", needs="query")
    ),
    Family(
        "boosting", {"regression": "GradientBoostingSurvival"}, _boosting("groups", "event", needs="event")
    ),
    Family("transformer", _pair("TableTransformer"), _NETWORK),
    Family("sequence", _pair("SequenceTransformer"), replace(_NETWORK, reads_sequences=True)),
    Family(None, {"embedding": "Autoencoder"}, Capabilities()),
    Family(None, {"forecasting": "Forecaster"}, Capabilities(("time",))),
    Family(None, _pair("Converted"), Capabilities(several_targets=TASKS, shows="chosen_tree")),
)

MODELS = {family.name: family for family in FAMILIES if family.name and not family.capabilities.needs}
"""The families that `train` offers by name."""

NEEDING = {family.capabilities.needs: family for family in FAMILIES if family.capabilities.needs}
"""The families that `train` chooses when it is given this input."""


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("sapwood.")


def own_class(kind: type) -> type:
    """The Sapwood class that `kind` is or derives from; `object` if there is none."""
    return next(filter(is_ours, kind.__mro__), object)


def family_of(estimator: Any) -> tuple[Family, str] | None:
    """An estimator's family and task, or None for anything that is not one of Sapwood's estimators."""
    class_name = own_class(type(estimator)).__name__
    for family in reversed(FAMILIES):
        for task, name in family.classes.items():
            if name == class_name and _is_chosen(family, estimator):
                return family, task
    return None


def capabilities_of(estimator: Any) -> Capabilities:
    """Those of its family; none for anything that is not one of Sapwood's estimators."""
    found = family_of(estimator)
    return Capabilities() if found is None else found[0].capabilities


def takes_several_targets(estimator: Any) -> bool:
    found = family_of(estimator)
    return found is not None and found[1] in found[0].capabilities.several_targets


def fit_takes(estimator: Any, row_input: str) -> bool:
    """A user's subclass may have a `fit` of its own, which takes less than its family does."""
    if row_input not in capabilities_of(estimator).takes:
        return False
    if estimator.fit.__module__.startswith("sapwood."):
        return True
    parameters = inspect.signature(estimator.fit).parameters.values()
    return any(own.name == row_input or own.kind is own.VAR_KEYWORD for own in parameters)


def _is_chosen(family: Family, estimator: Any) -> bool:
    if family.chosen_by is None:
        return True
    argument, value = family.chosen_by
    return str(getattr(estimator, argument, None)) == value
