"""Decision trees, forests and boosting for tables as they really are.

Names load on first use, so importing Sapwood costs nothing.
"""

import importlib

TYPE_CHECKING = False  # not typing's, whose import would delay the commands' handling of Ctrl-C

if TYPE_CHECKING:
    from typing import Any

    from sapwood.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
    from sapwood.estimators.additive import AdditiveClassifier, AdditiveRegressor
    from sapwood.estimators.auto import AutoClassifier, AutoRegressor
    from sapwood.estimators.autoencoder import Autoencoder
    from sapwood.estimators.bagging import BaggingClassifier, BaggingRegressor
    from sapwood.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
    from sapwood.estimators.converted import convert
    from sapwood.estimators.forecaster import Forecaster
    from sapwood.estimators.forest import (
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
    )
    from sapwood.estimators.loading import load
    from sapwood.estimators.ranker import GradientBoostingRanker
    from sapwood.estimators.sequence import SequenceTransformerClassifier, SequenceTransformerRegressor
    from sapwood.estimators.survival import GradientBoostingSurvival
    from sapwood.estimators.table_transformer import TableTransformerClassifier, TableTransformerRegressor
    from sapwood.estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor
    from sapwood.files import read_table
    from sapwood.model.serving import Predictor
    from sapwood.runtime.errors import (
        ConversionError,
        DamagedModelError,
        DataError,
        ExportError,
        ForeignModelError,
        LeakageWarning,
        ModelFileError,
        NewerModelError,
        RowOrderWarning,
        SapwoodError,
        SapwoodWarning,
        SchemaWarning,
        SettingError,
        UnseenCategoryWarning,
    )
    from sapwood.workflow.commands.compare import compare
    from sapwood.workflow.commands.evaluate import evaluate
    from sapwood.workflow.commands.predict import predict
    from sapwood.workflow.commands.select_columns import select_columns
    from sapwood.workflow.commands.train import train

__version__ = "0.2.0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AdditiveClassifier",
    "AdditiveRegressor",
    "AutoClassifier",
    "AutoRegressor",
    "Autoencoder",
    "BaggingClassifier",
    "BaggingRegressor",
    "ConversionError",
    "DamagedModelError",
    "DataError",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExportError",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "Forecaster",
    "ForeignModelError",
    "GradientBoostingClassifier",
    "GradientBoostingRanker",
    "GradientBoostingRegressor",
    "GradientBoostingSurvival",
    "LeakageWarning",
    "ModelFileError",
    "NewerModelError",
    "Predictor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RowOrderWarning",
    "SapwoodError",
    "SapwoodWarning",
    "SchemaWarning",
    "SequenceTransformerClassifier",
    "SequenceTransformerRegressor",
    "SettingError",
    "TableTransformerClassifier",
    "TableTransformerRegressor",
    "UnseenCategoryWarning",
    "compare",
    "convert",
    "evaluate",
    "load",
    "predict",
    "read_table",
    "select_columns",
    "train",
]

# By name, or by what comes before "Classifier" or "Regressor".
_MODULES = {
    "AdaBoost": "estimators.adaboost",
    "Additive": "estimators.additive",
    "Auto": "estimators.auto",
    "Autoencoder": "estimators.autoencoder",
    "Bagging": "estimators.bagging",
    "DecisionTree": "estimators.tree",
    "ExtraTrees": "estimators.forest",
    "Forecaster": "estimators.forecaster",
    "GradientBoosting": "estimators.boosting",
    "GradientBoostingRanker": "estimators.ranker",
    "GradientBoostingSurvival": "estimators.survival",
    "Predictor": "model.serving",
    "RandomForest": "estimators.forest",
    "SequenceTransformer": "estimators.sequence",
    "TableTransformer": "estimators.table_transformer",
    "compare": "workflow.commands.compare",
    "convert": "estimators.converted",
    "evaluate": "workflow.commands.evaluate",
    "load": "estimators.loading",
    "predict": "workflow.commands.predict",
    "read_table": "files",
    "select_columns": "workflow.commands.select_columns",
    "train": "workflow.commands.train",
}


def __getattr__(name: str) -> "Any":
    if name == "distributed":
        return importlib.import_module("sapwood.distributed")
    if name not in __all__:
        raise AttributeError(f"module 'sapwood' has no attribute {name!r}")
    module = _MODULES.get(name.removesuffix("Classifier").removesuffix("Regressor"), "runtime.errors")
    return getattr(importlib.import_module(f"sapwood.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
