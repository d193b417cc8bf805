"""Choosing the reader for a model object or a file."""

import json
import os
from pathlib import Path
from typing import Any

from sapwood.converters import catboost, lightgbm, xgboost
from sapwood.converters.agreement import check_agreement
from sapwood.converters.sample import Sample
from sapwood.converters.source import SourceModel, to_model
from sapwood.model.fitted import FittedModel
from sapwood.runtime.errors import ConversionError, SapwoodError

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


def converted_model(model: Any, rows: Any, classes: Any, target: str | None) -> FittedModel:
    data, is_file = None if rows is None else Sample(rows), isinstance(model, str | os.PathLike)
    if not is_file:
        library = _library_of(model)
    try:
        source = _from_file(Path(model), data) if is_file else _from_object(model, library, data)
        converted = to_model(source, data, classes, target)
    except SapwoodError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        subject = f"{os.fspath(model)} is damaged, or" if is_file else f"This {type(model).__name__} is"
        raise ConversionError(f"{subject} in a form that Sapwood does not read: {fault}.") from error
    if data is not None:
        check_agreement(source, converted, data, classes)
    return converted


def _from_file(path: Path, data: Sample | None) -> SourceModel:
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


def _library_of(model: Any) -> str:
    """The package of a fitted model."""
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import check_is_fitted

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
    return library


def _from_object(model: Any, library: str, data: Sample | None) -> SourceModel:
    from sklearn.base import BaseEstimator, is_regressor

    from sapwood.converters import scikit_learn

    source = scikit_learn.from_object(model) if library == "sklearn" else _READERS[library](model, data)
    classifies = hasattr(model, "predict_proba")
    if library != "sklearn" and (classifies or (isinstance(model, BaseEstimator) and is_regressor(model))):
        if classifies == (source.classes is None):
            raw = "its saved file" if library == "catboost" else "its booster"
            raise ConversionError(
                f"Sapwood cannot convert a {type(model).__name__} with a custom objective or one for another "
                f"task; convert {raw} instead."
            )
        if classifies and isinstance(model, BaseEstimator):
            source.classes = [model.classes_]
    source.answer = source.answer or (model.predict_proba if classifies else model.predict)
    return source
