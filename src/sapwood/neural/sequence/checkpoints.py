"""Reading a BERT, RoBERTa or DistilBERT checkpoint into Sapwood's own modules.

The three are one network under different names. Only JSON and safetensors are read, so no code runs.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from sapwood.neural.execution import one_torch_thread
from sapwood.neural.layers import TransformerConfig
from sapwood.neural.sequence.encoders import PretrainedNetwork
from sapwood.neural.sequence.pretrained_tokenizer import PretrainedTokenizer
from sapwood.neural.weights import check_config, with_weights
from sapwood.runtime.errors import SettingError, listed

_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_BLOCK_MODULES = (
    "attention.query attention.key attention.value attention.mix attention_norm widen narrow feed_norm"
)


class _Architecture(NamedTuple):
    """How a model type spells its sizes in `config.json`, and `_BLOCK_MODULES` among its weights."""

    size_keys: tuple[str, str, str, str]  # width, heads, blocks, feed-forward width
    required: dict[str, Any]
    block_prefix: str
    block_modules: str
    has_segments: bool = True
    positions_follow_padding: bool = False


_BERT = _Architecture(
    ("hidden_size", "num_attention_heads", "num_hidden_layers", "intermediate_size"),
    {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False},
    "encoder.layer",
    "attention.self.query attention.self.key attention.self.value attention.output.dense "
    "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
)
_ARCHITECTURES = {
    "bert": _BERT,
    "roberta": _BERT._replace(positions_follow_padding=True),
    "distilbert": _Architecture(
        ("dim", "n_heads", "n_layers", "hidden_dim"),
        {"activation": "gelu"},
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
        "sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm",
        has_segments=False,
    ),
}


class PretrainedEncoder(NamedTuple):
    """A pretrained network's weights under Sapwood's names, with a head of zeros."""

    config: TransformerConfig
    tokenizer: PretrainedTokenizer
    weights: dict[str, Any]

    def network(self, weights: dict[str, Any], rate: float = 0.0) -> PretrainedNetwork:
        sizes = len(weights["embedding"]), len(weights["positions"])
        empty = PretrainedNetwork(*sizes, self.config, len(weights["head.bias"]), rate)
        return with_weights(empty, weights, torch.float32)


def load_encoder(source: Any, max_length: int, n_outputs: int) -> PretrainedEncoder:
    """Load an encoder from a folder, or by its name on the Hugging Face hub."""
    from safetensors import SafetensorError

    if not isinstance(source, str | os.PathLike):
        raise SettingError(f"pretrained must be None, a model's name on the hub or a folder, not {source!r}.")
    name = os.fspath(source)
    try:
        if not (isinstance(source, str) or Path(name).expanduser().exists()):
            raise FileNotFoundError("there is no such folder")  # a Path is never a name on the hub
        return _read_encoder(name, max_length, n_outputs)
    except (FileNotFoundError, ValueError, KeyError, TypeError, SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else _one_line(error)
        raise SettingError(
            f"Cannot load pretrained={name!r}: {cause}. It must be a folder or a hub model of the BERT, "
            f"RoBERTa or DistilBERT type, with {', '.join(_FILES)}."
        ) from error
    except OSError as error:  # the network, the disk or permissions
        raise SettingError(
            f"Cannot fetch pretrained={name!r} on this machine: {_one_line(error)}."
        ) from error


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:300].rstrip(".")


def _fetch(source: str, file: str) -> Path:
    """The file's local path. Raises FileNotFoundError only where the file is known not to exist."""
    if (folder := Path(source).expanduser()).is_dir():
        return folder / file
    if folder.exists():
        raise FileNotFoundError("it is a file, so name the folder that holds it")
    if source.startswith(("/", ".", "~")) or folder.anchor:
        raise FileNotFoundError("there is no such folder")
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(source, file))
    except errors.LocalEntryNotFoundError as error:
        cause = _one_line(error.__cause__ or error)
        raise ConnectionError(f"it is not in the cache, and the hub cannot be reached ({cause})") from error
    except (errors.RepositoryNotFoundError, errors.EntryNotFoundError) as error:
        raise FileNotFoundError(str(error)) from error


def _read_encoder(source: str, max_length: int, n_outputs: int) -> PretrainedEncoder:
    settings = dict(json.loads(_fetch(source, "config.json").read_bytes()))
    if (model_type := settings.get("model_type", "bert")) not in _ARCHITECTURES:
        raise ValueError(f"its model_type is {model_type!r}, and only {listed(_ARCHITECTURES)} are supported")
    architecture = _ARCHITECTURES[model_type]
    for key, supported in architecture.required.items():
        if settings.get(key, supported) != supported:
            raise ValueError(f"its {key} is {settings[key]!r}, and only {supported!r} is supported")
    width, n_heads, n_blocks, hidden = (int(settings[key]) for key in architecture.size_keys)
    epsilon = float(settings.get("layer_norm_eps", 1e-12))
    config = TransformerConfig(width, n_heads, n_blocks, hidden, norm_first=False, epsilon=epsilon)
    check_config(config)
    tokenizer = PretrainedTokenizer(_fetch(source, "tokenizer.json").read_text(encoding="utf-8"))
    n_tokens = tokenizer.n_tokens

    theirs = _read_weights(_fetch(source, "model.safetensors"), model_type)
    if len(theirs["embeddings.word_embeddings.weight"]) < n_tokens:
        raise ValueError("its tokenizer has more tokens than its weights")
    first = int(settings.get("pad_token_id", 1)) + 1 if architecture.positions_follow_padding else 0
    positions = theirs["embeddings.position_embeddings.weight"][first : first + max_length]
    if architecture.has_segments:  # every token is in the first segment, so its vector joins the positions
        positions = positions + theirs["embeddings.token_type_embeddings.weight"][0]
    weights = {
        "embedding": theirs["embeddings.word_embeddings.weight"][:n_tokens],
        "positions": positions,
        "head.weight": np.zeros((n_outputs, (n_blocks + 1) * width), np.float32),
        "head.bias": np.zeros(n_outputs, np.float32),
    }
    modules = {"norm": "embeddings.LayerNorm"} | {
        f"blocks.{block}.{ours}": f"{architecture.block_prefix}.{block}.{name}"
        for block in range(n_blocks)
        for ours, name in zip(_BLOCK_MODULES.split(), architecture.block_modules.split(), strict=True)
    }
    for ours, name in modules.items():
        weights |= {f"{ours}.{part}": theirs[f"{name}.{part}"] for part in ("weight", "bias")}
    encoder = PretrainedEncoder(config, tokenizer, weights)
    encoder.network(weights)  # checks the weights' shapes
    return encoder


def _read_weights(path: Path, model_type: str) -> dict[str, np.ndarray]:
    """Float32 arrays, without the prefix that a task's head adds, and with today's names for a norm's."""
    from safetensors.torch import load_file

    def renamed(name: str) -> str:
        name = name.removeprefix(f"{model_type}.")
        return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")

    with one_torch_thread():
        return {renamed(name): weight.float().numpy().copy() for name, weight in load_file(path).items()}
