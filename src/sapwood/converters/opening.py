"""Choosing the reader for a model object or a file."""

import json
import os
from pathlib import Path
from typing import Any

from sapwood.converters import catboost, lightgbm, xgboost
from sapwood.converters.source import SourceModel, to_model
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import ConversionError, SapwoodError
from sapwood.table.frames import RawTable

_READERS = {
    "lightgbm": lightgbm.from_object,
    "xgboost": xgboost.from_object,
    "catboost": catboost.from_object,
}
_JSON_READERS = {
    "tree_info": lightgbm.from_json,
    "learner": xgboost.from_json,
    "features_info": catboost.from_json,
}
_XGBOOST_BINARY = "one of XGBoost's binary files; save the model under a name that ends in .json"
_PICKLE = "a pickle, which could run any code; if you trust it, load it in Python and convert the object"
_OTHER_FORMATS = {
    b"\x80": _PICKLE,
    b"x\x5e": _PICKLE,  # compressed by joblib
    b"{L": _XGBOOST_BINARY,
    b"binf": _XGBOOST_BINARY,
    b"CBM1": "CatBoost's binary file; save the model with format='json'",
}


def converted_model(model: Any, data: RawTable | None, classes: Any, target: str | None) -> FittedModel:
    if not isinstance(model, str | os.PathLike):
        return to_model(_from_object(model, data), data, classes, target)
    try:
        return to_model(_from_file(Path(model), data), data, classes, target)
    except SapwoodError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ConversionError(
            f"{os.fspath(model)} is damaged, or in a form that Sapwood does not read: {fault}."
        ) from error


def _from_file(path: Path, data: RawTable | None) -> SourceModel:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if content.startswith((b"tree\n", b"tree\r\n")):
        return lightgbm.from_text(content.decode(), data)
    for start, kind in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise ConversionError(f"{path} is {kind}.")
    document = json.loads(content) if content.lstrip().startswith(b"{") else {}
    for key, read in _JSON_READERS.items():
        if key in document:
            return read(document, data)
    raise ConversionError(
        f"{path} is not a model that LightGBM, XGBoost or CatBoost wrote as text or JSON with save_model."
    )


def _from_object(model: Any, data: RawTable | None) -> SourceModel:
    from sklearn.base import BaseEstimator, is_classifier, is_regressor
    from sklearn.utils.validation import check_is_fitted

    from sapwood.converters import scikit_learn

    name, packages = type(model).__name__, [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    if "sapwood" in packages:
        raise ConversionError(f"This {name} is a Sapwood model already.")
    library = next((own for own in packages if own in _READERS or own == "sklearn"), None)
    if library is None or not hasattr(model, "predict"):
        raise ConversionError(
            f"A {name} is not a model of LightGBM, XGBoost, CatBoost or scikit-learn, nor a path."
        )
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    elif library == "catboost" and not model.is_fitted():
        raise ConversionError(f"This {name} is not fitted yet.")
    source = scikit_learn.from_object(model) if library == "sklearn" else _READERS[library](model, data)
    if library != "sklearn" and isinstance(model, BaseEstimator):
        if (is_classifier(model) and source.classes is None) or (is_regressor(model) and source.classes):
            raise ConversionError(
                f"Sapwood cannot convert a {name} with a custom objective or one for another task; "
                "convert its booster instead."
            )
        source.classes = source.classes and [model.classes_]
    return source
