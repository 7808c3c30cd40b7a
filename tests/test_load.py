"""`load`, and the page that shows it."""

import importlib
import re

import numpy as np
import pytest
from PIL import Image

from helpers import MODELS, section_of, two_frames
from mszoo import moco_resnet, raft_gma, simple_pose, wdsr
from mszoo.common import UserError
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import read_rgb, write_png
from mszoo.toolkit.kernels import operators

IMAGE = photo("astronaut.png")[:70, 150:250]


@pytest.mark.slow
def test_the_examples_of_the_docs_run_and_print_nothing_of_their_own(demo_run, tmp_path, monkeypatch, capfd):
    mlflow = pytest.importorskip("mlflow")
    (tmp_path / "runs").mkdir()
    for model in ("moco_resnet", "resnet"):
        (tmp_path / "runs" / model).symlink_to(demo_run(model))
    person_and_text = np.hstack([photo("astronaut.png")[::4, ::4], photo("page.png")[:128, 192:]])
    write_png(tmp_path / "photo.png", person_and_text)
    write_png(tmp_path / "next.png", np.roll(person_and_text, 2, axis=1))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    examples = section_of("docs/predict.md", "From Python") + section_of("docs/train.md", "Train from Python")
    shipped, trained, *training = re.findall(r"```python\n(.*?)```", examples, re.S)

    capfd.readouterr()
    names = {"print": lambda *values: None}
    exec(shipped + trained, names)
    assert capfd.readouterr() == ("", "")
    assert (names["larger"].shape, names["larger"].dtype) == ((512, 1280, 3), np.uint8)
    assert (names["flow"].shape, names["flow"].dtype) == ((128, 320, 2), np.float32)
    assert np.median(names["flow"], axis=(0, 1)) == pytest.approx([2, 0], abs=0.5)
    assert names["pose"].box == (10, 5, 60, 60) and names["pose"].joints.shape == (17, 3)
    assert names["word"].points[:, 0].max() > 128 and any(line.points[:, 0].max() > 128 for line in names["lines"])
    assert names["boxes"][0][0] < 56 < names["boxes"][0][2] and 0.5 < names["cosine"] < 1

    for block in training:  # without compiling, which other tests cover
        exec(block.replace("configure(", "configure(mode='pynative', "), names)
    history = mlflow.MlflowClient().get_metric_history(mlflow.last_active_run().info.run_id, "loss")
    assert [metric.step for metric in history] == [2, 4]
    assert wdsr.load("runs/first/best.ckpt").network.architecture.n_feats == 8


def test_an_array_an_image_and_a_path_give_what_predict_writes(tmp_path):
    source = two_frames(tmp_path / "in") / "1.png"
    importlib.import_module("mszoo.wdsr.predict").main([str(source), "--output", str(tmp_path / "out")])
    upscale = wdsr.load()
    for image in (source, str(source), read_rgb(source), Image.open(source), np.asfortranarray(read_rgb(source))):
        np.testing.assert_array_equal(upscale(image), read_rgb(tmp_path / "out/1.png"))


def test_it_takes_the_fast_kernels_and_leaves_other_networks_theirs():
    with operators.choice_restored():
        operators.choose(native=False)
        fast, stock = wdsr.load(), wdsr.load(kernels="stock")
        assert fast.network.head.native is not None and stock.network.head.native is None
        assert operators.find("Convolve") is None


@pytest.mark.parametrize(("model", "other"), list(zip(MODELS, MODELS[1:] + MODELS[:1], strict=True)))
def test_another_models_checkpoint_is_refused_by_name(model, other, demo_run):
    with pytest.raises(UserError, match=f"belongs to the model {other};"):
        importlib.import_module(f"mszoo.{model}").load(demo_run(other) / "last.ckpt")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: wdsr.load(tiles=8), "unknown option tiles; did you mean tile"),
        (lambda run: wdsr.load(output="a"), "the keywords are .*scale"),
        (lambda run: wdsr.load(tile="large"), "--tile is 'large'; it takes INT"),
        (lambda run: wdsr.load("absent.ckpt"), "absent.ckpt does not exist"),
        (lambda run: wdsr.load()("absent.png"), "absent.png does not exist"),
        (lambda run: wdsr.load()(IMAGE / 255), "must be uint8"),
        (lambda run: wdsr.load()(IMAGE.transpose(2, 0, 1)), r"is uint8 of shape \(3, 70, 100\)"),
        (lambda run: wdsr.load()("absent.png"), "absent.png"),
        (lambda run: moco_resnet.load(), "ships no weights"),
        (lambda run: raft_gma.load(run("raft_gma"))(IMAGE, IMAGE[1:]), "differ in size"),
        (lambda run: simple_pose.load(run("simple_pose"))(IMAGE, [(50, 50, 10, 10)]), "left, top, right, bottom"),
    ],
)
def test_a_mistake_is_a_user_error(call, message, demo_run):
    with pytest.raises(UserError, match=message):
        call(lambda model: demo_run(model) / "last.ckpt")


def test_poses_lie_inside_the_image_and_embeddings_have_length_one(demo_run):
    find = simple_pose.load(demo_run("simple_pose") / "last.ckpt")
    (whole,), (beyond,) = find(IMAGE), find(IMAGE, [(-50, -50, 500, 500)])
    assert whole.box == beyond.box == (0, 0, 100, 70) and find(IMAGE, []) == []
    assert (beyond.joints[:, :2] >= 0).all() and (beyond.joints[:, :2] < (100, 70)).all()
    vector = moco_resnet.load(demo_run("moco_resnet") / "last.ckpt")(IMAGE)
    assert vector.dtype == np.float32 and np.linalg.norm(vector) == pytest.approx(1)
