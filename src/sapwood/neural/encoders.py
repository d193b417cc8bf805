"""The two networks for sequences: one learned from scratch, and one laid out like BERT."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sapwood.neural.layers import Block, Linear, Random, Shape, drawn, dropout, sinusoids
from sapwood.neural.vocabulary import UNKNOWN

_STEM_REACH = 2


class SequenceNetwork(nn.Module):
    """Takes padded inputs and rows x tokens of which are real, both as NumPy arrays."""

    head: Linear

    def encode(
        self, values: Tensor, present: Tensor, random: Random, seen: list[Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        """Each token's embedding, and the summary of each row that the head reads."""
        raise NotImplementedError

    def read(
        self, values: np.ndarray, present: np.ndarray, random: Random = None, seen: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        like = self.head.weight
        inputs = torch.from_numpy(values).to(like.device, like.dtype if values.ndim == 3 else torch.int64)
        return self.encode(inputs, torch.from_numpy(present).to(like.device), random, seen)

    def forward(self, values: np.ndarray, present: np.ndarray, random: Random = None) -> Tensor:
        return self.head.forward(self.read(values, present, random)[1])


def mean_of(tokens: Tensor, present: Tensor) -> Tensor:
    return (tokens * present[..., None]).sum(1) / present.sum(1, keepdim=True)


class FreshNetwork(SequenceNetwork):
    """Embeddings and positions, a convolution that lets each token see its neighbours, then the blocks.

    `n_inputs` is the size of the vocabulary or, with `patches`, of a patch.
    """

    def __init__(
        self,
        n_inputs: int,
        patches: bool,
        shape: Shape,
        n_outputs: int,
        random: Random = None,
        rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.rate = rate
        self.embedding = drawn(random, (n_inputs / 2) ** -0.5 if patches else 0.7, n_inputs, shape.width)
        self.stem = Linear((2 * _STEM_REACH + 1) * shape.width, shape.width, random, gain=1.5)
        self.blocks = nn.ModuleList(Block(shape, random, rate) for _ in range(shape.n_blocks))
        self.norm = nn.LayerNorm(shape.width)
        self.head = Linear(2 * shape.width, n_outputs, random, gain=0.1)

    def encode(
        self, values: Tensor, present: Tensor, random: Random, seen: list[Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        if values.ndim == 3:
            x = values @ self.embedding
        else:
            if random is not None:  # which also teaches the unknown token
                hidden = torch.from_numpy(random.random(values.shape) < self.rate).to(values.device)
                values = values.masked_fill(hidden, UNKNOWN)
            x = functional.embedding(values, self.embedding)
        length, width = x.shape[1:]
        x = x + sinusoids(length, width).to(x)
        around = functional.pad(x * present[..., None], (0, 0, _STEM_REACH, _STEM_REACH))
        around = torch.cat([around[:, at : at + length] for at in range(2 * _STEM_REACH + 1)], dim=2)
        x = dropout(x + functional.gelu(self.stem(around)), self.rate, random)
        for block in self.blocks:
            x = block(x, present, random, seen)
        x = self.norm(x)
        peaks = x.masked_fill(~present[..., None], -torch.inf).max(1).values
        return x, torch.cat([mean_of(x, present), peaks], dim=1)


class PretrainedNetwork(SequenceNetwork):
    """Learned positions and norms that come last. The head reads the mean token at each depth, since the
    first depths know the words themselves and the last their meaning."""

    def __init__(
        self, n_tokens: int, n_positions: int, shape: Shape, n_outputs: int, rate: float = 0.0
    ) -> None:
        super().__init__()
        self.embedding = drawn(None, 0, n_tokens, shape.width)
        self.positions = drawn(None, 0, n_positions, shape.width)
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)
        self.blocks = nn.ModuleList(Block(shape, None, rate) for _ in range(shape.n_blocks))
        self.head = Linear((shape.n_blocks + 1) * shape.width, n_outputs, None)

    def encode(
        self, values: Tensor, present: Tensor, random: Random, seen: list[Tensor] | None
    ) -> tuple[Tensor, Tensor]:
        x = self.norm(functional.embedding(values, self.embedding) + self.positions[: values.shape[1]])
        means = [mean_of(x, present)]
        for block in self.blocks:
            x = block(x, present, random, seen)
            means.append(mean_of(x, present))
        return x, torch.cat(means, dim=1)
