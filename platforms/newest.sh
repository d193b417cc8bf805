#!/usr/bin/env bash
# Run the converters' and exports' tests on a new Python, which gets the newest XGBoost, scikit-learn and NumPy.
# Usage: newest.sh PYTHON FOLDER NEWEST, where PYTHON has uv, and NEWEST is a version or another Python's path.
set -euo pipefail
python=$(realpath -s "$1") venv=$(realpath -m "$2/newest/venv") newest=$3
cd "$(dirname "$0")/.."
unset PYTHONPATH

"$python" -m uv venv --quiet --clear --python "$newest" "$venv"
"$python" -m uv pip install --quiet --python "$venv" --upgrade --only-binary :all: --editable '.[onnx]' \
    catboost lightgbm "xgboost-cpu; sys_platform != 'darwin'" "xgboost; sys_platform == 'darwin'" \
    duckdb hypothesis openpyxl pandas 'psycopg[binary]' pyarrow pytest sqlglot
# Large models, servers and translated dialects are left to `make test`: they take longest, and add no version.
# These versions need kernels of their own, which compile sooner when less optimised.
NUMBA_OPT=1 OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 "$venv/bin/pytest" -q -p no:cacheprovider \
    tests/converters tests/export -k 'not (postgresql or servers or bigquery or snowflake or real_tables or thousands)'
