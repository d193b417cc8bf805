"""The two networks for sequences: one learned from scratch, and one laid out like BERT."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sapwood.neural.devices import uniform
from sapwood.neural.layers import (
    Linear,
    Random,
    TransformerBlock,
    TransformerConfig,
    dropout,
    normal_parameter,
    sinusoids,
)
from sapwood.neural.sequence.vocabulary import UNKNOWN

_STEM_RADIUS = 2


class SequenceNetwork(nn.Module):
    """Takes padded inputs, and a rows x tokens mask that is true for the tokens that are not padding."""

    head: Linear

    def encode(
        self, values: Tensor, mask: Tensor, random: Random = None, attentions: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each token's embedding, and each row's pooled embedding, which the head reads."""
        raise NotImplementedError

    def forward(self, values: Tensor, mask: Tensor, random: Random = None) -> Tensor:
        return self.head.forward(self.encode(values, mask, random)[1])


def masked_mean(tokens: Tensor, mask: Tensor) -> Tensor:
    return (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class ScratchNetwork(SequenceNetwork):
    """Embeddings and positions, a convolution that lets each token see its neighbours, then the blocks.

    `n_inputs` is the size of the vocabulary or, with `patches`, of a patch.
    """

    positions: Tensor

    def __init__(
        self,
        n_inputs: int,
        patches: bool,
        max_length: int,
        config: TransformerConfig,
        n_outputs: int,
        random: Random = None,
        rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("positions", sinusoids(max_length, config.width), persistent=False)
        self.embedding = normal_parameter(
            random, (n_inputs / 2) ** -0.5 if patches else 0.7, n_inputs, config.width
        )
        self.stem = Linear((2 * _STEM_RADIUS + 1) * config.width, config.width, random, gain=1.5)
        self.blocks = nn.ModuleList(TransformerBlock(config, random, rate) for _ in range(config.n_blocks))
        self.norm = nn.LayerNorm(config.width)
        self.head = Linear(2 * config.width, n_outputs, random, gain=0.1)

    def encode(
        self, values: Tensor, mask: Tensor, random: Random = None, attentions: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        if values.ndim == 3:
            x = values.to(self.embedding) @ self.embedding
        else:
            if random is not None:  # token dropout, which also trains the unknown token's embedding
                values = values.masked_fill(uniform(random, values, np.float64) < self.rate, UNKNOWN)
            x = functional.embedding(values, self.embedding)
        length = x.shape[1]
        x = x + self.positions[:length].to(x)
        around = functional.pad(x * mask[..., None], (0, 0, _STEM_RADIUS, _STEM_RADIUS))
        around = torch.cat([around[:, at : at + length] for at in range(2 * _STEM_RADIUS + 1)], dim=2)
        x = dropout(x + functional.gelu(self.stem(around)), self.rate, random)
        for block in self.blocks:
            x = block(x, mask, random, attentions)
        x = self.norm(x)
        peaks = x.masked_fill(~mask[..., None], -torch.inf).max(1).values
        return x, torch.cat([masked_mean(x, mask), peaks], dim=1)


class PretrainedNetwork(SequenceNetwork):
    """BERT's layout: learned positions and post-norm blocks.

    The head reads the mean token of every layer, since early layers encode words and late ones meaning.
    """

    def __init__(
        self, n_tokens: int, n_positions: int, config: TransformerConfig, n_outputs: int, rate: float = 0.0
    ) -> None:
        super().__init__()
        self.embedding = normal_parameter(None, 0, n_tokens, config.width)
        self.positions = normal_parameter(None, 0, n_positions, config.width)
        self.norm = nn.LayerNorm(config.width, config.epsilon)
        self.blocks = nn.ModuleList(TransformerBlock(config, None, rate) for _ in range(config.n_blocks))
        self.head = Linear((config.n_blocks + 1) * config.width, n_outputs, None)

    def encode(
        self, values: Tensor, mask: Tensor, random: Random = None, attentions: list[Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        x = self.norm(functional.embedding(values, self.embedding) + self.positions[: values.shape[1]])
        means = [masked_mean(x, mask)]
        for block in self.blocks:
            x = block(x, mask, random, attentions)
            means.append(masked_mean(x, mask))
        return x, torch.cat(means, dim=1)
