import importlib
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import tyro
import yaml
from hypothesis import given
from hypothesis import strategies as st

from helpers import ROOT, words
from mszoo.common.errors import UserError
from mszoo.toolkit.options.command_line import parse
from mszoo.toolkit.options.training import TrainOptions
from mszoo.toolkit.training.configure import parse_training
from mszoo.toolkit.upgrade import upgrade

PRESETS = {"demo": {"lr": 0.5, "num_steps": 3}, "long": {"lr": 0.25, "seed": 5, "clip": 2.0, "num_steps": 1000}}


def options(*argv):
    return parse_training(TrainOptions, PRESETS, words(*argv))


def from_yaml(tmp_path, content, *argv):
    (tmp_path / "a.yaml").write_bytes(content)
    return options("--config", tmp_path / "a.yaml", *argv)


def test_later_layers_win(tmp_path):
    got = from_yaml(tmp_path, b"preset: long\nseed: 6\nclip: 3", "--clip", 4)
    assert (got.momentum, got.lr, got.seed, got.clip) == (0.9, 0.25, 6, 4)


def test_the_demo_preset_is_taken_only_without_data():
    assert (options().lr, options("--data_dir", "x").lr, options("--preset", "long").lr) == (0.5, 1e-3, 0.25)


def test_epochs_replace_a_presets_steps():
    got = options("--preset", "long", "--epochs", 2)
    assert (got.epochs, got.num_steps) == (2, None)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--run_distribute", True),
        ("--run-distribute 1", True),
        ("--run_distribute=True", True),
        ("--run_distribute 0", False),
        ("--run-distribute=false", False),
    ],
)
def test_a_switch_takes_a_value_or_none(line, expected):
    assert options(*line.split(), "--seed", 3).run_distribute is expected


def test_values_as_people_type_them():
    got = options("--device-target", "cpu", "--betas", "(0.5,0.75)", "--amp_level=o2", "--output=-a b=中.d")
    assert (got.device_target, got.betas, got.amp_level, got.output) == ("CPU", (0.5, 0.75), "O2", Path("-a b=中.d"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--batchsize 3", "did you mean --batch_size"),
        ("--num_step 3", "did you mean --num_steps"),
        ("--preset short", "choose from demo, long"),
        ("--epochs 1 --num_steps 2", "not both"),
        ("--resume", "needs --output"),
        ("--resume maybe", "is a switch"),
        ("--batch_size 0", "--batch_size is 0"),
        ("--lr nan", "--lr is nan"),
        ("--ema 1", "--ema is 1"),
        ("--profile 5", "START:STOP"),
        ("--momentum 0.5", "no effect with --optimizer adam"),
        ("--data_dir=", "is empty"),
        ("stray", "follows no option"),
        ("--lr 1 2", "--lr is '1 2'; it takes FLOAT"),
        ("--lr", "--lr is empty"),
        ("--betas 0.5", "it takes FLOAT FLOAT"),
        ("--optimizer lion", "it takes {adam,adamw,sgd,rmsprop}"),
        ("--val_at_start", "is not a flag"),
    ],
)
def test_mistakes_are_named(line, message):
    with pytest.raises(UserError, match=message):
        options(*line.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_save_it(tmp_path, encoding):
    text = "# mine\r\n\r\nlr: 1e-4\r\nprofile: 10:15\r\nhistograms: Yes\r\ndata-dir: 数据 007\r\nbetas: [0.1, 0.2]\r\n"
    got = from_yaml(tmp_path, text.encode(encoding))
    assert (got.lr, got.profile, got.histograms) == (1e-4, "10:15", True)
    assert (got.data_dir, got.betas) == (Path("数据 007"), (0.1, 0.2))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"lr: 1\nlr: 2", "line 2: lr is set a second time"),
        (b"lr: 1\nsed: 2", "a.yaml: unknown option --sed; did you mean --seed"),
        (b"lr: [1\n", "not valid YAML"),
        (b"lr:\n  peak: 1", "no nesting"),
        (b"lr: " + b"[" * 5000, "over 200 opening brackets"),
        (b"- lr", "option: value"),
        (b"#" * 10**5, "over 64 KB"),
    ],
    ids=range(7),
)
def test_bad_yaml_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        from_yaml(tmp_path, content)


def test_yaml_runs_no_code(tmp_path):
    with pytest.raises(UserError, match=r"a\.yaml: --lr is .* it takes FLOAT"):
        from_yaml(tmp_path, f"lr: !!python/object/apply:os.mkdir ['{tmp_path}/ran']".encode())
    assert not (tmp_path / "ran").exists()


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1), st.floats(0, 10), st.booleans())
def test_any_options_survive_a_config_file(tmp_path_factory, name, lr, switch):
    original = TrainOptions(data_dir=Path("/data", name), lr=lr, histograms=switch, epochs=2)
    content = yaml.safe_dump(original.as_dict(), allow_unicode=True).encode()
    assert from_yaml(tmp_path_factory.mktemp("yaml"), content).as_dict() | {"config": None} == original.as_dict()


@dataclass(frozen=True)
class Predict:
    inputs: tyro.conf.Positional[tuple[Path, ...]]
    size: tuple[int, int] | None = None
    name: str = ""
    fast: bool = False


def test_input_files_may_stand_anywhere():
    got = parse(Predict, ["a", "--name", "n", "b", "--fast", "c", "--size", "1", "2", "d", "--", "--e"])
    assert got == Predict(tuple(map(Path, ["a", "b", "c", "d", "--e"])), (1, 2), "n", True)


def test_keywords_and_presets_take_the_declared_types():
    presets = {"demo": {"betas": [0.5, 0.25], "lr": 1, "profile": "1:2", "data_dir": "None of these"}}
    got = parse_training(TrainOptions, presets, ["--seed", "3"], keywords={"output": "--a b", "epochs": np.int64(2)})
    assert (got.betas, repr(got.lr), got.data_dir) == ((0.5, 0.25), "1.0", Path("None of these"))
    assert (got.seed, got.output, repr(got.epochs)) == (3, Path("--a b"), "2")
    with pytest.raises(UserError, match=r"--seed is '1\.5'; it takes INT"):
        parse_training(TrainOptions, presets, [], keywords={"seed": 1.5})


def test_a_presets_value_that_a_copy_no_longer_allows_can_be_overruled():
    presets = {"demo": {"optimizer": "lion"}}
    assert parse_training(TrainOptions, presets, ["--optimizer", "sgd"]).optimizer == "sgd"
    with pytest.raises(UserError, match="--optimizer is 'lion'"):
        parse_training(TrainOptions, presets, [])


def test_a_key_of_a_config_file_that_nothing_reads_is_named(tmp_path, messages):
    from_yaml(tmp_path, b"momentum: 0.5")
    assert "sets momentum, which has no effect with --optimizer adam" in messages.text


@pytest.mark.parametrize(("line", "value"), [("", True), ("false", False), ("1", True), ("None", None)])
def test_a_switch_that_may_be_unset_works_with_and_without_a_value(line, value):
    options = importlib.import_module("mszoo.raft_gma.src.config").PredictConfig
    config = parse(options, f"--coarse_to_fine {line} a.png b.png".split())
    assert (config.coarse_to_fine, len(config.inputs)) == (value, 2)


def test_help_hides_rare_options_and_help_all_shows_them(capsys):
    shown = {}
    for flag in ("--help", "--help_all"):
        with pytest.raises(SystemExit, match="0"):
            options(flag)
        shown[flag] = capsys.readouterr().out
    assert "--data_dir" in shown["--help"] and "--master_port" not in shown["--help"]
    assert "--master_port" in shown["--help_all"] and "--split_version" not in shown["--help_all"]


@pytest.mark.parametrize("preset", [["--preset", "people_large"], ["--preset=people_large"]])
def test_help_shows_the_values_of_the_given_preset(preset, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse(importlib.import_module("mszoo.crowd_det.src.config").Config, [*preset, "--help"])
    shown = " ".join(capsys.readouterr().out.replace("│", " ").split())
    assert "(in this preset: 320 320)" in shown and "(in this preset: 0.0006)" in shown
    assert "(default: 0.0025)" not in shown and "instead of --num_steps. (not set in this preset)" in shown


def test_a_missing_option_is_explained_by_its_help():
    with pytest.raises(UserError, match=r"^--ckpt_path is required\. This model has no shipped weights\. Give a"):
        parse(importlib.import_module("mszoo.resnet.src.config").PredictConfig, ["photo.jpg"])


@pytest.mark.parametrize(("command", "groups"), [("doctor", ["training", "device"]), ("compare", []), ("shrink", [])])
def test_the_help_of_a_command_without_a_model_has_no_model_options(command, groups, capsys):
    with pytest.raises(SystemExit, match="0"):
        importlib.import_module(f"mszoo.toolkit.cli.{command}").main(["--help_all"])
    assert re.findall(r"^\W*(\w+) options\W*$", capsys.readouterr().out, re.M) == groups


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_help_into_a_closed_pipe_prints_no_error(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, ROOT / "wdsr/train.py", "--help"]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


@dataclass(frozen=True, kw_only=True)
class Renamed(TrainOptions):
    ALIASES: ClassVar = {"gamma": "lr_factor"}
    SPELLINGS: ClassVar = {"mode": {"eager": "pynative"}}

    lr_factor: float = 0.5
    reduced_decoding: bool = True


def test_only_a_stored_run_gets_the_values_from_before_an_option_existed():
    written = {"gamma": 0.25, "mode": "eager"}
    assert upgrade(written, Renamed) == {"lr_factor": 0.25, "mode": "pynative"}
    stored = upgrade(written | {"epsilon": 1e-8, "histograms": False, "keep_checkpoint_max": 5}, Renamed)
    assert (stored["reduced_decoding"], stored["split_version"], "tune" in stored) == (False, 1, False)


def test_an_earlier_runs_split_does_not_carry_over_to_other_data(tmp_path):
    stored = TrainOptions(data_dir=tmp_path, val_fraction=0.1).replayable()
    del stored["split_version"]
    content = yaml.safe_dump(stored).encode()
    assert from_yaml(tmp_path, content, "--data_dir", tmp_path).split_version == 1
    assert from_yaml(tmp_path, content, "--data_dir", "other").split_version == 3
    assert from_yaml(tmp_path, content, "--eval_data_dir", "other").val_fraction is None


def test_an_option_and_its_alias_are_one_option(tmp_path):
    (tmp_path / "a.yaml").write_text("gamma: 0.25")
    assert parse_training(Renamed, PRESETS, words("--config", tmp_path / "a.yaml", "--lr_factor", 2)).lr_factor == 2
    assert parse_training(Renamed, PRESETS, [], {"gamma": 3}).lr_factor == 3
    with pytest.raises(UserError, match="are the same option"):
        parse_training(Renamed, PRESETS, words("--gamma", 1, "--lr_factor", 2))
