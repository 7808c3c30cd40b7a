"""Small datasets that repeat what users of labelling tools bring, each through its model's own way of finding data."""

import importlib

import numpy as np
import pytest

from helpers import words
from mszoo.common.errors import UserError
from mszoo.crowd_det.src.architecture import Task
from mszoo.crowd_det.src.config import EvalConfig
from mszoo.crowd_det.src.data import find_scored_samples


def find(model, folder, **options):
    train = importlib.import_module(f"mszoo.{model}.train")
    data = train.find_data(train.configure(preset="demo", data_dir=folder, **options))
    return data.training, data.validation


@pytest.mark.parametrize(
    ("case", "trains", "validates", "boxes", "ignored"),
    [
        ("yolo-split-by-lists", 8, 2, 16, 0),
        ("voc-imagesets", 3, 1, 6, 0),
        ("labelme-groups", 1, 0, 1, 1),
        ("cvat-coco-masks", 1, 0, 4, 0),
        ("cvat-xml-other-class-mask", 1, 0, 2, 0),
        ("yolo-float-class", 1, 0, 1, 0),
        ("gbk-voc-declared", 4, 0, 8, 0),
    ],
)
def test_boxes(shared, case, trains, validates, boxes, ignored):
    training, held_out = find("crowd_det", shared / "cases" / case)
    assert (len(training), len(held_out)) == (trains, validates)
    assert [sum(len(getattr(each, kind)) for each in training) for kind in ("objects", "ignored")] == [boxes, ignored]


@pytest.mark.parametrize(("case", "count"), [("yolo-split-by-lists", 10), ("voc-imagesets", 4)])
def test_a_stored_run_keeps_the_images_that_it_had(shared, case, count):
    training, held_out = find("crowd_det", shared / "cases" / case, split_version=1)
    assert (len(training), len(held_out)) == (count, 0)


def test_a_background_image_is_scored(shared):
    samples = find_scored_samples(shared / "cases/cvat-yolo-backgrounds", EvalConfig(), Task())
    assert [len(each.objects) for each in samples] == [1, 0]


def test_label_studios_labels_lie_on_the_white_rectangle(shared):
    folder = shared / "cases/label-studio-phone"
    (boxes,), (text,) = find("crowd_det", folder)[0], find("psenet", folder)[0]
    (person,), _ = find("simple_pose", folder)[0]
    assert boxes.objects.tolist() == [[40, 60, 140, 200]] and text.words[0].points[2].tolist() == [140, 200]
    assert person.joints.tolist() == [[50, 70, 2], [130, 190, 2]]
    for sample in (boxes, text, person):
        rows, columns = np.nonzero(sample.read_image().mean(axis=2) > 200)
        np.testing.assert_allclose([columns.min(), rows.min(), columns.max(), rows.max()], [40, 60, 140, 200], atol=2)


@pytest.mark.parametrize(("case", "joints"), [("label-studio-joints-paths", 3), ("labelme-joints-by-group", 5)])
def test_keypoints(shared, case, joints):
    persons, skeleton = find("simple_pose", shared / "cases" / case)[0]
    assert (len(persons), len({person.image_path for person in persons}), len(skeleton.names)) == (8, 4, joints)
    left, right = (skeleton.names.index(name) for name in ("left_wrist", "right_wrist"))
    assert skeleton.mirror[left] == right and all(each.joints[left, 0] > each.joints[right, 0] for each in persons)


def test_a_text_detector_takes_a_group_as_one_word(shared):
    (sample,), _ = find("psenet", shared / "cases/labelme-groups")
    assert [word.ignored for word in sample.words] == [False, True]


def test_the_check_ends_on_the_encoding(shared, tmp_path, capsys):
    with pytest.raises(UserError, match=r"000000\.json, line 6: the text is not UTF-8"):
        find("ctpn", shared / "cases/labelme-saved-as-gbk")
    options = "--preset", "demo", "--data_dir", shared / "cases/labelme-saved-as-gbk", "--output", tmp_path
    with pytest.raises(SystemExit):
        importlib.import_module("mszoo.ctpn.train").main(words(*options, "--check_data"))
    assert "000000.json, line 6: the text is not UTF-8" in capsys.readouterr().err.splitlines()[-1]
