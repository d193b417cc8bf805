"""A network's weights as the plain arrays that a model file holds, and back."""

from typing import Any, TypeVar

import numpy as np
import torch
from torch import nn

from sapwood.model.checks import require
from sapwood.neural.layers import Shape
from sapwood.neural.limits import MOST_BLOCKS, MOST_WIDTH
from sapwood.neural.machine import one_torch_thread

Network = TypeVar("Network", bound=nn.Module)


def arrays_of(network: nn.Module) -> dict[str, Any]:
    return {name: weight.cpu().numpy() for name, weight in network.state_dict().items()}


def filled(network: Network, arrays: dict[str, Any], dtype: torch.dtype = torch.float64) -> Network:
    """An empty network with these weights. In float64, a row's result does not depend on its batch."""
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


def check_shape(shape: Shape) -> None:
    widths = 0 < shape.n_heads <= shape.width <= MOST_WIDTH and 0 < shape.hidden <= 4 * MOST_WIDTH
    require(
        widths and shape.width % shape.n_heads == 0 and 0 < shape.n_blocks <= MOST_BLOCKS,
        "its network has an impossible shape",
    )
    require(0 < shape.epsilon < 1, "its norms' epsilon is out of range")


class HoldsNetworks:
    """A record whose networks are built from its arrays on first use, and are left out of a pickle."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("network", "networks")}
