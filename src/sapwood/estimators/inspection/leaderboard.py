"""Auto's `leaderboard_`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

from sapwood.learn.auto.weights import LeaderboardEntry
from sapwood.plots.bars import bar_plot
from sapwood.plots.document import Plot
from sapwood.runtime.display import Display, Displayed, Table, figure
from sapwood.runtime.errors import counted

if TYPE_CHECKING:
    import polars as pl

_OPTIMISTIC = "The losses are optimistic, since the same rows chose the rounds and the weights."


class Leaderboard(Displayed, list[LeaderboardEntry]):
    """A list of the candidates, best first, that a notebook shows as a table."""

    def to_frame(self) -> "pl.DataFrame":
        """A polars table with each candidate's `name`, `loss`, `weight`, `seconds` and any `score`."""
        import polars as pl

        frame = pl.DataFrame(list(map(asdict, self))).drop("metric", strict=False)
        return frame if self._has_scores else frame.drop("score", strict=False)

    @property
    def _has_scores(self) -> bool:
        return any(entry.score is not None for entry in self)

    def plot(self) -> Plot:
        """Draw each candidate's loss. The result has `svg` and `save(path)`, and notebooks display it."""
        losses = [entry.loss for entry in self]
        return bar_plot("Leaderboard", "Lower is better.", "Out-of-fold loss", self._names(), losses)

    def _names(self) -> list[str]:
        # Programs look the entry up by its released name.
        return ["Baseline" if entry.name == "No skill" else entry.name for entry in self]

    def _display(self) -> Display:
        titles = ("Loss", self[0].metric or "Score") if self._has_scores else ("Loss",)
        rows = [
            (
                name,
                *(figure(own) for own in (entry.loss, entry.score) if own is not None),
                f"{entry.weight:.0%}",
                f"{entry.seconds:.1f}",
            )
            for name, entry in zip(self._names(), self, strict=True)
        ]
        best = f"; the best is {rows[0][0]}, with a loss of {rows[0][1]}" if rows else ""
        table = Table(
            ("Candidate", *titles, "Weight", "Seconds"),
            rows,
            tuple(range(1, len(titles) + 3)),
            note=_OPTIMISTIC,
        )
        return Display(f"{counted(len(self), 'candidate')}{best}.", [table])
