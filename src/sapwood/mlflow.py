"""Logging models to MLflow as `.sapwood` files, with no pickle. It needs the package `mlflow`."""

import json
import os
import tempfile
from collections.abc import Callable
from importlib.metadata import distributions
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlflow.artifacts
import mlflow.models
import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.types.schema import AnyType, ColSpec, Schema

from sapwood.estimators.loading import load
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import ForeignModelError, SettingError
from sapwood.table.frames import is_sparse

__all__ = ["load_model", "log_model", "save_model"]

# Logged models hold this name, the function `_load_pyfunc` and the key "method", so none may change.
_LOADER = "sapwood.mlflow"


def log_model(model: Any, name: str = "model", *, pyfunc_predict_fn: str = "predict", **options: Any) -> Any:
    """Log a fitted model to the current MLflow run.

    Parameters
    ----------
    model : estimator
        A fitted Sapwood estimator.
    name : str, default="model"
        The model's name in the run.
    pyfunc_predict_fn : str, default="predict"
        The method that MLflow calls when it serves the model, such as "predict_proba".
    **options
        Arguments of `mlflow.pyfunc.log_model`, such as `registered_model_name`, `input_example`,
        `signature` or `pip_requirements`.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its `model_uri` is what `load_model` and `mlflow.pyfunc.load_model` take.
    """
    return _store(mlflow.pyfunc.log_model, model, pyfunc_predict_fn, {"name": name, **options})


def save_model(
    model: Any, path: str | os.PathLike[str], *, pyfunc_predict_fn: str = "predict", **options: Any
) -> None:
    """Write a fitted model to a folder in MLflow's format.

    Parameters
    ----------
    model : estimator
        A fitted Sapwood estimator.
    path : str or path
        A folder that is empty or does not exist yet.
    pyfunc_predict_fn : str, default="predict"
        The method that MLflow calls when it serves the model, such as "predict_proba".
    **options
        Arguments of `mlflow.pyfunc.save_model`, such as `input_example`, `signature` or `pip_requirements`.
    """
    _store(mlflow.pyfunc.save_model, model, pyfunc_predict_fn, {"path": os.fspath(path), **options})


def load_model(model_uri: str | os.PathLike[str]) -> Any:
    """Open a model that `log_model` or `save_model` stored. No code that is stored with it is run.

    Parameters
    ----------
    model_uri : str or path
        A folder, or an MLflow address such as "models:/churn/3".

    Returns
    -------
    estimator
        The fitted estimator, with all its methods and its `metadata`.

    Raises
    ------
    ForeignModelError
        The MLflow model is not Sapwood's.
    """
    with tempfile.TemporaryDirectory() as scratch:
        folder = mlflow.artifacts.download_artifacts(os.fspath(model_uri), dst_path=scratch)
        flavor = mlflow.models.Model.load(folder).flavors.get("python_function", {})
        if flavor.get("loader_module") != _LOADER:
            raise ForeignModelError(f"{model_uri} is an MLflow model, but sapwood.mlflow did not store it.")
        return load(Path(folder, flavor["data"]))


def _load_pyfunc(data_path: str, model_config: dict[str, Any] | None = None) -> Any:
    """MLflow calls this to open a model for serving."""
    model = load(data_path)
    method = getattr(model, (model_config or {}).get("method", "predict"))
    return SimpleNamespace(predict=method, get_raw_model=lambda: model)


def _store(write: Callable[..., Any], model: Any, method: str, options: dict[str, Any]) -> Any:
    if not hasattr(model, "save"):
        raise SettingError(f"The model must be a Sapwood estimator, not {type(model).__name__}.")
    if not callable(getattr(model, method, None)):
        raise SettingError(f"pyfunc_predict_fn is {method!r}, but {type(model).__name__} has no such method.")
    if options.get("pip_requirements") is None and options.get("conda_env") is None:
        extra = options.pop("extra_pip_requirements", None) or []
        is_file = isinstance(extra, str)
        options["pip_requirements"] = [_requirement(model), *([f"-r {extra}"] if is_file else extra)]
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "model.sapwood")
        model.save(file)
        if options.get("input_example") is not None and options.get("signature") is None:
            example = options["input_example"] = _as_served(options["input_example"])
            options["signature"] = _signature(example, getattr(model, method)(example))
        return write(loader_module=_LOADER, data_path=str(file), model_config={"method": method}, **options)


def _as_served(example: Any) -> Any:
    """An array, or else the pandas frame that MLflow hands to a model with a signature."""
    if isinstance(example, np.ndarray) or is_sparse(example):
        return example
    return pd.DataFrame(example.to_pandas() if hasattr(example, "to_pandas") else example)


def _signature(example: Any, predictions: Any) -> Any:
    """MLflow infers none for a model that a loader module opens."""
    if not isinstance(example, pd.DataFrame):
        return mlflow.models.infer_signature(example, predictions)
    inputs = Schema([_column_spec(example[[name]]) for name in example.columns])
    return mlflow.models.ModelSignature(inputs, mlflow.models.infer_signature(predictions).inputs)


def _column_spec(column: Any) -> Any:
    """Categories, zoned dates and nullable types stay untyped: MLflow would refuse their cells."""
    [name], [dtype] = column.columns, column.dtypes
    if isinstance(dtype, np.dtype | pd.StringDtype):
        return mlflow.models.infer_signature(column).inputs.inputs[0]
    return ColSpec(AnyType(), name, required=False)


def _requirement(model: Any) -> str:
    """Sapwood, from where it was installed. By name alone, an index could supply another project."""
    fitted = getattr(model, "model_", None)
    is_plain = fitted.is_trees if isinstance(fitted, FittedModel) else type(model).__name__ == "Forecaster"
    name = "sapwood" if is_plain else "sapwood[neural]"
    for installed in distributions(name="sapwood"):
        if origin := json.loads(installed.read_text("direct_url.json") or "{}"):
            git = origin.get("vcs_info")
            url = f"{git['vcs']}+{origin['url']}@{git['commit_id']}" if git else origin["url"]
            return f"{name} @ {url}"
    raise SettingError(
        "This installation does not record where Sapwood came from, and PyPI does not have it; "
        "give pip_requirements, with the path or address of Sapwood's wheel or repository."
    )
