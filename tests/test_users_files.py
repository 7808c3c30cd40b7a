"""In every model: nothing of the user's is overwritten, bad files are named, and any set can be checked and divided."""

import importlib
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import regression
from helpers import (
    MODELS,
    SMALLEST,
    assert_resumes_exactly,
    read_metrics,
    saved_step,
    share_demo_data,
    two_frames,
    words,
)
from mszoo.common.files import write_json
from mszoo.toolkit.data import hold_out
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import read_rgb, write_png
from mszoo.toolkit.weights.format import load_checkpoint

TINY_WDSR = words("--preset", "demo", *SMALLEST["wdsr"], "--patch_size", 8, "--mode", "pynative")


def run(model, script, *arguments):
    """Return the exit status."""
    try:
        importlib.import_module(f"mszoo.{model}.{script}").main(words(*arguments))
    except SystemExit as stop:
        return stop.code
    return 0


@pytest.fixture
def weights(model, demo_run):
    """The flags that give a model its weights. All but MoCo and ResNet ship some."""
    return ["--ckpt_path", demo_run(model) / "last.ckpt"] if model in ("moco_resnet", "resnet") else []


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def photos(tmp_path):
    """Eight photographs, as a camera saves them."""
    (tmp_path / "photos").mkdir()
    for number in range(8):
        Image.fromarray(photo("coffee.png")[40 * number :, 200:][:64, :96]).save(tmp_path / f"photos/{number}.jpg")
    return tmp_path / "photos"


@pytest.mark.parametrize("model", ["crowd_det", "moco_resnet", "raft_gma"])  # each has result files of its own
def test_predict_runs_again_over_its_own_results_and_never_over_the_users(model, weights, photos, tmp_path, capsys):
    line = [*sorted(photos.iterdir())[:2], *weights, "--output", photos]
    before = contents(photos)
    assert run(model, "predict", *line) == run(model, "predict", *line) == 0
    results = contents(photos).keys() - before.keys()
    assert results and not (photos / ".replaced").exists()
    for result in results:  # each in turn is the user's
        own = result.read_bytes()
        result.write_text('{"shapes": []}')
        mine = contents(photos)
        assert run(model, "predict", *line) == 2 and contents(photos) == mine
        assert f"would overwrite {result}" in capsys.readouterr().err
        result.write_bytes(own)


def test_a_folder_can_be_its_own_output_twice(photos):
    assert run("wdsr", "predict", photos, "--output", photos) == run("wdsr", "predict", photos, "--output", photos) == 0
    assert len(list(photos.iterdir())) == 16 and read_rgb(photos / "0.png").shape == (128, 192, 3)


def test_labels_and_a_boxes_file_are_safe_in_any_folder(photos, tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "labels/0.json").write_text('{"shapes": []}')
    write_json(tmp_path / "labels/1.json", [{"file_name": "1.jpg", "bbox": [0, 0, 9, 9]}])
    before, output = contents(tmp_path), ("--output", tmp_path / "labels")
    assert run("psenet", "predict", photos / "0.jpg", *output) == 2
    boxes = "--boxes", tmp_path / "labels/1.json"
    assert run("simple_pose", "predict", photos / "1.jpg", *boxes, *output) == 2
    assert contents(tmp_path) == before


def test_an_unknown_file_in_a_folder_of_results_is_kept_aside(photos, tmp_path, capsys):
    """It may be an earlier release's result, so the line must go on working."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out/0.png").write_text("mine")
    assert run("wdsr", "predict", photos / "0.jpg", "--output", tmp_path / "out") == 0
    assert (tmp_path / "out/.replaced/1/0.png").read_text() == "mine" and "was moved to" in capsys.readouterr().err


def test_a_model_keeps_the_results_of_another_model(tmp_path):
    write_png(tmp_path / "page.png", photo("page.png")[:96])
    line = tmp_path / "page.png", "--crops", "--output", tmp_path / "out"
    assert run("psenet", "predict", *line, "--min_score", 0.5) == run("psenet", "predict", *line) == 0
    first = contents(tmp_path / "out")
    assert len(first) > 5 and not any(".replaced" in path.parts for path in first)
    assert run("ctpn", "predict", *line) == 0
    for path, content in first.items():
        assert (path.parent / ".replaced/1" / path.name).read_bytes() == content


def test_a_result_that_is_moved_aside_takes_its_json_along(tmp_path):
    write_png(tmp_path / "page.png", photo("page.png")[:48, :96])
    line = tmp_path / "page.png", "--output", tmp_path / "out"
    assert run("crnn", "predict", *line) == run("wdsr", "predict", *line) == 0
    assert sorted(path.name for path in (tmp_path / "out/.replaced/1").iterdir()) == ["page.json", "page.png"]
    assert not (tmp_path / "out/page.json").exists()


@pytest.mark.parametrize("model", MODELS)
def test_a_mistyped_data_folder_is_named_with_its_option(model, tmp_path, capsys):
    assert run(model, "train", "--data_dir", tmp_path / "nowhere", "--output", tmp_path / "run") == 2
    assert run(model, "eval", "--data_dir", tmp_path / "nowhere") == 2
    assert capsys.readouterr().err.count(f"--data_dir {tmp_path}/nowhere does not exist") == 2


def test_eval_refuses_training_images_as_held_out_images_of_a_changed_dataset(photos, tmp_path, capsys):
    line = [*TINY_WDSR, "--data_dir", photos, "--val_fraction", 0.25, "--num_steps", 0, "--output", tmp_path / "run"]
    assert run("wdsr", "train", *line) == run("wdsr", "eval", "--ckpt_path", tmp_path / "run/best.ckpt") == 0
    for path in hold_out(sorted(photos.iterdir()), lambda path: path, 0.25)[1]:
        path.unlink()
    assert run("wdsr", "eval", "--ckpt_path", tmp_path / "run/best.ckpt") == 2
    assert "as a held-out image, but" in capsys.readouterr().err


@pytest.mark.parametrize("model", MODELS)
def test_predict_finishes_every_page_and_names_the_bad_file(model, weights, photos, tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/0.png").write_text("cut short")
    first, second = (Image.open(photos / name) for name in ("0.jpg", "1.jpg"))
    first.save(tmp_path / "in/scan.tif", save_all=True, append_images=[second])
    assert run(model, "predict", tmp_path / "in", *weights, "--output", tmp_path / "out") == 2
    assert "0.png cannot be read" in capsys.readouterr().err
    if model == "moco_resnet":
        assert np.load(tmp_path / "out/embeddings.npz")["paths"][1] == f"{tmp_path}/in/scan.tif#page=2"
    else:
        last = "scan_page001.png" if model == "raft_gma" else "scan_page002.png"
        sizes = {"wdsr": (128, 192), "crnn": (92, 512)}  # CRNN writes its text under the crop
        assert read_rgb(tmp_path / "out" / last).shape[:2] == sizes.get(model, (64, 96))


def test_a_hand_written_config_and_an_orphaned_log_survive_a_resume(tmp_path):
    written = "# my recipe\nnum_steps: 4\nmode: pynative\n"
    (tmp_path / "config.yaml").write_text(written)
    line = words("--config", tmp_path / "config.yaml", "--output", tmp_path, "--resume")
    regression.main(line)
    logged = (tmp_path / "metrics.jsonl").read_text()
    for path in tmp_path.glob("*.ckpt"):
        path.unlink()
    regression.main(line)
    assert (tmp_path / "config.yaml").read_text() == written and "seed: 1" in (
        tmp_path / "config.full.yaml"
    ).read_text()
    assert (tmp_path / ".replaced/1/metrics.jsonl").read_text() == logged and len(read_metrics(tmp_path)) == 2


@pytest.mark.parametrize("model", MODELS)
def test_check_data_counts_the_splits_and_draws_a_sheet(model, tmp_path, capsys):
    options = [*SMALLEST[model], *share_demo_data(model), "--val_fraction", 0.5, "--check_data", "--output", tmp_path]
    assert run(model, "train", *options) == 0
    printed = capsys.readouterr()
    training, validation, *_, verdict = printed.out.splitlines()
    assert 0.3 < int(training.split()[-2]) / int(validation.split()[-2]) < 3 and verdict == "no problems"
    assert "also training images" not in printed.err and "compiling" not in printed.err
    assert [path.name for path in tmp_path.iterdir()] == ["check_data.png"]
    assert len(np.unique(read_rgb(tmp_path / "check_data.png"))) > 200


def test_bad_files_are_all_listed_end_a_run_or_are_skipped_exactly(photos, tmp_path, capsys):
    (photos / "2.jpg").write_text("no image")
    (photos / "5.jpg").write_bytes((photos / "5.jpg").read_bytes()[:-300])
    options = [*TINY_WDSR, "--data_dir", photos, "--eval_data_dir", two_frames(tmp_path / "val"), "--num_steps", 8]
    assert run("wdsr", "train", *options, "--check_data", "--output", tmp_path) == 2
    problems = [line for line in capsys.readouterr().out.splitlines() if line.startswith("problem")]
    assert len(problems) == 2 and "2.jpg" in problems[0] and "5.jpg" in problems[1]

    assert run("wdsr", "train", *options, "--output", tmp_path / "strict") == 2
    assert run("wdsr", "train", *options, "--skip_bad", "--save_freq", 3, "--output", tmp_path / "run") == 0
    logged = (tmp_path / "run/train.log").read_text()
    assert "2.jpg cannot be read" in logged and "5.jpg cannot be read" in logged
    main = importlib.import_module("mszoo.wdsr.train").main
    assert_resumes_exactly(main, tmp_path / "run", 3, tmp_path / "resumed", "--mode", "pynative", "--num_workers", 2)


def test_eval_scores_the_fraction_that_was_held_out_and_warns_of_any_other(photos, tmp_path, capsys):
    data = "--data_dir", photos
    line = [*TINY_WDSR, *data, "--val_fraction", 0.3, "--num_steps", 1]
    assert run("wdsr", "train", *line, "--output", tmp_path / "a") == 0
    capsys.readouterr()
    run("wdsr", "eval", *data, "--ckpt_path", tmp_path / "a/last.ckpt", "--json", "--val_fraction", 0.3)
    printed = capsys.readouterr()
    assert json.loads(printed.out) | {"step": 1} == read_metrics(tmp_path / "a")[-1] and "warning" not in printed.err
    run("wdsr", "eval", *data, "--ckpt_path", tmp_path / "a/last.ckpt", "--val_fraction", 0)
    assert "are also training images" in capsys.readouterr().err
    run("wdsr", "train", *TINY_WDSR, *data, "--eval_data_dir", photos, "--num_steps", 0, "--output", tmp_path / "b")
    assert "about 100% of the scored images" in capsys.readouterr().err


def test_easier_validation_data_does_not_replace_the_best_checkpoint(photos, tmp_path, capsys):
    """At a learning rate of 0 the weights stay, so only the data could make a later score better."""
    noise = np.random.default_rng(0).integers(0, 256, (48, 48, 3), np.uint8)
    write_png(tmp_path / "val/a.png", noise)
    line = [*TINY_WDSR, "--data_dir", photos, "--eval_data_dir", tmp_path / "val", "--lr", 0, "--resume"]
    assert run("wdsr", "train", *line, "--num_steps", 1, "--output", tmp_path / "run") == 0
    shutil.rmtree(tmp_path / "val")
    write_png(tmp_path / "val/a.png", 0 * noise + 110)
    assert run("wdsr", "train", *line, "--num_steps", 2, "--output", tmp_path / "run") == 0
    hard, easy = (line["psnr"] for line in read_metrics(tmp_path / "run") if "psnr" in line)
    assert easy > hard + 3 and saved_step(tmp_path / "run/best.ckpt") == 1
    assert load_checkpoint(tmp_path / "run/last.ckpt").header["progress"]["best_score"] == easy
    assert "the validation data has changed" in capsys.readouterr().err
