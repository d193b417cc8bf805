"""Transformers and autoencoders: the only part of Sapwood that imports torch.

`layers` has the attention and the block, and `training` the one loop. `table`, `sequence` and `autoencoder`
each hold a network, the record that a model file keeps of it, and its fit.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "Transformers and autoencoders need Sapwood's neural extra. "
        'In a clone of Sapwood, run pip install ".[neural]" to get sapwood[neural].'
    ) from error
