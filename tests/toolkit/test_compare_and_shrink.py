"""`mszoo compare` and `mszoo shrink` on unusual names and on tied scores."""

import json
import os

import regression
from helpers import words
from mszoo.toolkit.cli import compare, shrink
from mszoo.toolkit.weights.format import load_checkpoint, save_checkpoint


def test_compare_reports_the_step_that_best_ckpt_holds_and_escapes_names(tmp_path, capsys):
    run = tmp_path / "run"
    regression.main(words("--num_steps", 2, "--mode", "pynative", "--num_workers", 0, "--output", run))
    best = load_checkpoint(run / "best.ckpt")
    best.header["progress"]["step"] = 1  # as after a tie, which the scores alone cannot settle
    save_checkpoint(run / "best.ckpt", best.arrays, best.header)
    arguments = words(run.rename(tmp_path / os.fsdecode(b"caf\xe9\x1b[2J")), "--output", tmp_path / "curves.png")
    capsys.readouterr()
    compare.main([*arguments, "--json"])
    assert json.loads(capsys.readouterr().out)[0]["best_step"] == 1
    compare.main(arguments)
    assert "caf\\udce9\\x1b[2J" in capsys.readouterr().out


def test_shrink_writes_the_name_that_it_is_given(tmp_path):
    for name in ("small.ckpt", "small.bin", "small"):
        shrink.main(words("--ckpt_path", "shipped:x2", "--output", tmp_path / name))
        assert (tmp_path / name).read_bytes() == (tmp_path / "small.ckpt").read_bytes()
    assert len(list(tmp_path.iterdir())) == 3
