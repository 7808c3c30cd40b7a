#!/usr/bin/env bash
# Usage: bash run_distribute_train.sh [DEVICE_NUM] [RANK_TABLE] [WEIGHTS] [DATA_DIR] [CONFIG.yaml] [train.py options]
# It runs $PYTHON, or else the first Python that can import this model.
[[ $1 == -h || $1 == --help ]] && sed -n 's/^# Usage/usage/p' "$0"
model=$(cd "$(dirname "$0")/.." && pwd)
probe='import numpy, train; assert numpy.__version__ < "2"'
for python in python3 python "$model/../.venv/bin/python"; do
    if [[ -z $PYTHON ]] && (cd "$model" && "$python" -c "$probe") 2>/dev/null; then PYTHON=$python; fi
done
[[ -n $PYTHON ]] && exec "$PYTHON" "$model/train.py" "$@" --run_distribute
echo "error: no Python here can import this model; run its train.py to see why." \
    "If packages are missing, run \`make install\`, or set PYTHON" >&2
exit 2
