"""The `sapwood` command.

Modules that `app` imports load polars, numba and scikit-learn only inside a command, so that help is quick.
"""

from sapwood.cli.app import main

__all__ = ["main"]
