"""The README's first command, with an empty kernel cache and then a full one.

`python -m benchmarks.first_run [cold] [warm]`
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import THREADS, race, real_table, run_chosen, show

FOLDER = Path("build", "first-run").resolve()
COMMAND = ("-m", "sapwood", "train", "penguins.csv", "--target", "species", "--report", "r.html")


def time_command(title: str, repeats: int) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    X, y = real_table("penguins", "species")
    X.assign(species=y).to_csv(FOLDER / "penguins.csv", index=False)
    settings = {"NUMBA_CACHE_DIR": str(FOLDER / "kernels"), "NUMBA_NUM_THREADS": str(THREADS)}

    def train() -> None:
        command = [sys.executable, *COMMAND]
        subprocess.run(command, cwd=FOLDER, env=os.environ | settings, check=True, capture_output=True)

    seconds, _ = race({"Sapwood": train}, repeats)["Sapwood"]
    show(title, {"Sapwood": seconds})


def cold() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    time_command("The first command, with an empty cache", 1)


def warm() -> None:
    time_command("The first command, warm", 2)


if __name__ == "__main__":
    run_chosen([cold, warm])
