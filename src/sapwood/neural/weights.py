"""A network's weights as the plain arrays that a model file holds, and back."""

from typing import Any, Self

import numpy as np
import torch
from torch import nn

from sapwood.model.checks import require
from sapwood.neural.devices import CPU, Network
from sapwood.neural.execution import one_torch_thread
from sapwood.neural.layers import TransformerConfig
from sapwood.neural.limits import MAX_BLOCKS, MAX_WIDTH
from sapwood.neural.precision import Precision

_BUILT = ("network", "networks", "frozen")


def arrays_of(network: nn.Module) -> dict[str, Any]:
    return {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}


def with_weights(network: Network, arrays: dict[str, Any], dtype: torch.dtype = torch.float64) -> Network:
    """Load weights into an empty network. In float64, a row's result does not depend on its batch."""
    wanted = network.state_dict()
    require(arrays.keys() == wanted.keys(), "its weights do not match its network")
    for name, array in arrays.items():
        fits = isinstance(array, np.ndarray) and array.dtype == "f4" and array.shape == wanted[name].shape
        require(fits, f"the weights {name!r} have the wrong shape or type")
        require(np.isfinite(array).all(), f"the weights {name!r} are not all finite")
    with one_torch_thread():
        weights = {
            name: torch.from_numpy(np.require(array, requirements="W")).to(dtype)
            for name, array in arrays.items()
        }
        network.load_state_dict(weights, assign=True)
    return network


def check_config(config: TransformerConfig) -> None:
    widths = 0 < config.n_heads <= config.width <= MAX_WIDTH and 0 < config.hidden <= 4 * MAX_WIDTH
    require(
        widths and config.width % config.n_heads == 0 and 0 < config.n_blocks <= MAX_BLOCKS,
        "its network has an impossible shape",
    )
    require(0 < config.epsilon < 1, "its norms' epsilon is out of range")


class HoldsNetworks:
    """A record that builds its networks on `device` at first use. A pickle holds neither."""

    device = CPU
    asked_precision: Precision | None = None

    def on(self, device: torch.device, precision: Precision | None = None) -> Self:
        """This record, set to predict on `device`, and in `precision` where it has a choice."""
        if (device, precision) != (self.device, self.asked_precision):
            for name in _BUILT:
                vars(self).pop(name, None)
            vars(self).update(device=device, asked_precision=precision)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in (*_BUILT, "device")}
