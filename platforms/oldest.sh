#!/usr/bin/env bash
# Run the main jobs of extras.py on the oldest release that pyproject.toml allows of each dependency.
# Dask is left out, since it compiles further kernels, and an older torch would bring gigabytes of CUDA libraries.
# Usage: oldest.sh PYTHON FOLDER, where PYTHON has uv.
set -euo pipefail
python=$(realpath -s "$1") folder=$(realpath -m "$2/oldest")
root=$(realpath "$(dirname "$0")/..")
unset PYTHONPATH

"$python" -m uv venv --quiet --clear --python "$python" "$folder/venv"
cd "$folder"
"$python" -m uv pip install --quiet --python venv --resolution lowest-direct --only-binary :all: \
    --editable "$root[onnx]"
rm -f ./*.sapwood
# These versions need kernels of their own, which compile sooner when less optimised.
NUMBA_OPT=1 venv/bin/python "$root/platforms/extras.py" core onnx
echo "oldest: passed after $SECONDS s"
