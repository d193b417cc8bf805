"""Transformers and autoencoders: the only part of Sapwood that imports torch.

`layers` has attention and the transformer block, and `training` the training loop. `table`, `sequence` and
`autoencoder` each hold a network and the record of it that a model file keeps.
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "Transformers and autoencoders need Sapwood's neural extra. "
        'In a clone of Sapwood, run pip install ".[neural]".'
    ) from error
except Exception as error:  # such as a missing shared library, which must not pass for a damaged model file
    raise ImportError(f"PyTorch is installed, but cannot be imported ({error}).", name="torch") from error
