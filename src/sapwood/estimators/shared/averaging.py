"""The base class of forests and bagging: bootstrap samples (bags), warm starts and out-of-bag scores."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from sapwood.data.dataset import Dataset
from sapwood.data.gaps import with_gap
from sapwood.data.split import Split
from sapwood.estimators.parameters.table import checked
from sapwood.estimators.shared.members import mean_importances
from sapwood.estimators.tree_methods import TreeEstimator
from sapwood.learn.averaged import averaged_model
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.trees.bags import (
    Bag,
    BagParams,
    bags_from_table,
    bags_to_table,
    make_bags,
    rows_digest,
)
from sapwood.learn.trees.forest import Forest, ForestParams, fit_forest, join_forests
from sapwood.learn.trees.out_of_bag import out_of_bag_results
from sapwood.model.checks import is_vector, require
from sapwood.model.file.store import Saved
from sapwood.model.fitted import FittedModel
from sapwood.runtime import progress
from sapwood.runtime.errors import SettingError, warn
from sapwood.runtime.seeds import seed_from
from sapwood.runtime.threads import thread_count

Grow = Callable[[Dataset, ForestParams, Sequence[Bag], int], Forest]


class Drawn(NamedTuple):
    """Every member's bag, and those of them that are yet to be fitted.

    `digest` is of the rows that all of them draw from; None if a warm start changed the rows.
    """

    bags: list[Bag]
    new: list[Bag]
    digest: int | None


class Averaging(TreeEstimator):
    """An average of members that each learn from a bag."""

    _saved_state: ClassVar[tuple[str, ...]] = (
        "oob_score_",
        "oob_prediction_",
        "oob_decision_function_",
        "_bags",
        "_blocks",
        "_kept",
        "_rows_digest",
    )

    _bags: np.ndarray
    _blocks: np.ndarray | None = None
    _kept: np.ndarray | None = None
    _rows_digest: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        """Fit each member on its own random sample of the table.

        Parameters
        ----------
        X : table
            The training rows: a pandas, polars or Arrow table, an array, a sparse matrix, a dict of columns
            or a list of dicts.
        y : array-like
            The target of each row.
        sample_weight : array-like or None, default=None
            A non-negative weight for each row.
        groups : array-like, str or None, default=None
            Each row's group, or a column's name. Each member draws whole groups.
        time : array-like, str or None, default=None
            Each row's time, or a column's name. Out-of-bag scores then come from fits to earlier rows.
        gap : number, duration, str or None, default=None
            The time left out before the scored rows, such as "7d". For dates, a bare number is days.

        Returns
        -------
        Self
            The fitted estimator.
        """
        return self._fit_with(fit_forest, X, y, sample_weight, groups=groups, time=time, gap=gap)

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each member, the positions of the rows that it drew, with repeats."""
        self.schema_  # noqa: B018 (raises before a fit)
        drawn = [bag.drawn_rows() for bag in self._fitted_bags]
        return drawn if self._kept is None else [self._kept[rows] for rows in drawn]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each input column's share of a member's gain, on average."""
        return mean_importances(self.model_)

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def _fit_with(
        self,
        grow: Grow,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        """`grow` does what `fit_forest` does, perhaps on other machines."""
        self._fit_members(grow, X, y, sample_weight, groups, with_gap(time, gap))
        return self

    def _fit_members(self, grow: Grow, X: Any, y: Any, sample_weight: Any, groups: Any, time: Any) -> None:
        raise NotImplementedError

    @property
    def _fitted_bags(self) -> list[Bag]:
        return bags_from_table(self._bags, self._blocks)

    @property
    def _warm_starts(self) -> bool:
        return checked(self, "warm_start") and self.__sklearn_is_fitted__()

    @property
    def _votes(self) -> bool:
        return bool(is_classifier(self) and checked(self, "voting") == "hard")

    @property
    def _wants_oob_score(self) -> bool:
        return checked(self, "oob_score") is not False

    def _row_draws(self, n_rows: int) -> int | None:
        n_draws: int | None = checked(self, "max_samples", n_rows, checked(self, "bootstrap"))
        return n_draws

    def _draw_bags(self, dataset: Dataset, split: Split, settings: BagParams, needs_oob: str | None) -> Drawn:
        """`needs_oob` names an argument that needs OOB rows."""
        earlier, blocks = self._fitted_bags if self._warm_starts else [], split.blocks()
        n_members, digest = checked(self, "n_estimators"), rows_digest(dataset)
        has_other_rows = bool(earlier) and self._rows_digest != digest
        if n_members < len(earlier):
            raise SettingError(
                f"With warm_start, n_estimators must be at least the {len(earlier)} already fitted."
            )
        if needs_oob and not settings.bootstrap and settings.n_rows in (None, dataset.n_rows):
            raise SettingError(f"{needs_oob} needs bootstrap=True; without it, no row is ever out of bag.")
        if needs_oob and has_other_rows:
            raise SettingError(f"With warm_start, {needs_oob} needs the same training rows in every fit.")
        if earlier and not np.array_equal(blocks, self._blocks):  # type: ignore[arg-type]
            raise SettingError("With warm_start, groups must be the same in every fit.")
        if n_members == len(earlier):
            if has_other_rows and self._rows_digest is not None:
                raise SettingError(
                    f"With warm_start, these rows would teach nothing; raise n_estimators above {n_members}."
                )
            warn("With warm_start, a fit adds nothing unless n_estimators has grown.", kind="idle_warm_start")
        seed = seed_from(self.random_state)
        new = make_bags(dataset, settings, seed, range(len(earlier), n_members), blocks)
        return Drawn(earlier + new, new, None if has_other_rows else digest)

    def _grow_trees(
        self, dataset: Dataset, settings: ForestParams, bags: list[Bag], earlier: list[Forest], grow: Grow
    ) -> Forest:
        with progress.printing(self.verbose):
            parts = [*earlier, *([grow(dataset, settings, bags, thread_count(self.n_jobs))] if bags else [])]
        return parts[0] if len(parts) == 1 else join_forests(parts)

    def _keep_trees(
        self,
        dataset: Dataset,
        split: Split,
        n_given: int,
        drawn: Drawn,
        settings: ForestParams,
        forest: Forest,
        more: dict[str, Any],
    ) -> None:
        """End a fit, with `more` fitted attributes."""
        model, oob = averaged_model(
            forest,
            dataset,
            split,
            settings,
            drawn.bags,
            thread_count(self.n_jobs),
            wants_oob=self._wants_oob_score,
            wants_quantiles=getattr(self, "keep_targets", False),
            has_one_sample=drawn.digest is not None,
        )
        self._keep_fit(model, self._bag_state(dataset, n_given, drawn, model, oob) | more)

    def _bag_state(
        self, dataset: Dataset, n_given: int, drawn: Drawn, model: FittedModel, oob: OutOfFold | None
    ) -> dict[str, Any]:
        """The fitted attributes that follow from the bags and, if there are any, the out-of-bag scores."""
        state: dict[str, Any] = {
            "_bags": bags_to_table(drawn.bags),
            "_blocks": drawn.bags[0].blocks,
            "_kept": dataset.kept,
            "_rows_digest": drawn.digest,
        }
        if oob is not None:
            name = "oob_decision_function_" if is_classifier(self) else "oob_prediction_"
            metric = self.oob_score if callable(self.oob_score) else None
            state["oob_score_"], state[name] = out_of_bag_results(model, dataset, n_given, oob, metric)
        return state

    @classmethod
    def _from_saved(cls, saved: Saved) -> Self:
        estimator = super()._from_saved(saved)
        ensemble, bags, kept = estimator.model_.ensemble, estimator._bags, estimator._kept
        plain = ensemble.link == "identity" and (ensemble.trees.width == len(ensemble.base)).all()
        require(plain and ensemble.n_trees, "it does not hold an average of trees")
        require(
            bags.dtype == np.int64 and bags.shape == (ensemble.n_trees, 7), "its bags do not match its trees"
        )
        require(
            (bags >= 0).all() and (kept is None or is_vector(kept, "i8")), "its bags are not counts of rows"
        )
        if (blocks := estimator._blocks) is not None:
            require(
                is_vector(blocks, "u1") and (blocks < bags[:, 1].min()).all(), "its bags lack some groups"
            )
        return estimator
