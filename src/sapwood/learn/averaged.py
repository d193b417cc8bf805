"""From a grown forest to a model, with what is learned from the rows that its trees left out."""

from sapwood.data.dataset import Dataset
from sapwood.data.source import MemorySource
from sapwood.data.split import Split, split_of
from sapwood.learn.intervals.fit import with_intervals
from sapwood.learn.out_of_fold import OutOfFold
from sapwood.learn.source_summary import keep_source_summary
from sapwood.learn.trees.bags import Bag, leaves_rows_out
from sapwood.learn.trees.forest import Forest, ForestParams
from sapwood.learn.trees.out_of_bag import unseen_scores
from sapwood.model.facts import TrainingFacts
from sapwood.model.fitted import FittedModel
from sapwood.model.scorer import TreeScorer


def averaged_model(
    forest: Forest,
    dataset: Dataset,
    split: Split,
    params: ForestParams,
    bags: list[Bag],
    n_threads: int,
    *,
    wants_oob: bool,
    wants_quantiles: bool,
    has_one_sample: bool,
) -> tuple[FittedModel, OutOfFold | None]:
    """The model, and every row's out-of-bag scores if they are wanted. `split` is a `given_split`.

    Intervals need `has_one_sample`: that no tree is from a warm start's earlier fit to other rows.
    """
    facts = TrainingFacts(criterion=params.tree.criterion)
    model = FittedModel(dataset.schema, dataset.targets, TreeScorer(forest.ensemble), facts)
    keep_source_summary(model, MemorySource(dataset, *split), n_threads)
    is_one_number = len(dataset.targets) == 1 and model.target.classes is None
    needs_errors = leaves_rows_out(bags) or (wants_quantiles and forest.leaf_targets is None)
    learns_intervals = is_one_number and has_one_sample and needs_errors
    if not (wants_oob or learns_intervals):
        return model, None
    if learns_intervals and split.ordering == "rows":
        split = split_of(dataset, 0)
    unseen = unseen_scores(forest.ensemble, dataset, split, params, bags, n_threads, of_all_rows=wants_oob)
    if learns_intervals:
        source = MemorySource(dataset, *split)
        model = with_intervals(model, source, unseen, dataset.monotonic, is_refitted=True)
    return model, unseen if wants_oob else None
