"""What the metrics of ranking and survival share: they measure the order of the scores, not their values."""

import math
from typing import ClassVar

import numpy as np

from sapwood.data.labels import Labels
from sapwood.metrics.base import Estimate, Metric, standard_error
from sapwood.model.trees.ensemble import Link
from sapwood.runtime.errors import DataError


class OrderMetric(Metric):
    higher_is_better = True
    title: ClassVar[str]
    needs: ClassVar[str]

    def influences(self, labels: Labels, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """The value for a vector of scores, NaN if the rows give none, and how far each row moves it."""
        raise NotImplementedError

    def error_from(self, influences: np.ndarray, labels: Labels, groups: np.ndarray | None) -> float | None:
        """The standard error of the metric, or of a difference, given the difference of the influences."""
        return standard_error(influences, np.ones(len(labels)), groups)

    def undefined(self) -> DataError:
        return DataError(f"These rows give no {self.title}, which needs {self.needs}.")

    def estimate(
        self, labels: Labels, scores: np.ndarray, link: Link = "identity", groups: np.ndarray | None = None
    ) -> Estimate:
        value, influences = self.influences(labels, scores[:, 0])
        error = None if math.isnan(value) else self.error_from(influences, labels, groups)
        return Estimate(value, error, influences)
