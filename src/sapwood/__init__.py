"""Decision trees, forests and boosting for tables as they really are.

Names load on first use, so importing Sapwood costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sapwood.runtime.errors import (
    DamagedModelError,
    DataError,
    ForeignModelError,
    ModelFileError,
    NewerModelError,
    SapwoodError,
    SapwoodWarning,
    SettingError,
)

if TYPE_CHECKING:
    from sapwood.estimators.boosting import GradientBoostingClassifier, GradientBoostingRegressor
    from sapwood.estimators.loading import load
    from sapwood.table.files import read_table

__version__ = "0.1.0"

__all__ = [
    "DamagedModelError",
    "DataError",
    "ForeignModelError",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ModelFileError",
    "NewerModelError",
    "SapwoodError",
    "SapwoodWarning",
    "SettingError",
    "load",
    "read_table",
]

# By name, or by what comes before "Classifier" or "Regressor".
_MODULES = {
    "GradientBoosting": "estimators.boosting",
    "load": "estimators.loading",
    "read_table": "table.files",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'sapwood' has no attribute {name!r}")
    module = _MODULES[name.removesuffix("Classifier").removesuffix("Regressor")]
    return getattr(importlib.import_module(f"sapwood.{module}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
