"""What each labelling tool means by what it writes."""

import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mszoo.common.errors import UserError
from mszoo.toolkit.data.problems import tolerating
from mszoo.toolkit.labels import ANY_CLASS
from mszoo.toolkit.labels.data_yaml import DataYaml
from mszoo.toolkit.labels.formats import KEYPOINT_FORMATS
from mszoo.toolkit.labels.parsing import read_xml
from mszoo.toolkit.labels.sets import LabelledFolder
from mszoo.toolkit.labels.yolo import read_yolo
from mszoo.toolkit.text.labels import read_label_files

SIDES = "<xmin>10</xmin><ymin>10</ymin><xmax>50</xmax><ymax>30</ymax>"
VOC = f"<annotation><object><name>人</name><bndbox>{SIDES}</bndbox></object></annotation>"


def read_labelled(root, split, **options):
    return LabelledFolder(root, **options).read(split)


def photo(path, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (100, 50)).save(path, exif=exif)


def read(folder, name, content, orientation=1, **options):
    photo(folder / "a.jpg", orientation)
    content = json.dumps(content) if isinstance(content, dict) else content
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    (labelled,) = read_labelled(folder, "train", **options)
    return labelled


def coco(*records, size=(100, 50), **more):
    images = [{"id": 0, "file_name": "a.jpg", "width": size[0], "height": size[1]}]
    records = [{"image_id": 0, "category_id": 0, **record} for record in records]
    return {"images": images, "categories": [{"id": 0, "name": "a"}], "annotations": records, **more}


def drawn(label, points, group=None, kind="rectangle"):
    return {"label": label, "points": points, "group_id": group, "shape_type": kind}


def test_label_studio_scales_boxes_by_the_rotated_size_and_polygons_by_the_stored_size(tmp_path):
    box = {"bbox": [5, 60, 20, 30], "segmentation": []}  # 10% to 50% across, and 60% to 90% down
    polygon = {"bbox": [10, 30, 40, 15], "segmentation": [[10, 30, 50, 30, 50, 45]]}  # the same percentages
    labelled = read(tmp_path, "result.json", coco(box, polygon, info={"contributor": "Label Studio"}), orientation=6)
    assert labelled.upright and labelled.size == (50, 100)
    np.testing.assert_allclose([shape.box for shape in labelled.shapes], [[5, 60, 20, 30]] * 2)


@pytest.mark.parametrize(("size", "upright"), [((100, 50), False), ((50, 100), True), ((0, 0), True)])
def test_other_tools_show_the_rotation_by_their_size(tmp_path, size, upright):
    assert read(tmp_path, "x.json", coco({"bbox": [5, 5, 9, 9]}, size=size), orientation=6).upright == upright


def test_an_upside_down_image_follows_the_clear_cases(tmp_path):
    photo(tmp_path / "b.jpg", 3)
    photo(tmp_path / "a.jpg", 6)
    for name in "ab":
        (tmp_path / f"{name}.json").write_text(json.dumps({"shapes": [], "imageWidth": 100, "imageHeight": 50}))
    assert [each.upright for each in read_labelled(tmp_path, "train")] == [False, False]


@pytest.mark.parametrize(("licence", "is_crowd"), [({"name": "", "id": 0, "url": ""}, False), ({"id": 1}, True)])
def test_cvats_masks_are_no_crowds(tmp_path, licence, is_crowd):
    mask = {"bbox": [5, 5, 9, 9], "iscrowd": 1, "segmentation": {"counts": [1, 2], "size": [50, 100]}}
    assert read(tmp_path, "x.json", coco(mask, licenses=[licence])).shapes[0].ignored == is_crowd


def test_cvats_masks_ellipses_and_skeletons(tmp_path):
    content = """<annotations><image name="a.jpg">
        <mask label="a" rle="0, 4" left="1" top="2" width="3" height="4"/>
        <ellipse label="a" cx="50" cy="25" rx="20" ry="10" rotation="90"/>
        <skeleton label="b">
            <points label="x" outside="0" occluded="1" points="3.5,4"/><points label="y" outside="1" points="5,6"/>
        </skeleton></image></annotations>"""
    boxes = [shape.box for shape in read(tmp_path, "x.xml", content).shapes]
    np.testing.assert_allclose(boxes, [[1, 2, 3, 4], [40, 5, 20, 40]])
    (person,) = read(tmp_path, "x.xml", content, formats=KEYPOINT_FORMATS).shapes
    assert person.keypoints.tolist() == [[3.5, 4, 1], [5, 6, 0]] and person.category["keypoints"] == ["x", "y"]


def test_labelme_joins_a_group_and_ignores_a_region(tmp_path):
    pieces = [drawn("a", [[1, 1], [5, 5]], 0), drawn("a ", [[3, 20], [9, 30]], 0), drawn("b", [[2, 2], [4, 4]], 0)]
    others = [drawn("__ignore__", [[50, 5], [60, 9]]), drawn("_background_", [[0, 0], [9, 9]])]
    shapes = read(tmp_path, "a.json", {"shapes": pieces + others}).shapes
    assert [(shape.name, shape.box, shape.ignored) for shape in shapes] == [
        ("a", [1, 1, 8, 29], False),
        ("b", [2, 2, 2, 2], False),
        (ANY_CLASS, [50, 5, 10, 4], True),
    ]


@pytest.mark.parametrize("groups", [(0, 1), (None, None)])
def test_labelme_ties_joints_by_group_or_else_by_box(tmp_path, groups):
    boxes = [drawn("person", [[0, 0], [40, 40]], groups[0]), drawn("person", [[30, 0], [90, 40]], groups[1])]
    joints = [drawn("eye", [[5, 6]], groups[0], "point"), drawn("eye", [[70, 8]], groups[1], "point")]
    persons = read(tmp_path, "a.json", {"shapes": joints + boxes}, formats=KEYPOINT_FORMATS).shapes
    assert [(each.box[0], each.keypoints.tolist()) for each in persons] == [(0, [[5, 6, 2]]), (30, [[70, 8, 2]])]
    with pytest.raises(UserError, match="lies in 2 boxes"):
        read(tmp_path, "a.json", {"shapes": [*boxes, drawn("ear", [[35, 5]], kind="point")]}, formats=KEYPOINT_FORMATS)


@pytest.mark.parametrize("line", ["0.0 0.3 0.4 0.4 0.4", "0.000e+00 3.000e-01 4.000e-01 4.000e-01 4.000e-01"])
def test_yolo_as_numpy_writes_it(tmp_path, line):
    (shape,) = read(tmp_path, "a.txt", line).shapes
    assert (shape.name, shape.box) == ("0", pytest.approx([10, 10, 40, 20]))


@given(st.integers(0, 30), st.sampled_from(["", " ", "\n", "\0", "-", ".", "1e999", "9" * 400, "nan", "中"]))
def test_an_edited_yolo_line_gives_finite_numbers_or_a_message(tmp_path_factory, place, piece):
    path, line = tmp_path_factory.getbasetemp() / "yolo.txt", "0 0.5 0.5 0.2 0.2 0.5 0.5 2"
    path.write_text(line[:place] + piece + line[place + 1 :])
    with contextlib.suppress(UserError):
        for shape in read_yolo(path, DataYaml(path, joints=1)):
            assert np.isfinite(shape.keypoints).all() and np.isfinite(shape.points).all()


@pytest.mark.parametrize(
    ("written", "text"),
    [('4" ROLLER', '4" ROLLER'), ('"EDEEMED', '"EDEEMED'), ('"NO 1, JALAN"', "NO 1, JALAN"), ('"3"" X"', '3" X')],
)
def test_sroies_quotes_are_text_and_a_spreadsheets_are_not(tmp_path, written, text):
    (tmp_path / "a.csv").write_text(f"1,2,9,2,9,8,1,8,{written}\n1,2,9,2,9,8,1,8,next")
    assert [word.text for word in read_label_files([tmp_path / "a.csv"], "auto")[0][0]] == [text, "next"]


@pytest.mark.parametrize("encoding", ["GBK", "UTF-16", "UTF-8"])
def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path, encoding):
    content = f'<?xml version="1.0" encoding="{encoding}"?>{VOC}'.encode(encoding)
    assert read(tmp_path, "a.xml", content).shapes[0].name == "人"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml", VOC.encode("gbk")),
        ("a.json", '{"shapes": [], "imagePath": "人.jpg"}'.encode("gbk")),
        ("a.txt", "0 0.3 0.4 0.4 0.4".encode("utf-16")),
    ],
)
def test_text_that_is_not_utf_8_is_the_cause_that_ends_a_check(tmp_path, name, content):
    with tolerating(), pytest.raises(UserError, match=rf"{name}, line 1: the text is not UTF-8; save"):
        read(tmp_path, name, content)


def test_xml_entities_are_never_expanded(tmp_path):
    (tmp_path / "other.txt").write_text("text")
    (tmp_path / "a.xml").write_text(f'<!DOCTYPE a [<!ENTITY b SYSTEM "{tmp_path}/other.txt">]><a>&b;</a>')
    with pytest.raises(UserError, match="has a DOCTYPE"):
        read_xml(tmp_path / "a.xml")
