"""Weights in 8 and 16 bits, and weights by name."""

import json

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import save_npz, words
from mszoo import wdsr
from mszoo.common import UserError
from mszoo.toolkit.cli import shrink
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.sources import shipped
from mszoo.toolkit.weights.format import load_checkpoint, save_checkpoint
from mszoo.toolkit.weights.quantization import dequantize, quantize
from mszoo.wdsr import train


@given(seed=st.integers(0, 10**6), bits=st.sampled_from([8, 16]))
def test_each_filter_is_within_half_a_step_and_all_else_is_exact(seed, bits):
    rng = np.random.default_rng(seed)
    filters = (rng.normal(size=(5, 3, 3, 3)) * 10.0 ** rng.integers(-3, 7, (5, 1, 1, 1))).astype(np.float32)
    filters[0] = 0
    exact = {"bias": filters[:, 0, 0, 0], "lengths": filters[:, :1, :1, :1], "indices": np.arange(6).reshape(2, 3)}
    restored = dequantize(quantize({"weight": filters, **exact}, bits))
    assert restored.keys() == {"weight", *exact} and restored["weight"].dtype == np.float32
    largest = np.abs(filters).max(axis=(1, 2, 3), keepdims=True)
    assert (np.abs(restored["weight"] - filters) <= largest * {8: 1.001 / 254, 16: 2**-11}[bits]).all()
    assert all(np.array_equal(restored[name], array) for name, array in exact.items())


@pytest.mark.parametrize(("bits", "share", "levels"), [(8, 0.28, 6), (16, 0.52, 1)])
def test_shrink_writes_a_small_file_that_gives_the_same_picture(bits, share, levels, tmp_path):
    source, small = shipped.find_shipped("x2"), tmp_path / "new/small.ckpt"
    shrink.main(words("--ckpt_path", "shipped:x2", "--output", small, "--bits", bits))
    assert small.stat().st_size < share * source.stat().st_size
    assert json.loads(ms.load_checkpoint(str(small), crc_check=True)["mszoo"])["format"] == 2
    picture = photo("astronaut.png")[100:140, 200:240]
    assert np.abs(wdsr.load(small)(picture).astype(int) - wdsr.load(source)(picture)).max() <= levels


def test_shrink_keeps_the_average_and_drops_the_training_state_and_all_paths(tmp_path):
    ones = np.ones((2, 2), np.float32)
    header = {"network": {"width": 2}, "options": {"sigma": 2.0, "data_dir": "/home/secret"}, "progress": {"step": 9}}
    save_checkpoint(tmp_path / "a.ckpt", {"w": ones, "ema/w": 127 * ones, "optimizer/m/w": ones}, header)
    shrink.main(words("--ckpt_path", tmp_path / "a.ckpt", "--output", tmp_path / "b.ckpt"))
    small = load_checkpoint(tmp_path / "b.ckpt")
    assert small.header == {"format": 2, "network": {"width": 2}, "options": {"sigma": 2.0}, "own_data": True}
    assert {name: array.tolist() for name, array in small.arrays.items()} == {"w": [[127, 127], [127, 127]]}


@pytest.mark.parametrize(("output", "message"), [("a.npz", "exists already"), ("b.ckpt", "not written by this zoo")])
def test_shrink_refuses_to_overwrite_and_to_guess_a_network(output, message, tmp_path, capsys):
    source = save_npz(tmp_path / "a.npz", {"w": np.ones(2)})
    with pytest.raises(SystemExit):
        shrink.main(words("--ckpt_path", source, "--output", tmp_path / output))
    assert message in capsys.readouterr().err and [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def test_a_run_starts_from_shipped_weights_by_name(tmp_path):
    config = train.configure(words("--pre_trained", "shipped:photo_x4", "--data_dir", tmp_path))
    assert config.pre_trained.endswith("weights/photo_x4.ckpt") and (config.scale, config.n_resblocks) == (4, 6)
    with pytest.raises(UserError, match=r"under the name 'x3'; this zoo has .*shipped:x4"):
        wdsr.load("shipped:x3")


def test_a_name_that_an_edited_copy_also_uses_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(shipped, "ZOO", tmp_path)
    for model in ("mine", "wdsr"):
        (tmp_path / model / "weights").mkdir(parents=True)
        (tmp_path / model / "weights/x2.ckpt").write_text("same")
    assert shipped.find_shipped("x2").read_text() == "same"
    (tmp_path / "mine/weights/x2.ckpt").write_text("mine")
    with pytest.raises(UserError, match="which differ; give the path"):
        shipped.find_shipped("x2")
