"""What differs between a call from Python and a command: progress, and how messages spell an option."""

from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar


class Frontend:
    """Python's front end, which prints nothing. The commands install a subclass."""

    def step(self, title: str, *, in_logs: bool = True) -> AbstractContextManager[None]:
        """A block of work that may take a while. Unless `in_logs`, only a terminal shows it."""
        return nullcontext()

    def note(self, message: str) -> None:
        """A remark on the work that is neither a warning nor a result."""

    def option(self, name: str, value: object = None) -> str:
        """An option as the user would type it."""
        return f"{name}=" if value is None else f"{name}={value!r}"


frontend = ContextVar("frontend", default=Frontend())  # noqa: B039 (it has no state)


def option(name: str, value: object = None) -> str:
    """Text such as "task='regression'" in Python, or "--task regression" in a command."""
    return frontend.get().option(name, value)
