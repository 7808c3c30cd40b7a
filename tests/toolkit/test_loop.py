"""The loop, driven by a linear regression in this process."""

import itertools
import shutil
import struct
import types

import mindspore as ms
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import regression
from helpers import assert_close_runs, assert_same_run, read_metrics, saved_step, words
from mszoo.common import events
from mszoo.common.callbacks import reports
from mszoo.common.callbacks.console import DataWait
from mszoo.common.errors import Diverged, UserError, ZooError
from mszoo.common.log import console_log
from mszoo.toolkit.data.loader import Batches
from mszoo.toolkit.images import read_rgb
from mszoo.toolkit.training import inspection
from mszoo.toolkit.training.optimizers import SGD
from mszoo.toolkit.training.step_runner import StepRunner
from mszoo.toolkit.training.train_step import TrainStep
from mszoo.toolkit.weights.format import load_checkpoint
from mszoo.toolkit.weights.readers import read_weights
from regression import INTERCEPT, SLOPES, Config, Points


def train(output, **options):
    return regression.train(Config(output=output, **{"num_workers": 0} | options))


def weights(path):
    arrays = load_checkpoint(path).arrays
    return np.append(arrays["0.weight"], arrays["0.bias"])


def test_fits_a_line_and_fills_the_run_folder(tmp_path, messages):
    train(tmp_path, num_steps=250, mode="graph", num_workers=1, keep_checkpoint_max=2, histograms=True, profile="3:5")
    np.testing.assert_allclose(weights(tmp_path / "last.ckpt"), [*SLOPES, INTERCEPT], atol=1e-3)

    assert {path.name for path in tmp_path.iterdir()} - {".lock"} == {
        *("config.yaml", "train.log", "metrics.jsonl", "curves.png", "samples", "tensorboard", "profile"),
        *("last.ckpt", "best.ckpt", "step_00000240.ckpt", "step_00000250.ckpt"),
    }
    lines = read_metrics(tmp_path)
    assert {"step", "loss", "mae", "lr", "step_time", "data_time"} <= lines[0].keys()
    assert [line["step"] for line in lines if "loss" in line] == [*range(4, 250, 4), 250]
    scores = {line["step"]: line["mse"] for line in lines if "mse" in line}
    assert list(scores) == [*range(20, 250, 20), 250]
    assert saved_step(tmp_path / "best.ckpt") == min(scores, key=scores.get)
    assert messages.text.count("compiled, and took the first step, in") >= 1
    assert "MatMul" in next(tmp_path.glob("profile/**/cpu_op_type_info_0.csv")).read_text()

    content, kinds, losses = next((tmp_path / "tensorboard").iterdir()).read_bytes(), {}, []
    while content:  # a TFRecord: length, CRC, data, CRC
        (length,) = struct.unpack_from("<Q", content)
        for value in Event.FromString(content[12 : 12 + length]).summary.value:
            kinds[value.tag] = value.WhichOneof("value")
            if value.tag == "train/loss":
                losses.append(value.simple_value)
        content = content[16 + length :]
    assert (kinds["validation/mse"], kinds["samples/line"], kinds["weights/0.bias"]) == (
        "simple_value",
        "image",
        "histo",
    )
    np.testing.assert_allclose(losses, [line["loss"] for line in lines if "loss" in line], rtol=1e-6)


@pytest.mark.parametrize("validates", [True, False])
def test_a_short_run_plots_its_curves_once_with_every_record(tmp_path, monkeypatch, validates):
    plotted, plot = [], reports.plot_curves
    monkeypatch.setattr(reports, "_REDRAW_SECONDS", float("inf"))
    monkeypatch.setattr(reports, "plot_curves", lambda runs, names: plotted.append([*runs[0]]) or plot(runs, names))
    if not validates:
        monkeypatch.setattr(regression, "Validation", lambda *_, **__: None)
    train(tmp_path, num_steps=6)
    assert plotted == [read_metrics(tmp_path)] and ("mse" in plotted[0][-1]) == validates
    assert read_rgb(tmp_path / "curves.png").std() > 10


def test_clipping_accumulation_and_the_moving_average_against_numpy(tmp_path):
    train(tmp_path / "start", num_steps=0)
    options = {"optimizer": "sgd", "momentum": 0.0, "constant_lr": True, "clip": 5.0, "ema": 0.5, "print_freq": 1}
    options["mode"] = "graph"
    train(tmp_path / "run", num_steps=12, batch_size=4, accumulate=3, init_loss_scale=1024.0, **options)

    w = weights(tmp_path / "start/last.ckpt").astype(float)
    average, clipped, batches = w.copy(), [], Batches(Points(None), seed=1, batch_size=12)
    lines = [line for line in read_metrics(tmp_path / "run") if "loss" in line]
    for step, line in enumerate(lines, 1):
        x, y = batches[step - 1]
        x = np.c_[x, np.ones(len(x))]
        error = x @ w - y[:, 0]
        gradient = 2 * error @ x / len(x)
        norm = np.linalg.norm(gradient)
        assert (line["loss"], line["grad_norm"]) == pytest.approx((np.mean(error**2), norm), rel=1e-4)
        clipped.append(norm > 5)
        w -= 0.1 * gradient * min(1, 5 / norm)
        average += (1 - min(0.5, (1 + step) / (10 + step))) * (w - average)
    assert any(clipped) and not all(clipped)
    np.testing.assert_allclose(weights(tmp_path / "run/last.ckpt"), w, atol=1e-5)

    evaluated = read_weights(tmp_path / "run/last.ckpt").arrays
    np.testing.assert_allclose(np.append(evaluated["0.weight"], evaluated["0.bias"]), average, atol=1e-5)
    x = np.random.default_rng(1).normal(size=(regression.HELD_OUT, 3))
    mse = np.mean((x @ (average[:3] - SLOPES) + average[3] - INTERCEPT) ** 2)
    assert read_metrics(tmp_path / "run")[-1]["mse"] == pytest.approx(mse, rel=1e-3)


def test_pynative_takes_the_steps_of_graph_mode(tmp_path):
    for mode in ("graph", "pynative"):
        train(tmp_path / mode, mode=mode, num_steps=24, accumulate=2, ema=0.9, clip=1.0, optimizer="adamw")
    assert_close_runs(tmp_path / "graph", tmp_path / "pynative", atol=1e-5)


def test_workers_and_validation_change_nothing(tmp_path):
    train(tmp_path / "a", batch_norm=True, ema=0.9, num_workers=0)
    train(tmp_path / "b", batch_norm=True, ema=0.9, num_workers=2)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    train(tmp_path / "c", batch_norm=True, ema=0.9, val_freq=1000)
    a, c = (load_checkpoint(tmp_path / name / "last.ckpt").arrays for name in "ac")
    assert a["1.moving_mean"] != 0 and all(np.array_equal(a[name], c[name]) for name in a)


@pytest.mark.parametrize(
    ("optimizer", "mode"), [("adamw", "graph"), ("adam", "pynative"), ("sgd", "pynative"), ("rmsprop", "pynative")]
)
def test_an_overflow_skips_the_step_and_halves_the_scale(tmp_path, monkeypatch, messages, optimizer, mode):
    monkeypatch.setenv("FAULT_OVERFLOW", "25")  # in the third batch, after four samples for the fingerprint
    options = {"num_steps": 4, "save_freq": 1, "weight_decay": 0.1, "ema": 0.9, "clip": 1.0, "optimizer": optimizer}
    train(tmp_path, amp_level="O2", kernels="stock", init_loss_scale=8.0, mode=mode, **options)
    before, skipped, after = (load_checkpoint(tmp_path / f"step_{step:08d}.ckpt").arrays for step in (2, 3, 4))
    assert [state["loss_scale/value"] for state in (before, skipped, after)] == [8, 4, 4]
    learnt = [name for name in before if not name.startswith("loss_scale")]
    assert [name for name in learnt if np.array_equal(before[name], skipped[name])] == learnt
    assert not [name for name in learnt if np.array_equal(skipped[name], after[name])]
    assert "step 3 overflowed" in messages.text


def test_a_run_with_a_loss_scale_resumes_bit_equal(tmp_path):
    options = {
        "mode": "graph",
        "amp_level": "O2",
        "kernels": "stock",
        "num_steps": 12,
        "save_freq": 2,
        "lr": 0.01,
        "init_loss_scale": 2.0**20,
        "print_freq": 1,
    }
    train(tmp_path / "whole", **options)
    scales = [load_checkpoint(path).arrays["loss_scale/value"] for path in sorted(tmp_path.glob("whole/step_*"))]
    assert scales[0] > scales[-1] > 1, "the scale must still be falling at the step that is resumed"

    (tmp_path / "resumed").mkdir()
    for name in ("config.yaml", "step_00000004.ckpt"):
        shutil.copy(tmp_path / "whole" / name, tmp_path / "resumed")
    train(tmp_path / "resumed", resume=True, **options)
    whole, resumed = (load_checkpoint(tmp_path / name / "last.ckpt").arrays for name in ("whole", "resumed"))
    assert whole["optimizer/count"] > 0
    assert [name for name in whole if not np.array_equal(whole[name], resumed[name])] == []


def test_the_loss_scale_is_a_parameter_of_the_step():
    network = ms.nn.Dense(3, 1)
    step = TrainStep(regression.SquaredError(network), SGD(network.trainable_params()), Config(), num_ranks=1)
    assert {id(step.scaler.scale_value), id(step.scaler.counter)} <= {id(each) for each in step.get_parameters()}


@pytest.mark.parametrize("optimizer", ["adamw", "sgd", "rmsprop"])
def test_a_loss_scale_changes_no_bit_of_a_step_that_does_not_overflow(tmp_path, optimizer):
    for name, loss_scale in (("plain", None), ("scaled", 256.0)):
        options = {"optimizer": optimizer, "weight_decay": 0.1, "ema": 0.9, "lr": 0.01}
        train(tmp_path / name, init_loss_scale=loss_scale, num_steps=5, **options)
    plain, scaled = (load_checkpoint(tmp_path / name / "last.ckpt").arrays for name in ("plain", "scaled"))
    assert {name for name in plain if not np.array_equal(plain[name], scaled[name])} == {
        "loss_scale/value",
        "loss_scale/good_steps",
    }


def test_queued_steps_give_the_same_run(tmp_path, monkeypatch):
    queued, take_steps = [], StepRunner.take_steps
    options = {"ema": 0.9, "batch_norm": True, "num_steps": 25, "print_freq": 7, "accumulate": 2, "mode": "graph"}
    train(tmp_path / "a", **options)
    monkeypatch.setattr(StepRunner, "take_steps", lambda *given: queued.append(len(given[2])) or take_steps(*given))
    train(tmp_path / "b", sync_freq=4, **options)
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert np.cumsum(queued).tolist() == [1, 5, 7, 10, 14, 18, 20, 21, 25]


def test_a_dead_loader_leaves_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT_KILL_LOADER", str(4 + 8 * 14 + 1))
    with pytest.raises(ZooError, match="data loader process has died"):
        train(tmp_path, num_workers=1)
    assert saved_step(tmp_path / "last.ckpt") == 14


def test_a_run_that_waits_for_data_says_so_once(messages):
    for data_time in (0.1, 0.5):
        warn = DataWait(num_workers=3)
        for _ in range(100):
            warn(events.Event(events.Progress(), 100, {"step_time": 1.0, "data_time": data_time}))
    assert len(set(messages.records)) == 1 and "33% of the time. Raise --num_workers from 3" in messages.text


def test_time_data_reports_the_loaders_speed_and_writes_nothing(tmp_path, monkeypatch, capsys):
    clock = itertools.count(step=2.0)  # each reading is two seconds later: four groups of batches in ten seconds
    monkeypatch.setattr(inspection, "time", types.SimpleNamespace(perf_counter=lambda: next(clock)))
    train(tmp_path / "run", time_data=True, num_workers=2)
    assert float(capsys.readouterr().out.split()[0]) == 4 * 2 * 8 / 10 and not (tmp_path / "run").exists()


@pytest.mark.parametrize("sync_freq", [1, 4])
def test_a_non_finite_loss_stops_the_run_and_leaves_the_good_checkpoint(tmp_path, monkeypatch, sync_freq):
    monkeypatch.setenv("FAULT_NAN", str(4 + 8 * 14 + 1))
    with pytest.raises(Diverged, match="loss is nan at step 15"):
        train(tmp_path, sync_freq=sync_freq)
    assert saved_step(tmp_path / "last.ckpt") == 10
    assert np.isfinite(weights(tmp_path / "last.ckpt")).all()


def test_a_workers_error_arrives_whole_and_the_steps_before_it_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT_BAD_FILE", str(4 + 8 * 14 + 1))
    with pytest.raises(UserError, match=r"^points/0017.csv is cut short$"):
        train(tmp_path, num_workers=1)
    assert saved_step(tmp_path / "last.ckpt") == 14


def test_bad_data_is_found_before_compilation_and_does_not_use_up_the_folder(tmp_path, monkeypatch, messages):
    monkeypatch.setenv("FAULT_BAD_FILE", "6")
    with pytest.raises(UserError, match="cut short"):
        train(tmp_path, num_workers=1, mode="graph")
    assert "compiling" not in messages.text
    monkeypatch.delenv("FAULT_BAD_FILE")
    train(tmp_path, num_steps=1)


def test_config_yaml_replays_the_run(tmp_path):
    regression.main(words("--output", tmp_path / "a", "--epochs", 3, "--lr", "5e-2", "--betas", 0.5, 0.9, "--seed", 7))
    regression.main(words("--config", tmp_path / "a/config.yaml", "--output", tmp_path / "b"))
    assert_same_run(tmp_path / "a", tmp_path / "b")
    assert saved_step(tmp_path / "b/last.ckpt") == 19  # 3 epochs of 50 samples, in batches of 8


def test_check_data_refuses_an_empty_training_set(tmp_path, monkeypatch):
    monkeypatch.setattr(regression, "SAMPLES", 0)
    with pytest.raises(UserError, match="the training set is empty"):
        train(tmp_path, check_data=True)


def test_a_shortened_warm_up_is_logged(capsys):
    options = regression.Config(max_warmup_steps=30)
    with console_log():
        assert options.count_warmup_steps(90) == 30 and capsys.readouterr().err == ""
        assert options.count_warmup_steps(6) == 2 and "from 30 steps to 2" in capsys.readouterr().err
