#!/usr/bin/env bash
# Usage: bash run_distribute_train.sh [DEVICE_NUM [RANK_TABLE]] [train.py options]
# As in the MindSpore model zoo, the task type, weights and a config file may follow the table without flags.
set -euo pipefail
model=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# $PYTHON, else the Python on the PATH if it has MindSpore, else the one that `make install` made.
python=python3
has_mindspore='import importlib.util as u; raise SystemExit(not u.find_spec("mindspore"))'
if [[ -x $model/../.venv/bin/python ]] && ! python3 -c "$has_mindspore"; then python=$model/../.venv/bin/python; fi

options=(--run_distribute)
if [[ ${1:-} =~ ^[0-9]+$ ]]; then options+=("--device_num=$1"); shift; fi
while [[ $# -gt 0 && $1 != -* ]]; do
    case $1 in
        "") ;;
        Pretraining | Finetune) options+=("--task_type=$1") ;;
        *.ckpt | *.pth | *.safetensors) options+=("--pre_trained=$1") ;;
        *.yaml) options+=("--config=$1") ;;
        *) if [[ -d $1 ]]; then options+=("--data_dir=$1"); else options+=("--rank_table=$1"); fi ;;
    esac
    shift
done
exec "${PYTHON:-$python}" "$model/train.py" "${options[@]}" "$@"
