"""The four scripts and the launcher, as users run them."""

import json
import zipfile

import numpy as np
import pytest

from helpers import nchw, read_metrics, run_exported, words
from mszoo.common.errors import UserError
from mszoo.ctpn import eval as eval_script
from mszoo.ctpn import export, train
from mszoo.ctpn.src.demo import draw_page
from mszoo.ctpn.src.lr import build_schedule
from mszoo.ctpn.src.weights import load_network
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import write_png
from mszoo.toolkit.weights.format import load_checkpoint

TINY = words("--backbone", "vgg16", "--width", 4, "--neck_width", 16, "--hidden_size", 8, "--crop_size", 64, 64)
TINY += words("--preset", "demo", "--test_size", 192, 320, "--global_batch_size", 4, "--lr", 0.01, "--warmup_steps", 5)
TINY += words("--samples", 16, "--strip_score", 0.2, "--min_score", 0.2, "--num_steps", 100, "--print_freq", 10)


def parse(*argv):
    return train.configure(words(*argv))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("文字 lines")
    for number in range(13):
        image, rows = draw_page([np.full((200, 400, 3), 60, np.uint8)], np.random.default_rng(number))
        split = folder / ("train" if number < 10 else "test")
        write_png(split / f"{number}.png", image)
        (split / f"gt_{number}.txt").write_text("\n".join(map(" ".join, rows)))
    return folder


@pytest.fixture(scope="module")
def trained(tmp_path_factory, pages):
    folder = tmp_path_factory.mktemp("ctpn")
    train.main(words(*TINY, "--data_dir", pages, "--output", folder))
    return folder


def test_the_loss_falls_and_eval_and_its_submission_give_the_logged_score(trained, pages, tmp_path, capsys):
    first, *_, last, logged = read_metrics(trained)
    assert last["class_loss"] < 0.7 * first["class_loss"]
    assert logged["detections"] and logged["protocol"] == "ICDAR 2013 DetEval"
    weights = ["--ckpt_path", trained / "last.ckpt"]
    for options in ([*weights, "--submission", tmp_path / "a.zip"], ["--predictions", tmp_path / "a.zip"]):
        eval_script.main(words(*options, "--data_dir", pages, "--json"))
        assert json.loads(capsys.readouterr().out) | {"step": 100} == logged
    assert {line.count(b",") for line in zipfile.ZipFile(tmp_path / "a.zip").read("res_10.txt").split()} == {3}
    eval_script.main(words(*weights, "--data_dir", pages, "--protocol", "iou"))
    assert "ICDAR 2015 IoU" in capsys.readouterr().out


@pytest.mark.slow
def test_it_learns_to_find_lines_on_plain_pages(pages, tmp_path):
    train.main(words("--preset", "demo", "--num_steps", 200, "--data_dir", pages, "--output", tmp_path))
    assert read_metrics(tmp_path)[-1]["hmean"] > 0.5


@pytest.mark.long
def test_the_demo_finds_the_lines_on_held_out_pages(tmp_path):
    train.main(words("--output", tmp_path))
    assert read_metrics(tmp_path)[-1]["hmean"] >= 0.7


def test_the_finetune_recipe_keeps_what_it_freezes(trained, pages, tmp_path):
    options = ["--task_type", "Finetune", "--pre_trained", trained / "last.ckpt"]
    options += ["--fine_warmup_step", 0, "--loss_scale", 8, "--num_steps", 2, "--mode", "pynative"]
    train.main(words(*options, "--data_dir", pages, "--output", tmp_path))
    before, after = (load_checkpoint(folder / "last.ckpt").network_weights() for folder in (trained, tmp_path))
    kept = {name for name in before if (before[name] == after[name]).all()}
    assert {name for name in before if "moving" in name} < kept
    assert {name for name in kept if "weight" in name} == {f"backbone.features.{n}.weight" for n in (0, 3, 7, 10)}


def test_mindir_computes_what_the_network_does(trained, tmp_path):
    export.main(
        words(
            "--ckpt_file", trained / "last.ckpt", "--file_name", tmp_path / "a", "--img_height", 48, "--img_width", 80
        )
    )
    image = nchw(photo("coffee.png")[None, :48, :80])
    expected = load_network(trained / "last.ckpt")[0](image).asnumpy()
    np.testing.assert_allclose(run_exported(tmp_path / "a.mindir", image), expected, atol=1e-3)


def test_the_replaced_scripts_command_line_and_schedule():
    line = "--run_distribute=False --rank_id 0 --task_type Finetune --pre_trained shipped:receipts --data_dir d"
    line += " --fine_warmup_ratio 1/4 --max_horizontal_gap 50 --img_width 640 --img_height 576"
    config = parse(*line.split())
    assert (config.epochs, config.max_gap, config.test_size, config.optimizer) == (50, 50, (576, 640), "sgd")
    assert [build_schedule(config, 1300)(step) for step in (0, 300, 800)] == pytest.approx([5e-4 / 4, 5e-4, 2.5e-4])


def test_the_task_type_picks_its_recipe_and_its_keys_of_a_config_file(tmp_path):
    (tmp_path / "z.yaml").write_text(
        "task_type: Pretraining\npre_base_lr: 0.009\nfine_base_lr: 0.005\nflip_ratio: 0.0\nnum_gts: 256\n"
        "anchor_height: [2, 4, 7, 11, 16, 23, 33, 48, 68, 97, 139, 198, 283, 406]\nfile_format: MINDIR\n"
        'keep_ratio: False\neval_image_path: ""\nloss_scale: 1\n'
    )
    common = ["--config_path", tmp_path / "z.yaml", "--pre_trained", "shipped:receipts", "--data_dir", "d"]
    configs = parse(*common), parse(*common, "--task_type", "Finetune", "--resume", "--output", tmp_path / "new")
    assert [(c.lr, c.epochs, c.freeze_bn) for c in configs] == [(0.009, 100, True), (0.005, 50, True)]
    for wrong in (["--preset", "finetune", "--pre_base_lr", 1], ["--pos_iou_thr", 0.6], ["--img_width", 640]):
        with pytest.raises(UserError, match=r"other --task_type|can only be 0\.7|both"):
            parse(*wrong)


@pytest.mark.parametrize("options", ["--task_type Finetune", "--task_type Pretraining --pre_trained=", "--freeze_bn"])
def test_nothing_starts_from_scratch_without_a_word(options):
    with pytest.raises(UserError, match="give --pre_trained"):
        parse(*options.split(), "--data_dir", "d")
