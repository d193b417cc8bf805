"""The `sapwood` command.

Modules that `app` imports load polars, numba and scikit-learn only inside a command, so that help is quick.
"""

import atexit
import gc
import sys

__all__ = ["main"]


def main(arguments: list[str] | tuple[str, ...] | None = None) -> int:
    """Run one command and return its exit status."""
    if arguments is None:  # the process is this command's own
        _collect_garbage_less()
    received: list[int] = []
    try:
        # The imports are here so that Ctrl-C during them is handled too.
        from sapwood.cli.signals import stop_signals

        with stop_signals(received):
            from sapwood.cli.app import run

            return run(arguments)
    except BaseException as error:
        # An extension module that is interrupted while it loads raises some other error.
        if not (received or isinstance(error, KeyboardInterrupt)):
            raise
        print("Interrupted.", file=sys.stderr, flush=True)
        return 128 + received[0] if received else 130


def _collect_garbage_less() -> None:
    """Full collections, during imports and at exit, find little and take about a fifth of a short command."""
    gc.set_threshold(*gc.get_threshold()[:2], 200)
    atexit.register(gc.freeze)
