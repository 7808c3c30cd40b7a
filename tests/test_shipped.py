"""The weights that come with the zoo: their size, their scores, and a first result on a photograph."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest
import skimage
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from helpers import ROOT, words
from mszoo import crowd_det, ctpn, psenet, raft_gma, simple_pose
from mszoo.common.distributed import Ranks
from mszoo.crowd_det.src import config as crowd_config
from mszoo.crowd_det.src.architecture import Task
from mszoo.crowd_det.src.data import find_scored_samples
from mszoo.crowd_det.src.evaluate import BoxValidation
from mszoo.pipelines import people
from mszoo.psenet.src import config as psenet_config
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import write_png
from mszoo.toolkit.text import find_scored_samples as find_text_samples
from mszoo.toolkit.text.detection import evaluate
from mszoo.toolkit.text.labels import Word
from mszoo.toolkit.text.scoring import score

FILES = sorted(ROOT.glob("*/weights/*.ckpt"))


def test_they_are_small_enough_to_ship_and_each_is_described():
    sizes = [file.stat().st_size for file in FILES]
    assert len(sizes) == 10 and max(sizes) <= 10e6 and sum(sizes) <= 40e6
    assert [file for file in FILES if f"`{file.name}`" not in file.with_name("README.md").read_text()] == []


def scores(capsys, model, *options):
    importlib.import_module(f"mszoo.{model}.eval").main(words(*options, "--json"))
    printed = capsys.readouterr()
    assert f"{model} uses its shipped weights, because no others were given:" in printed.err
    return json.loads(printed.out)


def test_psenet_keeps_its_score_on_five_streets(shared):
    pages = find_text_samples(shared / "data/text/icdar2015", psenet_config.EvalConfig())
    chosen = sorted(pages, key=lambda page: -sum(not word.ignored for word in page.words))[:5]
    assert evaluate(psenet.load(), chosen, "iou")["hmean"] == pytest.approx(0.780, abs=0.015)


def test_ctpn_finds_the_lines_of_a_drawn_receipt():
    receipt, lines = Image.new("RGB", (400, 768), "white"), []
    pen, font = ImageDraw.Draw(receipt), ImageFont.truetype(font_manager.findfont("DejaVu Sans Mono"), 18)
    texts = (
        "CORNER BAKERY",
        "12 Harbour Road, Unit 4",
        "Date: 03/11/2018 14:22",
        "2 x Rye loaf",
        "TOTAL 17.40",
        "Thank you",
    )
    for number, text in enumerate(texts):
        pen.text(place := (30 + 9 * number, 60 + 45 * number), text, "black", font)
        left, top, right, bottom = pen.textbbox(place, text, font)
        lines.append(Word(np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float), text))
    found = ctpn.load(test_size=(1024, 1024))(receipt)
    assert score([lines], [[line.points for line in found]], "iou")["hmean"] == 1


def test_simple_pose_scores_what_its_readme_says(shared, capsys):
    found = scores(capsys, "simple_pose", "--data_dir", shared / "data/pose/coco")
    stated = re.search(
        r"ground-truth boxes \| ([\d.]+) \| ([\d.]+)", (ROOT / "simple_pose/weights/README.md").read_text()
    )
    assert [found["pck"], found["ap"]] == pytest.approx(list(map(float, stated.groups())), abs=0.003)


def test_a_joint_that_is_more_likely_wrong_than_right_is_not_drawn():
    finder, blank = simple_pose.load(), np.zeros((64, 64, 3), np.uint8)
    (pose,) = finder(blank)
    pose.joints[:] = 0
    pose.joints[9:11] = (16, 32, 0.45), (48, 32, 0.55)  # the wrists
    drawn = finder.draw(blank, [pose])
    assert drawn[32, 48].any() and not drawn[:, :40].any()


def test_crowd_det_keeps_its_score_on_a_tenth_of_its_validation_images(shared):
    config = crowd_config.EvalConfig()
    scenes = find_scored_samples(shared / "data/persons", config, Task())[::10]
    assert BoxValidation(crowd_det.load().detector, scenes, Ranks()).score()["ap50"] == pytest.approx(0.442, abs=0.01)


def test_raft_keeps_its_error_on_a_real_stereo_pair():
    """Middlebury's motorcycle, at half its size. The left image's disparities are its flow to the right one."""
    left, right = (photo(f"motorcycle_{side}.png")[::2, ::2] for side in ("left", "right"))
    disparity = np.load(Path(skimage.__file__).parent / "data/motorcycle_disp.npz")["arr_0"][::2, ::2]
    errors = np.linalg.norm(raft_gma.load()(left, right) - np.dstack([-disparity / 2, 0 * left[..., 0]]), axis=2)
    assert errors[np.isfinite(disparity)].mean() == pytest.approx(1.31, abs=0.05)


def test_people_needs_only_a_photograph(tmp_path):
    write_png(tmp_path / "portrait.png", photo("astronaut.png"))
    people.main(words(tmp_path / "portrait.png", "--output", tmp_path / "out"))
    person = json.loads((tmp_path / "out/portrait.json").read_text())[0]
    # Model-labelled places in that image. Her left eye is on the right.
    for name, place in {"nose": (224, 125), "left_eye": (246, 103), "right_eye": (203, 101)}.items():
        assert np.hypot(*np.subtract(person["joints"][name][:2], place)) < 20
