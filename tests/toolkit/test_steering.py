"""Ending a run early, and taking one further."""

import itertools
import json
import shutil
import types

import numpy as np
import pytest

import regression
from helpers import REGRESSION, assert_resumes_exactly, read_metrics, run_script, saved_step, words
from mszoo.common.callbacks import time_limit
from mszoo.common.errors import UserError
from mszoo.toolkit.cli import compare, shrink
from mszoo.toolkit.images import read_rgb
from mszoo.toolkit.options.training import TrainOptions
from mszoo.toolkit.training import run as run_module
from mszoo.toolkit.training.validation import Validation
from mszoo.toolkit.weights.format import load_checkpoint, save_checkpoint

# A learning rate that is far too high from the start, so that the error soon stops falling.
RESTLESS = ("--constant_lr", "--lr", 0.5, "--num_steps", 400, "--val_freq", 10, "--keep_checkpoint_max", 50)


def train(output, *options):
    regression.main(words("--output", output, *options))
    return output


def refusal(capsys, output, *options, status=2):
    with pytest.raises(SystemExit) as stop:
        train(output, *options)
    assert stop.value.code == status
    return capsys.readouterr().err


def errors(folder):
    return {line["step"]: line["mse"] for line in read_metrics(folder) if "mse" in line}


def assert_ended_by_patience(folder, patience):
    scores = np.array(list(errors(folder).values()))
    since_best = [count - 1 - scores[:count].argmin() for count in range(1, len(scores) + 1)]
    assert since_best[-1] == patience > max(since_best[:-1])
    assert saved_step(folder / "last.ckpt") == max(errors(folder)) < 400
    assert saved_step(folder / "best.ckpt") == max(errors(folder)) - 10 * patience


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train(tmp_path_factory.mktemp("runs") / "first", "--num_steps", 20, "--ema", 0.9, "--constant_lr")


def test_patience_ends_a_run_at_the_same_step_after_a_resume(tmp_path, capsys):
    run = train(tmp_path / "run", *RESTLESS, "--patience", 3)
    assert_ended_by_patience(run, 3)
    assert "--patience ends the run: the score did not improve in 3 validations" in capsys.readouterr().err
    assert read_rgb(run / "curves.png").std() > 10
    end = saved_step(run / "last.ckpt")
    assert_resumes_exactly(regression.main, run, end - 10, tmp_path / "resumed")
    assert saved_step(train(run, "--resume") / "last.ckpt") == end
    assert saved_step(train(run, "--resume", "--patience", 4) / "last.ckpt") > end


@pytest.mark.parametrize(("scores", "best"), [((0.2, 1, 1, 0.9), 2), ((1, 1, 0.9, 1), 0), ((0, 0.5, 0.5, 0), 1)])
def test_of_perfect_scores_the_latest_is_best_unless_the_start_had_one(tmp_path, monkeypatch, capsys, scores, best):
    given = iter(scores)
    monkeypatch.setattr(
        regression,
        "Validation",
        lambda data, *_, **__: Validation(data, "ap", lambda: {"ap": next(given)}, higher_is_better=True),
    )
    regression.train(regression.Config(output=tmp_path, num_steps=3, val_freq=1, val_at_start=True))
    assert saved_step(tmp_path / "best.ckpt") == best
    assert ("already perfect" in capsys.readouterr().err) == (scores[0] == 1)


@pytest.mark.slow
def test_all_ranks_continue_from_a_checkpoint_and_lose_patience_together(tmp_path, finished):
    options = "--continue_from", finished / "last.ckpt", "--patience", 2, "--max_time", "1h", *RESTLESS
    result = run_script(REGRESSION, "--run_distribute", "--output", tmp_path / "run", *options)
    assert "same weights at the end" in result.stderr and min(errors(tmp_path / "run")) == 20
    assert_ended_by_patience(tmp_path / "run", 2)


def test_a_run_saves_before_its_time_is_over(tmp_path, capsys, monkeypatch):
    clock = itertools.count()  # a second passes at each reading, which is once for each step
    for module in (time_limit, run_module):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: next(clock)))
    message = refusal(capsys, tmp_path, "--max_time", "15s", "--save_freq", 100, status=143)
    assert next(clock) <= 15 and "the --max_time limit is near" in message
    assert 0 < saved_step(tmp_path / "last.ckpt") < 15
    assert saved_step(train(tmp_path, "--resume") / "last.ckpt") == 60


@pytest.mark.parametrize(
    ("text", "seconds"), [("3:50:00", 13_800), ("1-00:00:05", 86_405), ("90m", 5400), ("1.5h", 5400)]
)
def test_times_as_schedulers_write_them(text, seconds):
    assert TrainOptions(max_time=text).seconds_allowed() == seconds


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"max_time": text}, "HOURS:MINUTES:SECONDS") for text in ("90", "3:50", "1:60:00", "-1h")),
        ({"patience": 0}, "1 or more"),
        ({"freeze": True}, "random weights"),
        ({"freeze": True, "pre_trained": "a.ckpt", "backbone_lr": 1e-4}, "not both"),
        ({"backbone_lr": 0.0}, "give --freeze"),
    ],
)
def test_mistaken_options_are_refused(options, cause):
    with pytest.raises(UserError, match=cause):
        TrainOptions(**options)


def test_continuing_at_the_same_lr_equals_one_longer_run(tmp_path, finished):
    further = train(tmp_path / "further", "--continue_from", finished / "step_00000010.ckpt", "--num_steps", 30)
    whole = train(tmp_path / "whole", "--num_steps", 30, "--ema", 0.9, "--constant_lr")
    ours, theirs = (load_checkpoint(folder / "last.ckpt").arrays for folder in (further, whole))
    assert ours.keys() == theirs.keys() and all(np.array_equal(ours[name], theirs[name]) for name in ours)
    assert list(errors(further)) == [10, 20, 30] and saved_step(finished / "last.ckpt") == 20


def test_a_continued_run_takes_its_new_lr_says_its_gain_and_resumes(tmp_path, finished, capsys):
    options = "--continue_from", finished / "best.ckpt", "--num_steps", 40, "--lr", 0.02, "--constant_lr", "false"
    run = train(tmp_path / "run", *options)
    assert read_metrics(run)[1]["lr"] == pytest.approx(0.01 * (1 + np.cos(np.pi * 23 / 40)))
    scores = errors(run)
    assert scores[20] == errors(finished)[20]
    assert f"mse was {scores[20]:.4f} at the start and {scores[40]:.4f} at the end" in capsys.readouterr().err
    assert_resumes_exactly(regression.main, run, 30, tmp_path / "resumed")


def test_best_is_the_start_if_training_only_harms(tmp_path, finished, capsys):
    run = train(tmp_path / "run", "--continue_from", finished / "last.ckpt", "--num_steps", 22, "--lr", 50)
    advice = "keeps the weights of step 20, because no later step scored better; try more steps, or a lower --lr"
    assert advice in capsys.readouterr().err
    best, start = (load_checkpoint(path).arrays for path in (run / "best.ckpt", finished / "last.ckpt"))
    assert all(np.array_equal(best[name], start[name]) for name in start)


def test_a_changed_resume_points_to_continue_from(tmp_path, finished, capsys):
    run = shutil.copytree(finished, tmp_path / "my run")
    assert f"--continue_from '{run}/last.ckpt'" in refusal(capsys, run, "--resume", "--lr", 0.3)
    assert (run / "last.ckpt").read_bytes() == (finished / "last.ckpt").read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "has already been trained for 20 steps"),
        (("--num_steps", 30, "--optimizer", "sgd"), "another --optimizer"),
        (("--num_steps", 30, "--batch_norm"), "does not fit"),
        (("--num_steps", 30, "--pre_trained", "other.ckpt"), "not both"),
        (("--num_steps", 30, "--freeze"), "need a backbone"),
    ],
)
def test_a_refused_run_leaves_no_folder(tmp_path, finished, capsys, options, cause):
    assert cause in refusal(capsys, tmp_path / "new/run", "--continue_from", finished / "last.ckpt", *options)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_was_there_before_stays(tmp_path, tmp_path_factory, capsys):
    assert "shift" in refusal(capsys, tmp_path, "--data_dir", tmp_path_factory.mktemp("empty"))
    assert tmp_path.is_dir()


@pytest.mark.slow
def test_ranks_that_refuse_leave_no_folder(tmp_path):
    (tmp_path / "empty").mkdir()  # so that the error comes after the run folder is made
    result = run_script(REGRESSION, "--run_distribute", "--data_dir", "empty", cwd=tmp_path, status=2)
    assert "empty/shift" in result.stderr and not (tmp_path / "runs").exists()


def test_a_shrunk_file_is_no_run_to_continue(tmp_path, finished, capsys):
    shrink.main(words("--ckpt_path", finished / "last.ckpt", "--output", tmp_path / "small.ckpt"))
    assert "--pre_trained" in refusal(capsys, tmp_path / "run", "--continue_from", tmp_path / "small.ckpt")


def test_compare_gives_each_runs_figures_and_the_options_that_differ(tmp_path, finished, capsys):
    other = train(tmp_path / "_$a^$", "--num_steps", 60, "--ema", 0.9, "--constant_lr", "--lr", 0.5, "--val_freq", 10)
    capsys.readouterr()
    arguments = words(finished, other, other / "train.log", "--output", tmp_path / "curves.png")
    compare.main([*arguments, "--json"])
    printed = capsys.readouterr()
    first, second = json.loads(printed.out)
    scores = errors(other)
    assert (second["best"], second["last"], second["steps"]) == (min(scores.values()), scores[60], 60)
    assert scores[second["best_step"]] == second["best"] < second["last"] and second["score"] == "mse"
    times = [line["step_time"] + line["data_time"] for line in read_metrics(other) if "lr" in line]
    assert second["seconds"] == pytest.approx(4 * sum(times), abs=0.06)
    assert (first["options"], second["options"]) == ({"num_steps": 20, "lr": 0.1}, {"num_steps": 60, "lr": 0.5})
    assert "train.log has no checkpoint" in printed.err and (tmp_path / "curves.png").stat().st_size > 5000

    compare.main(arguments)
    rows = capsys.readouterr().out.splitlines()
    assert len(rows) == 3 and rows[2].split()[:3] == [str(other), "mse", f"{second['best']:.4f}"]
    assert rows[2].endswith("--num_steps 60 --lr 0.5")


def test_compare_finds_the_score_of_a_run_whose_checkpoints_do_not_name_it(tmp_path, finished, shared, capsys):
    older = shutil.copytree(finished, tmp_path / "older")
    checkpoint = load_checkpoint(older / "last.ckpt")
    save_checkpoint(
        older / "last.ckpt", checkpoint.arrays, {k: v for k, v in checkpoint.header.items() if k != "score"}
    )
    compare.main(words(older, shared / "released/bb1b5a6/wdsr", "--json", "--output", tmp_path / "curves.png"))
    first, released = json.loads(capsys.readouterr().out)
    assert (first["score"], first["last"], released["steps"]) == ("mse", errors(finished)[20], 2)
