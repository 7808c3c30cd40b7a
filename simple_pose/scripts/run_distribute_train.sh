#!/usr/bin/env bash
# Usage: bash run_distribute_train.sh [DEVICE_NUM [RANK_TABLE]] [train.py options]
#    or: bash run_distribute_train.sh RANK_TABLE OUTPUT DEVICE_NUM [train.py options], as in the MindSpore model zoo
set -euo pipefail
model=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# $PYTHON, else the Python on the PATH if it has MindSpore, else the one that `make install` made.
python=python3
has_mindspore='import importlib.util as u; raise SystemExit(not u.find_spec("mindspore"))'
if [[ -x $model/../.venv/bin/python ]] && ! python3 -c "$has_mindspore"; then python=$model/../.venv/bin/python; fi

options=(--run_distribute)
if [[ -f ${1:-} && ${2:--} != -* && ${3:-} =~ ^[0-9]+$ ]]; then set -- "$3" "$1" "--output=$2" "${@:4}"; fi
if [[ ${1:-} =~ ^[0-9]+$ ]]; then options+=("--device_num=$1"); shift; fi
if [[ $# -gt 0 && $1 != -* ]]; then options+=("--rank_table=$1"); shift; fi
exec "${PYTHON:-$python}" "$model/train.py" "${options[@]}" "$@"
