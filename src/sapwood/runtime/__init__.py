"""What every other layer stands on: compiling, threads, seeds, progress and errors."""
