import math

import numpy as np
import pytest
import torch

from sapwood.neural.layers import (
    SelfAttention,
    TransformerBlock,
    TransformerConfig,
    dropout,
    scaled_scores,
    sinusoids,
)
from sapwood.neural.sequence.encoders import ScratchNetwork

CONFIG = TransformerConfig(width=16, n_heads=4, n_blocks=2, hidden=24)


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape))


def perturbed(module):
    """With no weight left at 0 or 1, which could hide a mix-up."""
    module = module.double().requires_grad_(False)
    for seed, weight in enumerate(module.parameters()):
        weight += 0.2 * normal(*weight.shape, seed=seed)
    return module


@pytest.fixture
def attention():
    return perturbed(SelfAttention(16, 4, np.random.default_rng(0)))


def test_weights_follow_the_formula_and_each_row_sums_to_one(attention):
    x, seen = normal(2, 5, 16), []
    output = attention(x, None, seen)
    query, key = (part(x)[1, :, 8:12].numpy() for part in (attention.query, attention.key))
    odds = np.exp(query @ key.T / 2)
    np.testing.assert_allclose(seen[0][1, 2], odds / odds.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(seen[0].sum(-1), 1)
    np.testing.assert_allclose(attention(x, None), output, atol=1e-12)  # the fused path


def test_equal_keys_give_the_mean_of_the_values(attention):
    attention.key.weight.zero_()
    x = normal(1, 6, 16)
    expected = attention.mix(attention.value(x).mean(1, keepdim=True)).expand(1, 6, 16)
    np.testing.assert_allclose(attention(x, None), expected, atol=1e-12)


def test_only_positions_make_order_matter():
    block, x, order = (
        perturbed(TransformerBlock(CONFIG, np.random.default_rng(0))),
        normal(1, 7, 16),
        [3, 0, 6, 1, 5, 2, 4],
    )
    np.testing.assert_allclose(block(x[:, order]), block(x)[:, order], atol=1e-12)
    positions = sinusoids(7, 16)
    assert (block(x[:, order] + positions) - block(x + positions)[:, order]).abs().max() > 0.1


@pytest.mark.parametrize("head_width", [4, 64, 512])
def test_scaled_scores_keep_a_variance_near_one(head_width):
    scores = scaled_scores(normal(200, head_width), normal(200, head_width, seed=1))
    assert scores.var() == pytest.approx(1, abs=0.15)


def test_positions_follow_the_formula():
    positions = sinusoids(50, 10)
    for t, k in [(0, 0), (1, 0), (17, 2), (49, 4)]:
        angle = t / 10000 ** (2 * k / 10)
        assert positions[t, 2 * k : 2 * k + 2].tolist() == pytest.approx([math.sin(angle), math.cos(angle)])


@pytest.mark.parametrize("norm_first", [True, False])
def test_the_block_agrees_with_torchs(norm_first):
    block = perturbed(TransformerBlock(TransformerConfig(16, 4, 1, 24, norm_first), np.random.default_rng(0)))
    theirs = torch.nn.TransformerEncoderLayer(
        16, 4, 24, 0.0, "gelu", batch_first=True, norm_first=norm_first
    ).double()
    parts = block.attention.query, block.attention.key, block.attention.value
    names = {
        "self_attn.out_proj": block.attention.mix,
        "linear1": block.widen,
        "linear2": block.narrow,
        "norm1": block.attention_norm,
        "norm2": block.feed_norm,
    }
    weights = {}
    for kind in ("weight", "bias"):
        weights[f"self_attn.in_proj_{kind}"] = torch.cat([getattr(part, kind) for part in parts])
        weights |= {f"{name}.{kind}": getattr(own, kind) for name, own in names.items()}
    theirs.load_state_dict(weights)
    x, present = normal(3, 6, 16), torch.arange(6) < torch.tensor([[6], [2], [4]])
    expected = theirs(x, src_key_padding_mask=~present).detach()
    np.testing.assert_allclose(block(x, present)[present], expected[present], atol=1e-10)
    np.testing.assert_allclose(block(x, present, n_queries=1), expected[:, :1], atol=1e-10)


def test_padding_changes_nothing():
    network = perturbed(ScratchNetwork(9, False, 6, CONFIG, 3, np.random.default_rng(0)))
    alone = network(torch.tensor([[3, 1, 4]]), torch.ones(1, 3, dtype=bool))
    seen, values, present = [], torch.tensor([[3, 1, 4, 8, 7, 2]]), torch.arange(6)[None] < 3
    np.testing.assert_allclose(network(values, present), alone, atol=1e-12)
    network.encode(values, present, attentions=seen)
    assert not torch.stack(seen)[..., 3:].any()


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = dropout(torch.ones(300, 301), 0.25, np.random.default_rng(0))
    assert (dropped == 0).double().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
