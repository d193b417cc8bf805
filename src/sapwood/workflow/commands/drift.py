"""The work of `sapwood drift`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import sapwood
from sapwood.workflow.commands.keywords import ColumnNames, split_names
from sapwood.workflow.frontend import frontend
from sapwood.workflow.models import refuse_forecaster

if TYPE_CHECKING:
    from sapwood.explain.drift import Drift


def drift(model: Path, data: Path, *, ignore: ColumnNames = None, **reading: Any) -> "Drift":
    """Measure how far each column of the files has moved from a saved model's training rows.

    Parameters
    ----------
    ignore : str or list of str, optional
        Columns to leave out of the check.
    """
    from sapwood.explain.drift import measure_drift
    from sapwood.files.paths import files_in
    from sapwood.model.file.store import read_saved
    from sapwood.model.fitted import FittedModel
    from sapwood.workflow.blocks import feature_blocks
    from sapwood.workflow.tables import read_options

    saved = read_saved(model)
    refuse_forecaster(saved.estimator, model)
    fitted = saved.model or sapwood.load(model).model_
    if isinstance(fitted, FittedModel) and fitted.is_trees:
        fitted.scorer.as_trees().start_with_numpy()
    blocks = feature_blocks(fitted, files_in(data), read_options(**reading))
    ignored = split_names(ignore, {column.name for column in fitted.schema.columns})
    with frontend.get().step("Reading", in_logs=False):
        return measure_drift(fitted, blocks, ignore=ignored)
