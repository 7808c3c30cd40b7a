"""Lines, columns and tilt."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mszoo.toolkit.text import Detection, find_lines, find_tilt, level_boxes
from mszoo.toolkit.text.finder import in_reading_order

HEIGHT, PITCH, SPACE = 20, 26, 5


def paragraph(rng, left, top, width, count, justified=False):
    """Return the boxes of running text, line by line."""
    lines = []
    for y in top + PITCH * np.arange(count):
        ends = np.cumsum(rng.integers(15, 85, width // 15) + SPACE) - SPACE
        ends = ends[ends <= width]
        starts = np.r_[0, ends[:-1] + SPACE]
        shifts = np.linspace(0, (width - ends[-1]) * justified, len(ends))
        lines.append([[left + a, y, left + b, y + HEIGHT] for a, b in zip(starts + shifts, ends + shifts, strict=True)])
    return lines


def assert_found(lines, degrees, rng):
    boxes = np.array([box for line in lines for box in line], float)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    polygons = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) @ [[cos, sin], [-sin, cos]]
    polygons = (polygons + rng.uniform(-0.7, 0.7, polygons.shape)).round()
    order = rng.permutation(len(polygons))
    assert find_tilt(polygons) == pytest.approx(degrees, abs=0.7)
    found = find_lines(level_boxes(polygons[order], find_tilt(polygons)))
    expected = np.split(np.arange(len(boxes)), np.cumsum([len(line) for line in lines])[:-1])
    assert [order[line].tolist() for line in found] == [line.tolist() for line in expected]


@given(st.integers(0, 10**6), st.floats(-40, 40), st.integers(1, 3), st.booleans())
def test_columns_between_a_title_and_a_footnote(seed, degrees, columns, justified):
    rng, width = np.random.default_rng(seed), 450
    page = columns * (width + 30) - 30
    lines = [[[page / 2 - 300, 0, page / 2 + 300, 40]]]
    for column in range(columns):
        lines += paragraph(rng, column * (width + 30), 70 + rng.integers(12), width, rng.integers(8, 12), justified)
    assert_found([*lines, [[0, 400, page, 420]]], degrees, rng)


@given(st.integers(0, 10**6), st.floats(-15, 15))
def test_a_receipt_and_a_table_are_read_row_by_row(seed, degrees):
    rng = np.random.default_rng(seed)
    lines = paragraph(rng, 0, 0, 300, 12)
    for line in lines:
        top = line[0][1]
        line += [[right - rng.integers(30, 70), top, right, top + HEIGHT] for right in (400, 490, 580, 670)]
    assert_found(lines, degrees, rng)


def test_a_table_with_two_wide_columns_keeps_its_amounts_in_their_rows():
    rng = np.random.default_rng(0)
    names, things = paragraph(rng, 0, 0, 300, 6, True), paragraph(rng, 340, 0, 300, 6, True)
    rows = [[*name, *thing, [690, name[0][1], 750, name[0][3]]] for name, thing in zip(names, things, strict=True)]
    assert_found(rows, 0, rng)


def test_two_addresses_do_not_divide_the_table_far_below_them():
    rng = np.random.default_rng(0)
    left, right = (paragraph(rng, x, 0, 300, 5, True) for x in (0, 600))
    table = [[[0, y, 60, y + HEIGHT], [840, y, 900, y + HEIGHT]] for y in (700, 800)]
    assert_found([*(a + b for a, b in zip(left, right, strict=True)), *table], 0, rng)


def test_a_title_whose_space_lies_over_the_gutter_stays_whole():
    rng, title = np.random.default_rng(0), [[200, 0, 452, 60], [477, 0, 700, 60]]
    assert_found([title, *paragraph(rng, 0, 80, 450, 9, True), *paragraph(rng, 480, 80, 450, 9, True)], 0, rng)


def test_a_vertical_banner_does_not_tilt_the_level_words():
    boxes = [[0, 0, 40, 400], *([x, y, x + 110, y + 40] for x in (60, 180, 300) for y in (100, 160))]
    assert find_tilt(list(np.array(boxes)[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2))) == pytest.approx(0)


def test_a_tall_word_does_not_swallow_the_lines_beside_it():
    boxes = np.array([[0, 0, 30, 100], [40, 10, 90, 30], [100, 10, 150, 30], [40, 70, 90, 90]])
    assert find_lines(boxes) == [[1, 2], [0], [3]]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=5), st.integers(-3, 3), st.randoms())
def test_level_words_come_in_reading_order_on_sloping_lines(lengths, slope, random):
    corners = np.array([[0, 0], [40, 0], [40, 15], [0, 15]])
    places = [(50 * n + 7 * row, 40 * row + slope * n) for row, count in enumerate(lengths) for n in range(count)]
    words = [Detection(corners + place, order) for order, place in enumerate(places)]
    assert [word.score for word in in_reading_order(random.sample(words, len(words)))] == list(range(len(words)))
    assert in_reading_order([]) == []
