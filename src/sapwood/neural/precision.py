"""When a network's products are computed in bfloat16. Its weights are always kept and saved in float32."""

import contextlib
from collections.abc import Mapping
from typing import Literal

import torch
from torch import nn

from sapwood.neural.layers import Linear

Precision = Literal["float32", "bfloat16"]

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}

# In a narrower layer, the products are too small a part of the work to repay casting their operands.
_MIN_WIDTH = 256


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.get_device_capability(device) >= (8, 0))
    features: Mapping[str, object] = getattr(torch.cpu, "get_capabilities", dict)()  # an older torch lacks it
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def choose_precision(asked: Precision | None, device: torch.device, network: nn.Module) -> Precision:
    """None is "auto". It follows the hardware and never the clock, so that a seed repeats its model."""
    widths = (min(layer.weight.shape) for layer in network.modules() if isinstance(layer, Linear))
    return asked or (
        "bfloat16" if max(widths, default=0) >= _MIN_WIDTH and has_bfloat16(device) else "float32"
    )


def products_in(precision: Precision, device: torch.device) -> contextlib.AbstractContextManager[object]:
    """For this thread's forward pass. Residual sums, losses and the weights' updates stay in float32."""
    return contextlib.nullcontext() if precision == "float32" else torch.autocast(device.type, torch.bfloat16)
