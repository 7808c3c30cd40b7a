"""A copied directory is a model of its own, wherever the shared code lies."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import MODELS, ROOT, run_script, two_frames, words
from mszoo.toolkit.cli.new_model import copy_model
from mszoo.toolkit.images.files import read_rgb
from mszoo.toolkit.weights.format import load_checkpoint

MSZOO = Path(sys.executable).with_name("mszoo")
INSTALLED = Path(sys.modules["mszoo.toolkit"].__file__).resolve().parents[1]
WHERE = """
import mine, mszoo.common, mszoo.toolkit.sources.shipped as shipped
assert mszoo.common.UserError and mine.load.__module__ == "mine.src.predictor"
print(mszoo.common.__file__, shipped.__file__, shipped.find_shipped("x2"), shipped.find_shipped("scenes"), sep="\\n")
"""


@pytest.mark.parametrize("model", MODELS)
def test_a_model_never_names_a_model_in_an_import(model):
    pattern = rf"^\s*(from|import) (mszoo\.)?({'|'.join(MODELS)}|src)\b|^\s*from \.\.\.|mszoo\.({'|'.join(MODELS)})"
    assert [path for path in (ROOT / model).rglob("*.py") if re.search(pattern, path.read_text(), re.M)] == []
    for name in ("_standalone.py", "scripts/run_distribute_train.sh"):
        assert (ROOT / model / name).read_text() == (ROOT / "wdsr" / name).read_text()


@pytest.mark.parametrize("ours", [(), ("common",), ("common", "toolkit")])
def test_a_copy_takes_our_folders_beside_it_and_the_rest_from_the_package(tmp_path, ours):
    copy_model("wdsr", tmp_path / "mine", standalone=True)
    for name in {"common", "toolkit"} - set(ours):  # someone else's folder, or that of an earlier release
        shutil.rmtree(tmp_path / name)
        (tmp_path / name).mkdir()
        for file in ("__init__.py", "events.py", "loop.py"):
            (tmp_path / name / file).write_text("raise SystemExit('not ours')")
    found = run_script("-c", WHERE, cwd=tmp_path).stdout.splitlines()
    is_beside = [Path(path).is_relative_to(tmp_path) for path in found]
    assert is_beside[:2] == ["common" in ours, "toolkit" in ours] and is_beside[3] is False
    assert Path(found[2]).read_bytes() == (INSTALLED / "wdsr/weights/x2.ckpt").read_bytes()


@pytest.mark.slow
def test_a_copy_without_its_optional_files_trains_and_exports_its_own_source(tmp_path, small_data):
    copy = tmp_path / "我的 psenet-2.0"
    run_script(MSZOO, "new", "psenet", copy)
    for name in ("legacy.py", "importers.py"):
        (copy / "src" / name).unlink()
    hooks = r"^def (options_of_weights|fine_tuning_options)\(.*\n(( .*)?\n)*"
    source, count = re.subn(hooks, "", (copy / "src/weights.py").read_text(), flags=re.M)
    (copy / "src/weights.py").write_text(source + "\nprint('my own weights.py')\n")
    short = [
        "--data_dir",
        small_data("psenet"),
        "--pre_trained",
        "shipped:scenes",
        "--num_steps",
        1,
        "--mode",
        "pynative",
    ]
    short += ["--preset", "demo", "--batch_size", 1, "--test_size", 64]
    assert count == 2 and "my own weights.py" in run_script(copy / "train.py", *short, cwd=tmp_path).stdout
    (run,) = (tmp_path / "runs").iterdir()
    assert run.name.startswith(copy.name) and load_checkpoint(run / "last.ckpt").header["model"] == copy.name
    export = ["--ckpt_path", run / "last.ckpt", "--file_name", tmp_path / "mine.onnx", "--image_size", 64, 64]
    run_script(copy / "export.py", *export)

    # The same predict.py runs that file where MindSpore cannot be imported.
    (tmp_path / "lacks/mindspore").mkdir(parents=True)
    (tmp_path / "lacks/mindspore/__init__.py").write_text("raise ImportError")
    predict = ["--ckpt_path", tmp_path / "mine.onnx", two_frames(tmp_path / "in"), "--output", tmp_path / "out"]
    run_script(copy / "predict.py", *predict, env=os.environ | {"PYTHONPATH": str(tmp_path / "lacks")})
    assert read_rgb(tmp_path / "out/1.png").shape == (64, 96, 3)


@pytest.mark.slow
def test_an_edited_copy_keeps_its_default_weights_even_after_the_callers_own_computing(tmp_path):
    copy = shutil.copytree(ROOT / "wdsr", tmp_path / "mine")
    with (copy / "src/network.py").open("a") as file:
        file.write("# a comment\n")
    program = (
        "import mindspore, numpy; mindspore.ops.ones(3).sum().asnumpy();"
        "import mine; print(mine.load()(numpy.ones((9, 8, 3), 'u1')).shape)"
    )
    result = run_script("-c", program, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("(18, 16, 3)\n", "")


@pytest.mark.parametrize("name", ["common", "toolkit"])
def test_new_overwrites_nothing(tmp_path, name):
    (tmp_path / name).mkdir()
    for folder in (tmp_path / "a", tmp_path):
        with pytest.raises(FileExistsError, match="exists already"):
            copy_model("ctpn", folder, standalone=True)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_copy_without_the_zoo_says_what_to_do(tmp_path):
    copy_model("psenet", copy := tmp_path / "alone", standalone=False)
    result = subprocess.run(words(sys.executable, "-S", copy / "train.py"), capture_output=True, text=True)
    assert result.returncode and result.stderr.count("\n") == 1 and "`pip install` of mszoo" in result.stderr
