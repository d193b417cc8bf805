"""What `select_columns` returns."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from sapwood.metrics.titles import metric_title
from sapwood.plots.bars import bar_plot
from sapwood.plots.document import Plot
from sapwood.runtime.display import Display, Displayed, Table, with_error
from sapwood.runtime.errors import counted, listed

if TYPE_CHECKING:
    import polars as pl

_NOTE_ON_PATH = (
    "These fits left out more rows, to rank the columns by, so their scores differ from those above."
)


@dataclass(frozen=True, repr=False)
class ColumnSelection(Displayed):
    """The fewest columns that predict about as well as any number does.

    Attributes
    ----------
    columns : list of str
        The columns to keep, the most important first.
    dropped : list of str
        The other columns that the model could have used.
    ignore : list of str
        Those, and the columns that were ignored already: what to pass to `train`.
    metric : str
        The name of the score, as in the `metrics` of `train`.
    score, standard_error : float
        Each fold is scored with columns that were ranked without it, and as many as the other folds favour.
    score_of_all : float
        With every column, in the same folds.
    path : list of dict
        Each `n_columns` that was tried, with its `score` and `standard_error`. These chose the number. Their
        fits left out more rows, to rank the columns by.
    scored_on : str
        Which rows were scored, in words.
    """

    columns: list[str]
    dropped: list[str]
    ignore: list[str]
    metric: str
    score: float
    standard_error: float | None
    score_of_all: float
    path: list[dict[str, Any]]
    scored_on: str

    def to_dict(self) -> dict[str, Any]:
        """The object that the command prints with `--json`."""
        return asdict(self)

    def to_frame(self) -> "pl.DataFrame":
        """The `path`, as a polars table."""
        import polars as pl

        return pl.DataFrame(self.path)

    def plot(self) -> Plot:
        """Draw the `path`. The result has `svg` and `save(path)`, and notebooks display it."""
        names = [counted(step["n_columns"], "column") for step in self.path]
        scores, errors = ([step[key] for step in self.path] for key in ("score", "standard_error"))
        chosen = [step["n_columns"] == len(self.columns) for step in self.path]
        return bar_plot(
            "Fewer columns",
            self._headline(),
            metric_title(self.metric),
            names,
            scores,
            errors,
            marked=chosen,
            reference=scores[0],
        )

    def _headline(self) -> str:
        score = f"{metric_title(self.metric)} {with_error(self.score, self.standard_error)}"
        of_all = with_error(self.score_of_all, self.standard_error).partition(" ")[0]
        total = counted(len(self.columns) + len(self.dropped), "column")
        return f"Keep {len(self.columns):,} of {total}: {score}, against {of_all} with all."

    def _display(self) -> Display:
        rows = [
            (
                f"{step['n_columns']:,}",
                with_error(step["score"], step["standard_error"]),
                "chosen" if step["n_columns"] == len(self.columns) else "",
            )
            for step in self.path
        ]
        parts: list[str | Table] = [
            f"Keep {listed(self.columns, len(self.columns))}.",
            f"Scored on {self.scored_on}; each fold chose its columns without those rows.",
            Table(("Columns", metric_title(self.metric), ""), rows, (0, 1), note=_NOTE_ON_PATH),
        ]
        return Display(self._headline(), parts)
