"""The list of commands, and the message and exit status for each kind of failure."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from sapwood import __version__
from sapwood.cli import terminal
from sapwood.cli.compare import WorseChallengerError, compare
from sapwood.cli.compile import compile
from sapwood.cli.convert import convert
from sapwood.cli.drift import DriftFoundError, drift
from sapwood.cli.embed import embed
from sapwood.cli.evaluate import evaluate
from sapwood.cli.explain import explain
from sapwood.cli.export import export
from sapwood.cli.forecast import forecast
from sapwood.cli.info import info
from sapwood.cli.predict import predict
from sapwood.cli.select_columns import select_columns
from sapwood.cli.settings import settings
from sapwood.cli.train import train
from sapwood.runtime.errors import SapwoodError, SapwoodWarning, listed
from sapwood.workflow.frontend import frontend

COMMANDS: tuple[Callable[..., None], ...] = (
    train,
    predict,
    evaluate,
    forecast,
    compare,
    select_columns,
    drift,
    explain,
    export,
    embed,
    convert,
    info,
    settings,
    compile,
)

app = App(
    name="sapwood",
    help="Trees, forests and boosting on tables as they really are.",
    version=__version__,
    # A column may be named "[1]", which is not to be taken for a list.
    default_parameter=Parameter(negative=(), json_list=False, json_dict=False),
)
for position, function in enumerate(COMMANDS):
    app.command(function, sort_key=position)


def run(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. `main` handles interrupts."""
    terminal.tolerate_any_text()
    token = frontend.set(terminal.TerminalFrontend())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SapwoodWarning)
            warnings.showwarning = terminal.warning_printer()
            command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
            command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except (DriftFoundError, WorseChallengerError):
        return 3
    except UnusedCliTokensError as error:
        return _fail(
            f"No flag takes {listed(error.unused_tokens or ())}; put quotes around a name with spaces "
            "or a glob, and commas between several names.",
            2,
        )
    except CycloptsError as error:
        return _fail(" ".join(str(error).split()), 2)
    except SapwoodError as error:
        return _fail(str(error))
    except BrokenPipeError:
        # Python flushes stdout again as it exits, which would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        cause = error.strerror or str(error)
        return _fail(f"{cause}: {error.filename}" if error.filename else f"{cause}.")
    except ImportError as error:  # an extra that is missing or broken, which the message names
        return _fail(str(error))
    except MemoryError:
        return _fail("There is not enough memory for this table.")
    finally:
        frontend.reset(token)
    return 0


def _fail(message: str, status: int = 1) -> int:
    terminal.note(f"Error: {message}")
    return status
