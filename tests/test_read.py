"""`mszoo read`, with the shipped weights."""

import json

import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw, ImageFont
from rapidfuzz.distance import Levenshtein

from helpers import words
from mszoo.pipelines import read

LEFT = [
    "The river rose through the night, and by",
    "morning the lower road was under water.",
    "Farmers moved their cattle up the hill, as",
    "their parents had done forty years before.",
    "Nobody in the village was hurt this time.",
]
RIGHT = [
    "The council will meet on Friday at noon",
    "to decide how the bridge can be repaired.",
    "Engineers say that the work would take",
    "about nine weeks, and cost some $48,500.",
    "Until then, a ferry leaves every half hour.",
]
RECEIPT = [("Coffee beans", "12.95"), ("Milk", "2.40"), ("Brown sugar", "3.15"), ("TOTAL", "18.50")]


def draw(placed, size):
    page = Image.new("RGB", size, "white")
    for x, y, text in placed:  # the shipped weights were not trained on this font
        ImageDraw.Draw(page).text((x, y), text, "black", ImageFont.load_default(18))
    return page


def receipt():
    rows = [[(20, 20 + 30 * n, item), (230, 20 + 30 * n, price)] for n, (item, price) in enumerate(RECEIPT)]
    return draw([cell for row in rows for cell in row], (300, 160))


RECEIPT_TEXT = "\n".join(map(" ".join, RECEIPT))


@pytest.fixture(scope="module")
def reader():
    return read.load()


def test_two_tilted_columns_are_read_one_after_the_other(reader):
    placed = [(x, 110 + 24 * n, line) for x, lines in ((30, LEFT), (410, RIGHT)) for n, line in enumerate(lines)]
    page = reader(draw(placed, (800, 340)).rotate(12, Image.Resampling.BICUBIC, fillcolor="white"))
    assert len(page.lines) == 10 and Levenshtein.normalized_distance(page.text, "\n".join(LEFT + RIGHT)) < 0.03


@pytest.mark.parametrize("turns", range(4))
def test_a_receipt_is_read_row_by_row_whichever_way_it_lies(turns, reader):
    image = np.rot90(np.array(receipt()), turns)
    page = reader(image)
    assert page.text == RECEIPT_TEXT and page.rotation == -90 * turns % 360

    # Every pixel of ink lies in a polygon, and a polygon starts at its text's top left.
    polygons = [region.points for line in page.lines for region in line]
    covered = shapely.union_all([shapely.Polygon(points).buffer(2) for points in polygons])
    assert shapely.contains_xy(covered, *np.nonzero(image[..., 0] < 128)[::-1]).all()
    along = polygons[0][1] - polygons[0][0]
    assert np.sign(np.round(along / np.abs(along).max())).tolist() == [[1, 0], [0, -1], [-1, 0], [0, 1]][turns]


def test_an_image_without_text_gives_no_lines(reader):
    assert reader(np.full((60, 80, 3), 200, np.uint8)).text == reader(np.zeros((1, 1, 3), np.uint8)).text == ""


def test_the_command_prints_each_page_of_a_pdf_and_writes_json(tmp_path, capsys):
    second = draw([(20, 20, "Thank you")], (300, 160))
    receipt().save(tmp_path / "a.pdf", save_all=True, append_images=[second], resolution=200, quality=95)
    read.main(words(tmp_path / "a.pdf", "--output", tmp_path / "out"))
    heading = f"==> {tmp_path}/a.pdf#page=%d <=="
    assert capsys.readouterr().out == f"{heading % 1}\n{RECEIPT_TEXT}\n{heading % 2}\nThank you\n"
    regions = json.loads((tmp_path / "out/a_page001.json").read_text())
    cells = [(number, text) for number, row in enumerate(RECEIPT, 1) for text in row]
    assert [(each["line"], each["text"]) for each in regions] == cells
    assert all(0.6 <= each["score"] <= 1 and np.shape(each["points"]) == (4, 2) for each in regions)
