"""Training and predicting on a Dask cluster; see docs/scale.md."""

import importlib.util

if importlib.util.find_spec("distributed") is None:
    raise ModuleNotFoundError(
        'Clusters need Dask: pip install ".[dask]" in a clone of Sapwood.', name="distributed"
    )

from sapwood.distributed.cluster import ClusterError
from sapwood.distributed.fitting import fit
from sapwood.distributed.predicting import predict, predict_proba

__all__ = ["ClusterError", "fit", "predict", "predict_proba"]
