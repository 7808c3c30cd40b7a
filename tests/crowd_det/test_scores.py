"""The scores against the authors' scorer and worked cases, and the files of results."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mszoo.common import UserError
from mszoo.crowd_det import eval as eval_script
from mszoo.crowd_det.src import metrics
from mszoo.crowd_det.src.boxes import from_xywh
from mszoo.crowd_det.src.config import EvalConfig
from mszoo.crowd_det.src.results import read_results
from mszoo.crowd_det.src.samples import BoxSample


def row_of_boxes(count):
    return from_xywh([[20 * number, 0, 10, 30] for number in range(count)])


def result(persons, found, ignored=()):
    rows = np.column_stack([found, np.linspace(0.99, 0.95, len(found))])
    return metrics.results_of(sample_of("a.jpg", persons, ignored), {"person": rows}, None)


def sample_of(name, persons, ignored=(), **more):
    boxes = np.vstack([persons, np.reshape(ignored, (-1, 4))])
    return BoxSample(Path(name), boxes, np.full(len(boxes), "person"), np.arange(len(boxes)) >= len(persons), **more)


def score(images):
    return metrics.score(images, ["person"])


@pytest.mark.parametrize("name", ["crowdhuman_5", "citypersons_200"])
def test_the_scores_are_the_authors(shared, name):
    known = json.loads((shared / "reference/crowd_det_scores.json").read_text())["sets"][name]
    scores = eval_script.score(
        EvalConfig(predictions=shared / known["detections_file"], labels=shared / known["truth"])
    )
    assert [scores[key] for key in ("ap", "mr", "ji")] == pytest.approx(
        [known[k] for k in ("AP", "MR", "JI")], abs=1e-6
    )
    assert (scores["persons"], scores["images"]) == (known["persons"], known["pictures"])


@given(st.integers(1, 150))
def test_a_perfect_result_loses_only_the_first_step_of_ap_and_no_cap_cuts_a_crowd(count):
    scores = score([result(row_of_boxes(count), row_of_boxes(count))])
    assert [scores[key] for key in ("ap", "mr", "ji", "ap50")] == pytest.approx([1 - 1 / count, 0, 1, 1])


def test_of_tied_thresholds_the_one_nearest_to_a_half_is_chosen():
    boxes = np.array(row_of_boxes(1), float)
    for box_score, threshold in ((0.95, 0.5), (0.35, 0.3)):
        found = {"person": metrics.Result(boxes, boxes[:0], boxes, np.array([box_score]))}
        assert metrics.best_threshold([found]) == threshold
    assert metrics.best_threshold([result(row_of_boxes(1), row_of_boxes(1) + 100)]) is None


def test_a_detection_in_an_ignore_region_is_set_aside_and_one_outside_is_false():
    persons, stray = row_of_boxes(2), [100, 100, 110, 130]
    found = np.array([persons[0], stray, persons[1]])
    assert score([result(persons, found, [90, 90, 200, 200])])["ap50"] == pytest.approx(1)
    scores = score([result(persons, found)])
    assert [scores[key] for key in ("ap", "ji", "ap50")] == pytest.approx([7 / 24, 2 / 3, (51 + 50 * 2 / 3) / 101])


def test_no_detections_and_images_without_boxes_have_scores():
    scores = score([result(row_of_boxes(3), row_of_boxes(0)), result(row_of_boxes(0), row_of_boxes(0))])
    assert [scores[key] for key in ("ap", "mr", "ji", "ap50")] == [0, 1, 0, 0]
    with pytest.raises(UserError, match="nothing to score"):
        score([result(row_of_boxes(0), row_of_boxes(1))])


SCENES = [sample_of(f"{n:012}.jpg", row_of_boxes(1), size=(20, 99)) for n in (1, 2)]
BOX = {"bbox": [0, 0, 10, 30], "score": 0.5}
LINE = {"ID": "000000000002", "height": 20, "width": 99, "dtboxes": [{"box": [0, 0, 10, 30], "score": 0.5}]}


@pytest.mark.parametrize("content", [[BOX | {"image_id": 2}], [BOX | {"file_name": "x/000000000002.png"}], LINE])
def test_every_kind_of_result_finds_its_image_and_is_clipped(tmp_path, messages, content):
    (tmp_path / "a.json").write_text(json.dumps(content))
    first, second = (image["person"] for image in read_results(tmp_path / "a.json", SCENES))
    assert (first.boxes.tolist(), second.boxes.tolist()) == ([], [[0, 0, 10, 20]])
    assert "no record for 1 of the images" in messages.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([BOX | {"image_id": 3}], "record 1: no labelled images are called 0+3"),
        ([BOX | {"image_id": 1, "category_id": kind} for kind in (1, 2)], "category_id 1, category_id 2, and"),
        ([{"image_id": 1, "bbox": [9, 9, -4, 4], "score": 1}], "x, y, width and height"),
        ([BOX | {"image_id": 1, "score": float("nan")}], "score must be a finite number"),
        ({"ID": "000000000001", "dtboxes": []}, "line 1: 'height' is missing"),
    ],
)
def test_results_that_do_not_fit_are_refused(tmp_path, content, message):
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match=message):
        read_results(tmp_path / "a.json", SCENES)
