"""What one kernel grows a whole tree from, and into."""

from typing import NamedTuple

import numpy as np

from sapwood.grow.histogram.dense import DenseBins
from sapwood.grow.histogram.gradients import RowNumbers, TreeSpec
from sapwood.grow.histogram.routing import RoutedRows
from sapwood.runtime.compiler.jit import kernel

TREE_SPEC = np.dtype([*TreeSpec.__annotations__.items(), ("adds_scores", bool)], align=True)


class TreeTask(NamedTuple):
    """The same arrays serve tree after tree, so that a thread can stay in the kernel between them.

    `gradients` and the rows' scores are outputs x rows. `spec` is one TREE_SPEC, for the present tree.
    Unless it `adds_scores`, the caller sets the leaves' values and adds them.
    """

    spec: np.ndarray
    bins: DenseBins
    gradients: np.ndarray
    numbers: RowNumbers
    training: RoutedRows
    validation: RoutedRows
    tree: np.ndarray
    values: np.ndarray


@kernel(inner=True)
def spec_of(task: TreeTask) -> TreeSpec:
    """A tuple, for a loop that reads a record does not vectorise."""
    own = task.spec[0]
    return TreeSpec(
        own.output,
        own.seed,
        own.gradient_scale,
        own.hessian_scale,
        own.is_narrow,
        own.subsample,
        own.per_gradient,
        own.per_hessian,
        own.dispersion,
        own.step_unit,
        own.max_step,
        own.learning_rate,
    )
