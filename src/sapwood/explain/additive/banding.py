"""What an additive model's `max_bands` cost, in words."""

from collections.abc import Mapping
from typing import Any

from sapwood.metrics.titles import metric_title
from sapwood.runtime.display import figure


def banding_sentence(banding: Mapping[str, Any]) -> str:
    banded, free = banding["loss"], banding["unbanded_loss"]
    change = f": {abs(banded / free - 1):.1%} {'worse' if banded > free else 'better'}" if free > 0 else ""
    return (
        f"{metric_title(banding['metric'])} on the fit's own held-out rows is {figure(banded)} with "
        f"max_bands={banding['max_bands']}, and {figure(free)} without{change}."
    )
