"""A pretrained encoder laid out for inference: no padding, and its weights cast and joined once.

The rows' tokens lie end to end, so each linear layer is one product over real tokens. Only attention needs
to know the rows, and it takes each run of equally long ones at once, with no mask.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sapwood.neural.execution import map_rows, one_torch_thread
from sapwood.neural.layers import Linear, TransformerBlock
from sapwood.neural.precision import DTYPES, Precision
from sapwood.neural.sequence.encoders import PretrainedNetwork
from sapwood.neural.sequence.tokens import PackedSequences

# The library compiles a bfloat16 product for each shape that it meets, so shapes are kept few.
_BFLOAT16_TOKEN_STEP = 32
CHUNK_TOKENS = 768  # enough to repay reading the weights, which no cache holds


class _Layer(NamedTuple):
    weight: Tensor
    bias: Tensor


class _Block(NamedTuple):
    query_key_value: _Layer
    mix: _Layer
    attention_norm: _Layer
    widen: _Layer
    narrow: _Layer
    feed_norm: _Layer


class FrozenEncoder:
    """Gives what its network gives, to rounding. It is quickest on rows that are sorted by length."""

    def __init__(self, network: PretrainedNetwork, precision: Precision) -> None:
        self._network, self._dtype = network, DTYPES[precision]
        blocks = [block for block in network.blocks if isinstance(block, TransformerBlock)]
        self._n_heads = blocks[0].attention.n_heads
        with one_torch_thread(), torch.no_grad():
            self._blocks = list(map(self._laid_out, blocks))

    def outputs(self, inputs: PackedSequences, rows: np.ndarray) -> Tensor:
        return self._network.head.forward(self.pooled(inputs, rows))

    def pooled(self, inputs: PackedSequences, rows: np.ndarray) -> Tensor:
        """What the head reads: each row's mean token in every layer."""
        lengths = inputs.lengths[rows]
        return torch.cat([_means(x, lengths) for x in self._layers(inputs, rows)], dim=1)

    def embedded(self, inputs: PackedSequences, rows: np.ndarray) -> Tensor:
        """Each row's mean token in the last layer."""
        *_, x = self._layers(inputs, rows)
        return _means(x, inputs.lengths[rows])

    def tokens(self, inputs: PackedSequences, rows: np.ndarray) -> Tensor:
        """The last layer's tokens, row after row."""
        *_, x = self._layers(inputs, rows)
        return x[: inputs.lengths[rows].sum()].float()

    def _layers(self, inputs: PackedSequences, rows: np.ndarray) -> Iterator[Tensor]:
        """Tokens x width, before the blocks and after each. The next step overwrites what is yielded."""
        network, lengths, (values, positions) = self._network, inputs.lengths[rows], inputs.joined(rows)
        x = network.norm(functional.embedding(values, network.embedding) + network.positions[positions])
        if self._dtype == torch.bfloat16:
            x = functional.pad(x.to(self._dtype), (0, 0, 0, -len(x) % _BFLOAT16_TOKEN_STEP))
        yield x
        width, epsilon, attended = x.shape[1:], network.norm.eps, torch.zeros_like(x)
        # The blocks share these, since fresh memory of this size comes a page fault at a time.
        projected, hidden = (
            x.new_empty(len(x), 3 * x.shape[1]),
            x.new_empty(len(x), len(self._blocks[0].widen.bias)),
        )
        for block in self._blocks:
            # Attention is a small part of the work, in products too small for bfloat16 to pay.
            joined = _applied(block.query_key_value, x, projected).float()
            for own, target in zip(_runs(joined, lengths), _runs(attended, lengths), strict=True):
                # Each is rows x heads x tokens x head width.
                query, key, value = torch.unflatten(own, 2, (3, self._n_heads, -1)).permute(2, 0, 3, 1, 4)
                found = functional.scaled_dot_product_attention(query, key, value)
                torch.unflatten(target, 2, (self._n_heads, -1)).copy_(found.transpose(1, 2))
            x = functional.layer_norm(_added(x, attended, block.mix), width, *block.attention_norm, epsilon)
            torch.ops.aten.gelu_(_applied(block.widen, x, hidden))
            x = functional.layer_norm(_added(x, hidden, block.narrow), width, *block.feed_norm, epsilon)
            yield x

    def _laid_out(self, block: TransformerBlock) -> _Block:
        def cast(module: nn.Module) -> _Layer:
            assert isinstance(module, Linear | nn.LayerNorm)
            return _Layer(module.weight.to(self._dtype), module.bias.to(self._dtype))

        attention = block.attention
        parts = map(cast, (attention.query, attention.key, attention.value))
        rest = attention.mix, block.attention_norm, block.widen, block.narrow, block.feed_norm
        return _Block(_Layer(*map(torch.cat, zip(*parts, strict=True))), *map(cast, rest))


def map_distinct(
    function: Callable[[PackedSequences, np.ndarray], Tensor],
    inputs: PackedSequences,
    rows: np.ndarray,
    n_threads: int,
) -> np.ndarray:
    """A method of `FrozenEncoder` on these rows, in sorted chunks. A repeated text is read once."""
    distinct, positions = np.unique(inputs.first_copies[rows], return_inverse=True)
    sizes = inputs.lengths[distinct]
    return map_rows(lambda at: function(inputs, distinct[at]), sizes, CHUNK_TOKENS, n_threads)[positions]


def _applied(layer: _Layer, x: Tensor, out: Tensor) -> Tensor:
    return torch.addmm(layer.bias, x, layer.weight.T, out=out)


def _added(x: Tensor, inputs: Tensor, layer: _Layer) -> Tensor:
    """A residual connection, in place."""
    return x.add_(layer.bias).addmm_(inputs, layer.weight.T)


def _runs(x: Tensor, lengths: np.ndarray) -> Iterator[Tensor]:
    """Views of rows x tokens x width, for each run of equally long rows."""
    start = 0
    for length, run in itertools.groupby(lengths.tolist()):
        stop = start + length * len(list(run))
        yield x[start:stop].view(-1, length, x.shape[1])
        start = stop


def _means(x: Tensor, lengths: np.ndarray) -> Tensor:
    return torch.cat([run.mean(1) for run in _runs(x.float(), lengths)])
