"""No run is lost: real kills, signals, damage and a full disk."""

import os
import resource
import shutil
import signal
import sys

import numpy as np
import pytest

import regression
from helpers import REGRESSION, ROOT, Background, alive, assert_same_run, read_metrics, saved_step, wait_until, words
from mszoo.common.errors import UserError, ZooError
from mszoo.common.signals import StopRequest
from mszoo.toolkit.training.run_folder import RunFolder
from mszoo.toolkit.weights.format import DamagedFile, load_checkpoint, save_checkpoint

RECIPE = words("--num_steps", 120, "--ema", 0.9, "--accumulate", 2, "--batch_norm", "--init_loss_scale", 4)


def train(output, *options):
    regression.main(words(*RECIPE, "--output", output, *options))


def refusal(capsys, output, *options):
    with pytest.raises(SystemExit) as stop:
        train(output, *options)
    assert stop.value.code == 2
    return capsys.readouterr().err


def background(tmp_path, *options):
    command = [sys.executable, REGRESSION, *RECIPE, "--output", tmp_path / "run", "--resume", *options]
    return Background(tmp_path / "log", *command, env=os.environ | {"FAULT_SLOW": "0.02"})


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder)
    return folder


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "copy")


def test_a_resume_removes_the_half_written_files_of_a_killed_run(tmp_path):
    for name in (".partial-a/last.ckpt", "samples/.partial-b/step_00000004_0.png", "samples/step_00000002_0.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with RunFolder(tmp_path).claim(resume=True):
        assert {path.name for path in tmp_path.rglob("*")} == {".lock", "samples", "step_00000002_0.png"}


@pytest.mark.long
def test_killed_three_times_it_ends_bit_equal(tmp_path, unbroken):
    def is_writing_a_checkpoint():
        return any(name.endswith((".tmp", ".ckpt")) for _, _, names in walk_partial() for name in names)

    def walk_partial():
        return [entry for scratch in (tmp_path / "run").glob(".partial-*") for entry in os.walk(scratch)]

    for step, mid_write in ((16, False), (44, True), (80, False)):
        with background(tmp_path, "--save_freq", 1 if mid_write else 10) as job:
            job.wait_for(f"step {step}/")
            while mid_write and job.process.poll() is None and not is_writing_a_checkpoint():
                pass
            workers = job.descendants()
            job.process.kill()
            assert job.wait() == -signal.SIGKILL
            assert workers
            wait_until(lambda workers=workers: not alive(workers), 10)
    train(tmp_path / "run", "--resume")
    assert_same_run(tmp_path / "run", unbroken)
    assert not walk_partial()


@pytest.mark.slow
def test_a_signal_to_the_whole_group_saves_the_current_step(tmp_path, unbroken, capsys):
    signum = signal.SIGINT
    with background(tmp_path, "--save_freq", 1000) as job:
        job.wait_for("step 8/")
        job.process.send_signal(signal.SIGSTOP)  # so that the run outlasts the wait for its lock
        assert "another process is training" in refusal(capsys, tmp_path / "run", "--resume")
        job.process.send_signal(signal.SIGCONT)
        os.killpg(job.process.pid, signum)
        assert job.wait() in (128 + signal.SIGTERM, 128 + signum)  # MindSpore turns SIGINT in a step into SIGTERM
    step = saved_step(tmp_path / "run/last.ckpt")
    assert 8 <= step < 120 and f"saved at step {step};" in job.text and "Traceback" not in job.text
    train(tmp_path / "run", "--resume")
    assert_same_run(tmp_path / "run", unbroken)


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_each_stop_signal_becomes_a_request(signum):
    with StopRequest() as stop:
        signal.raise_signal(signum)
    assert stop.signum == signum


def test_it_resumes_past_damaged_checkpoints_and_a_torn_log(copy, unbroken, messages):
    content = bytearray((copy / "last.ckpt").read_bytes())
    content[-30] ^= 1
    (copy / "last.ckpt").write_bytes(content)
    (copy / "step_00000120.ckpt").write_bytes(b"")
    with (copy / "metrics.jsonl").open("a") as file:
        file.write('{"step": 1')
    train(copy, "--resume")
    assert "last.ckpt is damaged" in messages.text and "step_00000110.ckpt at step 110" in messages.text
    assert_same_run(copy, unbroken)


@pytest.mark.parametrize("fingerprint", ["same", "of an earlier release"])
def test_falling_back_on_an_older_checkpoint_keeps_a_better_best(copy, fingerprint, capsys):
    if fingerprint != "same":
        for path in copy.glob("*.ckpt"):
            checkpoint = load_checkpoint(path)
            save_checkpoint(path, checkpoint.arrays, checkpoint.header | {"validation": 1})
    best = (copy / "best.ckpt").read_bytes()
    for path in copy.glob("*.ckpt"):
        if path.name != "best.ckpt" and saved_step(path) > 80:
            path.unlink()
    scores = [line["mse"] for line in read_metrics(copy) if "mse" in line]
    assert min(scores[4:]) < min(scores[:4])  # best.ckpt is from after step 80
    train(copy, "--resume", "--val_freq", 1, "--patience", 1)
    assert saved_step(copy / "last.ckpt") < saved_step(copy / "best.ckpt")
    assert (copy / "best.ckpt").read_bytes() == best and "has changed" not in capsys.readouterr().err


def test_a_checkpoint_alone_is_enough_to_resume(unbroken, tmp_path):
    shutil.copy(unbroken / "step_00000080.ckpt", tmp_path / "last.ckpt")
    regression.main(words("--resume", "--output", tmp_path))
    ours, theirs = (load_checkpoint(folder / "last.ckpt").arrays for folder in (tmp_path, unbroken))
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_a_run_stored_in_format_1_still_resumes_and_replays(unbroken, tmp_path):
    """These files stand for what users have stored. Never write them anew."""
    stored = shutil.copytree(ROOT / "tests/toolkit/format_1", tmp_path / "stored")
    regression.main(words("--config", stored / "config.yaml", "--output", tmp_path / "replay", "--mode", "pynative"))
    assert_same_run(tmp_path / "replay", unbroken)
    regression.main(words("--resume", "--output", stored))
    assert read_metrics(stored)[0]["step"] == saved_step(ROOT / "tests/toolkit/format_1/last.ckpt")
    ours, theirs = (load_checkpoint(folder / "last.ckpt").arrays for folder in (stored, unbroken))
    for name in ("0.weight", "1.gamma", "ema/1.beta", "optimizer/count", "loss_scale/good_steps"):
        np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-3)


def test_it_does_not_start_afresh_over_damaged_checkpoints(copy, capsys):
    for path in copy.glob("*.ckpt"):
        path.write_bytes(b"rubbish")
    assert "every checkpoint" in refusal(capsys, copy, "--resume")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "already holds a run"),
        (["--resume", "--seed", 2], "--seed was 1 and is now 2"),
        (["--resume", "--lr", 0.2], "--lr was 0.1 and is now 0.2"),
        (["--resume", "--batch_size", 4], "was 16 and is now 8"),
        (["--resume", "--num_steps", 200], "and is now 200; a resumed run must keep its learning rate schedule"),
        (["--resume", "--num_steps", 50], "120 are already done"),
    ],
)
def test_a_conflict_is_refused_and_changes_nothing(copy, unbroken, capsys, options, message):
    assert message in refusal(capsys, copy, *options)
    assert_same_run(copy, unbroken)
    assert (copy / "config.yaml").read_text() == (unbroken / "config.yaml").read_text()


def test_a_run_can_be_extended_and_its_data_moved_but_not_swapped(tmp_path, capsys):
    for name, shift in (("here", 0), ("moved", 0), ("other", 1)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "shift").write_text(str(shift))
    train(tmp_path / "whole", "--constant_lr", "--data_dir", tmp_path / "here")
    train(tmp_path / "run", "--constant_lr", "--data_dir", tmp_path / "here", "--num_steps", 40)
    assert "holds other data" in refusal(capsys, tmp_path / "run", "--resume", "--data_dir", tmp_path / "other")
    train(tmp_path / "run", "--resume", "--data_dir", tmp_path / "moved")
    assert_same_run(tmp_path / "run", tmp_path / "whole")


def test_resuming_a_finished_run_logs_nothing_twice(copy, unbroken):
    train(copy, "--resume")
    assert read_metrics(copy) == read_metrics(unbroken)


def test_a_write_that_fails_half_way_leaves_the_last_checkpoint(tmp_path):
    path = tmp_path / "last.ckpt"
    save_checkpoint(path, {"w": np.zeros(10**6, np.float32)}, {})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 * 10**6, limits[1]))  # a full disk, to anyone who writes more
    try:
        with pytest.raises(ZooError, match=r"cannot write .*last\.ckpt: File too large"):
            save_checkpoint(path, {"w": np.ones(10**6, np.float32)}, {})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not load_checkpoint(path).arrays["w"].any()
    assert list(tmp_path.iterdir()) == [path]


def test_every_flipped_bit_and_every_truncation_is_noticed(tmp_path):
    path = tmp_path / "a.ckpt"
    save_checkpoint(path, {"w": np.arange(3, dtype=np.float32), "n": np.array(7, np.int32)}, {})
    good = path.read_bytes()
    assert load_checkpoint(path).arrays["n"].shape == ()
    flipped = [good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :] for i in range(len(good))]
    for content in flipped + [good[:length] for length in range(len(good))]:
        path.write_bytes(content)
        with pytest.raises(DamagedFile):
            load_checkpoint(path)


def test_a_later_format_is_refused(tmp_path):
    save_checkpoint(tmp_path / "a.ckpt", {"w": np.zeros(1, np.float32)}, {"format": 99})
    with pytest.raises(UserError, match="newer mszoo"):
        load_checkpoint(tmp_path / "a.ckpt")
