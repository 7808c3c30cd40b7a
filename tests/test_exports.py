"""ONNX files: what they say of themselves, and that they give their checkpoints' results in several runtimes."""

import functools
import importlib
import json
import os
import re
import subprocess
import sys

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
from mindspore import nn

from helpers import MODELS, ROOT, run_script, two_frames, words
from mszoo import raft_gma
from mszoo.common.errors import UserError, ZooError
from mszoo.raft_gma.src.evaluate import validation_sets
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.evaluation import parse_evaluation
from mszoo.toolkit.export.network import Interface, example_images, export_network
from mszoo.toolkit.images.files import read_rgb, write_png
from mszoo.toolkit.nn.layers import Conv2d, MaxPool
from mszoo.toolkit.options import EvalOptions
from mszoo.toolkit.options.export import ExportOptions
from runtimes import assert_portable

pytestmark = pytest.mark.slow
CASES = {  # an image of a size that no export is checked at, the options of `load`, and its results as numbers
    "wdsr": (photo("coffee.png")[:45, :70], {}, lambda larger: larger.astype(float), 1),
    "psenet": (photo("page.png"), {"test_size": 224}, lambda found: [each.points for each in found], 0),
    "ctpn": (photo("page.png"), {"test_size": (528, 528)}, lambda found: [each.points for each in found], 0),
    "crowd_det": (photo("astronaut.png")[:, :400], {"test_size": 130}, lambda found: [p.box for p in found], 0.01),
    "simple_pose": (photo("astronaut.png"), {}, lambda poses: poses[0].joints, 0.01),
    "moco_resnet": (photo("coffee.png"), {}, lambda vector: vector, 1e-5),
    "resnet": (photo("coffee.png"), {}, lambda ranked: [each.score for each in ranked], 1e-5),
}
# The other models' own tests export at one size, and check that file.
FIXED_SIZES = {"ctpn": (64, 96), "simple_pose": (192, 128), "moco_resnet": (32,), "resnet": (32,)}


def script(model, name):
    return importlib.import_module(f"mszoo.{model}.{name}").main


@pytest.fixture(scope="module")
def exported(demo_run, tmp_path_factory):
    """Give a model's weights, which are None for the shipped ones, and their export."""
    folder = tmp_path_factory.mktemp("exports")

    @functools.cache
    def of(model, *size):
        weights = demo_run(model) / "last.ckpt" if model in ("moco_resnet", "resnet") else None
        iters = ["--iters", 1] if model == "raft_gma" else []
        fixed = ["--image_size", *size] if size else []
        path = folder / f"{'_'.join(words(model, *size))}.onnx"
        script(model, "export")(words("--file_name", path, *iters, *fixed, f"--ckpt_path={weights}"))
        return weights, path

    return of


@pytest.mark.parametrize("model", CASES)
def test_a_file_takes_any_size_and_gives_the_checkpoints_results(model, exported):
    image, options, as_numbers, tolerance = CASES[model]
    load = importlib.import_module(f"mszoo.{model}").load
    expected, actual = (np.array(as_numbers(load(weights, **options)(image))) for weights in exported(model))
    assert expected.size and actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)

    assert_portable(path := exported(model)[1])
    session = onnxruntime.InferenceSession(path)
    ((given,), (output,)), header = (session.get_inputs(), session.get_outputs()), session.get_modelmeta()
    header = json.loads(header.custom_metadata_map["mszoo"])
    assert given.shape == ["batch", 3, "height", "width"] and output.shape[0] == "batch"
    assert header["model"] == model and "0..255" in header["inputs"][given.name] and output.name in header["outputs"]
    images = example_images(3, (64, 32))
    together, alone = (session.run(None, {given.name: each})[0] for each in (images, images[2:]))
    np.testing.assert_allclose(together[2:], alone, atol=1e-4 * np.abs(alone).max())


@pytest.mark.parametrize("model", FIXED_SIZES)
def test_a_file_of_one_size_runs_in_other_runtimes(model, exported):
    assert_portable(exported(model, *FIXED_SIZES[model])[1])


def eval_options(model, data):
    small = {"psenet": [128], "ctpn": [256, 256], "crowd_det": [64]}.get(model)
    options = ["--data_dir", data, "--json"]
    options += ["--test_size", *small] if small else []
    options += ["--coarse_to_fine", "false"] if model == "raft_gma" else []  # its warps magnify the runtimes' rounding
    options += ["--knn_k", 20, "--linear_probe"] if model == "moco_resnet" else []  # an export has no run's knn_k
    return options


@pytest.mark.parametrize("model", MODELS)
def test_eval_scores_an_export_without_mindspore_as_it_scores_the_checkpoint(model, exported, small_data, capsys):
    (weights, path), options = exported(model), eval_options(model, small_data(model))
    iters = ["--iters", 1] if model == "raft_gma" else []
    capsys.readouterr()
    script(model, "eval")(words(*options, *iters, f"--ckpt_path={weights}"))
    program = f"import sys; sys.modules['mindspore'] = None; from mszoo.{model}.eval import main; main(sys.argv[1:])"
    scores = json.loads(run_script("-c", program, *options, "--ckpt_path", path).stdout)
    expected = json.loads(capsys.readouterr().out)
    if model == "raft_gma":
        expected["fl_all"] = outliers_of_export(path, small_data(model))
    assert scores == pytest.approx(expected, abs=1e-3)


def outliers_of_export(path, data):
    """Check the export's flow at every pixel, and return its Fl-all.

    Fl-all counts errors over 3 px, so two runtimes may round an error of 3.0000 px to different sides.
    """
    own, export = raft_gma.load(iters=1, coarse_to_fine=False), raft_gma.load(path, coarse_to_fine=False)
    outliers = []
    for pair in validation_sets(data, ())[0].pairs:
        first, second, true_flow = pair.read()
        flow = export(first, second)
        np.testing.assert_allclose(flow, own(first, second), rtol=0, atol=1e-3)
        error, motion = np.linalg.norm([flow - true_flow, true_flow], axis=3)
        outliers.append((error > 3) & (error > 0.05 * motion))
    return 100 * np.mean(outliers)


def test_the_pages_programs_run(exported, tmp_path, monkeypatch):
    for model in (*CASES, "raft_gma"):
        (tmp_path / f"{model}.onnx").symlink_to(exported(model)[1])
    (tmp_path / "simple_pose_192_128.onnx").symlink_to(exported("simple_pose", 192, 128)[1])
    write_png(tmp_path / "photo.png", photo("astronaut.png").repeat(2, axis=0).repeat(2, axis=1))
    write_png(tmp_path / "page.png", photo("page.png"))
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.S):
        exec(block, names)
    assert names["larger"].size == (2048, 2048) and len(names["proposals"]) > 10
    assert len(names["words"]) > 10 and names["count"] == pytest.approx(len(names["words"]), rel=0.3)
    centres = np.mean(names["polygons"], axis=1) * 384 / names["page"].width
    distances = [np.linalg.norm(centres - word.points.mean(axis=0), axis=1).min() for word in names["words"]]
    assert np.median(distances) < 2
    (left, top, right, bottom), score = names["boxes"][names["scores"].argmax()], names["scores"].max()
    x, y = names["joints"]["nose"]
    assert score > 0.7 and left < x < right and top < y < bottom and np.hypot(x - 448, y - 256) < 80
    assert np.linalg.norm(names["vector"]) == pytest.approx(1) and np.abs(names["flow"]).mean() < 1
    np.testing.assert_allclose(names["from_opencv"], names["from_openvino"], atol=1e-4 * names["from_openvino"].max())


def test_a_network_that_holds_its_size_is_refused_with_advice(tmp_path):
    class Area(nn.Cell):
        def construct(self, images):
            return images / float(images.shape[2] * images.shape[3])

    interface = Interface("Fractions", ("batch", "channels", "height", "width"), sizes=((8, 8), (9, 5)))
    options = ExportOptions(ckpt_path=tmp_path, file_name=tmp_path / "area", file_format="ONNX")
    with pytest.raises(ZooError, match=r"differs from the original's by .* --image_size"):
        export_network(Area(), {"images": example_images(1, (8, 8))}, options, interface=interface)
    assert not list(tmp_path.iterdir())


def test_a_network_still_runs_after_its_export(tmp_path):
    network, images = nn.SequentialCell(Conv2d(3, 2, 3).with_relu(), MaxPool()), example_images(1, (9, 8))
    before = network(ms.Tensor(images)).asnumpy()
    assert_portable(export_network(network, {"input_data": images}, ExportOptions(file_name=tmp_path / "a.onnx")))
    np.testing.assert_allclose(network(ms.Tensor(images)).asnumpy(), before, atol=1e-3)


def test_weights_that_cannot_be_used_are_refused_with_the_reason(tmp_path, monkeypatch):
    load = importlib.import_module("mszoo.psenet").load
    x = ms.Tensor(np.ones((1, 2), np.float32))
    ms.export(ms.nn.Dense(2, 2), x, file_name=str(tmp_path / "a"), file_format="MINDIR")
    with pytest.raises(UserError, match="is an export"):
        load(tmp_path / "a.mindir")
    monkeypatch.setitem(sys.modules, "mindspore", None)
    with pytest.raises(UserError, match="MindSpore is not installed"):
        load()
    with pytest.raises(UserError, match="MindSpore is not installed"):
        parse_evaluation(EvalOptions, words("--ckpt_path", ROOT / "psenet/weights/scenes.ckpt"))


@pytest.mark.long
def test_the_pages_install_line_serves_every_file_without_mindspore(exported, small_data, tmp_path):
    (line,) = re.findall(r"^pip install --no-deps (?:.*\\\n)*.*", (ROOT / "docs/deploy.md").read_text(), re.M)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    options = {"env": os.environ | {"PATH": f"{tmp_path}/env/bin:{os.environ['PATH']}"}, "check": True}
    subprocess.run(line, shell=True, cwd=tmp_path / "clone", **options)
    assert not list(tmp_path.glob("env/lib/*/site-packages/mindspore"))
    frames = two_frames(tmp_path / "in")
    for model in (*CASES, "raft_gma"):
        command = "mszoo", model, "predict", "--ckpt_path", exported(model)[1], frames, "--output", tmp_path / model
        subprocess.run(words(*command), **options)
        if model == "moco_resnet":
            assert len(np.load(tmp_path / model / "embeddings.npz")["embeddings"]) == 2
        else:
            assert read_rgb(min((tmp_path / model).glob("*.png"))).shape[0] in (64, 128)
    files = "--detector_ckpt_path", exported("crowd_det")[1], "--pose_ckpt_path", exported("simple_pose")[1]
    subprocess.run(words("mszoo", "people", *files, frames, "--output", tmp_path / "people"), **options)

    (packages,) = re.findall(r"with `eval.py` \| `(.*)`", (ROOT / "docs/deploy.md").read_text())
    subprocess.run(f"pip install {packages}", shell=True, **options)
    for model in MODELS:
        command = "mszoo", model, "eval", "--ckpt_path", exported(model)[1], *eval_options(model, small_data(model))
        assert json.loads(subprocess.run(words(*command), stdout=subprocess.PIPE, **options).stdout)


def test_nothing_lies_beside_the_target_while_the_export_runs(tmp_path, monkeypatch, messages):
    def look(*_, **__):
        raise RuntimeError(f"the folder has {len(list(tmp_path.iterdir()))} entries")

    monkeypatch.setattr("mindspore.export", look)
    with pytest.raises(ZooError, match="the folder has 0 entries"):  # so a kill leaves nothing behind
        export_network(nn.ReLU(), {"x": np.float32([1])}, ExportOptions(file_name=tmp_path / "a.mindir"))
    assert "exporting to" in messages.text
