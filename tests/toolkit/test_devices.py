"""Nodes with devices that cannot be used, containers, other systems, shared file systems, and `mszoo doctor`."""

import errno
import fcntl
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mindspore import nn

import regression
from helpers import ROOT, rank_table, run_script, saved_step, words
from mszoo.common.distributed.ranks import Ranks
from mszoo.common.errors import UserError
from mszoo.common.log import console_log
from mszoo.toolkit import device
from mszoo.toolkit.cli import doctor
from mszoo.toolkit.cli.trial_steps import judge
from mszoo.toolkit.device import hardware
from mszoo.toolkit.export.network import export_network
from mszoo.toolkit.launch.topology import plan_topology
from mszoo.toolkit.options.device import DeviceOptions
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.options.training import TrainOptions
from mszoo.toolkit.training import run as run_module
from mszoo.toolkit.weights.format import save_checkpoint

MSZOO = Path(sys.executable).with_name("mszoo")


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Give this node device files of these names, and no others."""
    monkeypatch.setattr(hardware, "DEVICE_FILES", tmp_path)
    return lambda *names: [(tmp_path / name).touch() for name in names]


def table_of(folder, *numbers):
    (folder / "table.json").write_text(json.dumps(rank_table({"127.0.0.1": numbers})))
    return folder / "table.json"


def test_ascend_devices_without_their_plugin_stop_training_with_mindspores_reason(plug_in, capsys, tmp_path):
    plug_in("davinci0", "davinci1", "davinci_manager")
    with pytest.raises(SystemExit) as stop:
        regression.main(words("--run_distribute", "--device_target", "auto", "--output", tmp_path / "run"))
    (line,) = capsys.readouterr().err.splitlines()
    assert stop.value.code == 2 and not (tmp_path / "run").exists()
    assert "2 Ascend devices" in line and "cannot open shared object file" in line and "set_env.sh" in line


def test_other_work_and_other_devices_fall_to_the_cpu_with_a_warning(plug_in, monkeypatch, messages):
    monkeypatch.setattr(device, "explain_absence", lambda target: f"no {target}")
    assert device.resolve_target("auto", training=True) == "CPU" and not messages.text
    plug_in("nvidia0", "nvidiactl")
    assert device.resolve_target("auto", training=True) == "CPU" and "1 GPU devices, but no GPU" in messages.text
    monkeypatch.setenv("ASCEND_HOME_PATH", "/opt/cann")
    assert device.resolve_target("auto") == "CPU" and "ASCEND_HOME_PATH is set, but no Ascend" in messages.text


def test_a_rank_table_on_the_cpu_is_a_warning_unless_that_was_asked_for(tmp_path, messages):
    plan_topology(TrainOptions(rank_table=table_of(tmp_path, 0, 1), device_target="CPU"), "CPU", None)
    assert not messages.text
    plan_topology(TrainOptions(rank_table=table_of(tmp_path, 0, 1)), "CPU", None)
    assert messages.records[0].levelname == "WARNING" and "run on the CPU" in messages.text


def test_a_container_counts_its_devices_from_0(plug_in, tmp_path):
    plug_in("davinci4", "davinci5", "davinci7", "davinci10")
    topology = plan_topology(TrainOptions(rank_table=table_of(tmp_path, 5, 10)), "Ascend", 4)
    assert topology.environment({})["ASCEND_RT_VISIBLE_DEVICES"] == "1,3"
    with pytest.raises(
        UserError, match=r"names device 0, but this node or container has only the devices \[4, 5, 7, 10\]"
    ):
        plan_topology(TrainOptions(rank_table=table_of(tmp_path, 0, 1)), "Ascend", 4)


@pytest.mark.parametrize(
    ("name", "cores", "ranks", "workers"),
    [("CPU", 64, 1, 1), ("Ascend", 192, 8, 16), ("Ascend", 96, 16, 10), ("Ascend", 8, 8, 1), ("Ascend", 8, 1, 6)],
)
def test_loaders_go_by_the_cores_of_a_rank(monkeypatch, name, cores, ranks, workers):
    monkeypatch.setattr(run_module, "count_host_cores", lambda: cores)
    monkeypatch.setattr(run_module, "count_devices", lambda target: None if target == "CPU" else 8)
    run = run_module.Run(TrainOptions(), "model", name, Ranks(0, ranks), 1, 0.0, None, None, None, False, False)
    assert run.num_workers == workers


@pytest.mark.parametrize("mask", [0o077, 0o002])
def test_checkpoints_and_exports_obey_the_umask(tmp_path, mask):
    before = os.umask(mask)
    try:
        save_checkpoint(tmp_path / "a.ckpt", {"w": np.zeros(1, np.float32)}, {})
        export_network(nn.Dense(2, 2), {"x": np.ones((1, 2), np.float32)}, ExportOptions(file_name=tmp_path / "a"))
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o666 & ~mask] * 2


def test_a_file_system_without_locks_gets_a_warning_and_no_lock_to_outlive_the_run(tmp_path, monkeypatch, messages):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    for _ in range(2):
        regression.main(words("--num_steps", 2, "--mode", "pynative", "--output", tmp_path, "--resume"))
    assert "does not support locks" in messages.text and saved_step(tmp_path / "last.ckpt") == 2


@pytest.mark.parametrize(("system", "message"), [("win32", "WSL"), ("darwin", "needs Linux, as")])
def test_other_systems_get_one_line(monkeypatch, capsys, system, message):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(SystemExit):
        regression.main(["--run_distribute"])
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.slow
def test_the_launcher_passes_over_a_python_that_cannot_run_the_zoo(tmp_path):
    """This python3 has MindSpore and nothing else, as a vendor's image does."""
    shutil.copytree(ROOT / "wdsr", tmp_path / "wdsr")
    for name in ("bin", "only", ".venv/bin"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "only/mindspore.py").touch()
    for name in ("python3", "python"):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nPYTHONPATH={tmp_path}/only exec {sys.executable} -S "$@"')
        (tmp_path / "bin" / name).chmod(0o755)
    environ = {name: value for name, value in os.environ.items() if name != "PYTHON"}
    environ["PATH"] = f"{tmp_path}/bin:{environ['PATH']}"
    command = ["bash", tmp_path / "wdsr/scripts/run_distribute_train.sh", "--help"]
    refused = subprocess.run(command, env=environ, capture_output=True, text=True)
    assert refused.returncode == 2 and "make install" in refused.stderr and refused.stderr.count("\n") == 1

    (tmp_path / ".venv/bin/python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"')
    (tmp_path / ".venv/bin/python").chmod(0o755)
    assert "Train WDSR" in subprocess.check_output(command, env=environ, text=True)


def test_make_install_takes_the_ascend_extra_on_such_a_node():
    environ = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "ASCEND"))}
    plans = [
        subprocess.check_output(["make", "-nB", "install"], cwd=ROOT, env=environ | more, text=True)
        for more in ({}, {"ASCEND_HOME_PATH": "/opt/cann"})
    ]
    assert "'.[dev,ascend]'" in plans[1] and ("ascend" in plans[0]) == bool(hardware.mounted_devices("Ascend"))


def test_the_doctor_names_each_fault(plug_in, monkeypatch, tmp_path, capsys):
    doctor.main([])
    assert "FAULT" not in (report := capsys.readouterr().out) and "mindspore 2." in report
    plug_in("davinci0")
    monkeypatch.setattr(doctor, "explain_absence", lambda target: "its plugin does not load")
    with pytest.raises(SystemExit) as stop:
        doctor.main(words("--rank_table", tmp_path / "absent.json"))
    faults = [line for line in capsys.readouterr().out.splitlines() if line.startswith("FAULT")]
    assert stop.value.code == 1 and len(faults) == 2 and "1 Ascend devices, but its plugin" in faults[0]


@pytest.mark.parametrize(
    ("numbers", "change", "agrees"),
    [("float32", {"loss": 2.01}, False), ("float16", {"loss": 2.01}, True), ("float16", {"grad_norm": 0.0}, False)],
)
def test_the_doctors_tolerance_fits_the_number_format(numbers, change, agrees):
    step = {"loss": 2.0, "grad_norm": 3.0}
    assert (
        judge({"device": "a", "numbers": numbers, "steps": [step, step | change]}, {"steps": [step, step]})[0] == agrees
    )


@pytest.mark.slow
def test_the_doctor_trains_on_the_cpu():
    environ = {name: value for name, value in os.environ.items() if not name.startswith("HCCL_")} | {"HCCL_MINE": "1"}
    report = run_script(MSZOO, "doctor", "--train", "--models", "wdsr", "--device_target", "CPU", env=environ).stdout
    assert "HCCL_MINE=1" in report and "HCCL_CONNECT_TIMEOUT" not in report  # which importing MindSpore sets
    assert report.splitlines()[-1].startswith("ok    wdsr         CPU in float32 differs")


def test_a_script_with_two_models_names_its_device_once(capsys):
    for _ in range(2):  # the next script names it again
        with console_log():
            device.use_device(DeviceOptions(device_target="CPU"))
            device.use_device(DeviceOptions(device_target="CPU"))
        assert capsys.readouterr().err.count("computing on the CPU") == 1


def test_the_doctor_says_that_a_table_is_valid_on_a_node_without_npus(tmp_path, capsys):
    options = words("--rank_table", table_of(tmp_path, 0, 1))
    with pytest.raises(SystemExit, match="1"):
        doctor.main([*options, "--device_target", "auto"])
    report = capsys.readouterr().out
    assert "ok    rank table   the table is valid" in report and "FAULT NPUs         this node has no NPU" in report
    doctor.main([*options, "--device_target", "CPU"])
    assert "the table is valid, and gives this node 2 ranks" in capsys.readouterr().out
