"""A run that a release stored resumes and replays with the numbers that the release logged."""

import json
import shutil

import pytest
from promises.documented import STORED_RUNS, train_module

from helpers import saved_step

TIMES = ("step_time", "data_time", "samples_per_s")
pytestmark = pytest.mark.slow


class Enough(Exception):
    """Ends a run before its validation."""


def logged_lines(folder):
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in line.items() if name not in TIMES} for line in lines]


def assert_same_steps(actual, expected):
    for now, then in zip(actual, expected, strict=True):
        assert (now["step"], now["lr"]) == (then["step"], pytest.approx(then["lr"], rel=1e-9))
        assert now["loss"] == pytest.approx(then["loss"], rel=1e-3)


@pytest.mark.parametrize(("release", "model"), STORED_RUNS)
def test_a_stored_run_resumes_to_the_same_losses_and_scores(release, model, shared, tmp_path):
    stored, train = shared / "released" / release / model, train_module(model)
    for name in ("config.yaml", "step_00000002.ckpt"):
        shutil.copyfile(stored / name, tmp_path / name)
    (tmp_path / "metrics.jsonl").write_text("".join((stored / "metrics.jsonl").read_text().splitlines(True)[:2]))
    train.train(train.configure(resume=True, output=tmp_path, mode="pynative", num_workers=0))

    (*steps, scores), (*stored_steps, stored_scores) = logged_lines(tmp_path), logged_lines(stored)
    assert_same_steps(steps, stored_steps)
    fractions = {name: value for name, value in stored_scores.items() if isinstance(value, float)}
    # An untrained network has many near ties, so rounding may change a sample or two.
    assert {name: scores[name] for name in fractions} == pytest.approx(fractions, rel=1e-3, abs=0.01)
    assert saved_step(tmp_path / "last.ckpt") == saved_step(tmp_path / "best.ckpt") == scores["step"]


@pytest.mark.parametrize(("release", "model"), STORED_RUNS)
def test_a_stored_config_replays_the_first_step(release, model, shared, tmp_path):
    stored, train, steps = shared / "released" / release / model, train_module(model), []

    def stop_after_a_step(event):
        if event.training:
            steps.append(event.training)
            raise Enough

    with pytest.raises(Enough):
        train.train(train.configure(config=stored / "config.yaml", output=tmp_path), callbacks=[stop_after_a_step])
    assert_same_steps(steps, logged_lines(stored)[:1])
