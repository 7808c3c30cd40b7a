"""Pascal VOC's XML: one file for each image."""

from typing import Any

from .parsing import LabelFile, blame, read_each, read_xml
from .records import Labelled, Shape, as_name, as_path, as_points, as_size, rectangle


def read_voc(file: LabelFile) -> list[Labelled]:
    root = read_xml(file)
    with blame(file):
        shapes = read_each(_shape, root.findall("object"), f"{file}, object")
        size = as_size(root.findtext("size/width"), root.findtext("size/height"))
        return [Labelled(as_path(root.findtext("filename") or file.stem), shapes, file, size)]


def _shape(element: Any) -> Shape:
    sides = {side.tag: side.text for side in element.findall("bndbox/*")}
    points = rectangle([sides[name] for name in ("xmin", "ymin", "xmax", "ymax")])
    if polygon := element.findall("polygon/*"):  # Roboflow adds x1, y1, x2, ...
        points = as_points([number.text for number in polygon])
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return Shape(as_name(element.findtext("name", "")), points, ignored=difficult)
