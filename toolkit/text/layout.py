"""From the polygons of words to lines in reading order, on a page that may be tilted and may have columns."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

LEFT, TOP, RIGHT, BOTTOM = range(4)
# These are in multiples of a word's height.
_GUTTER_WIDTH = 0.6
_COLUMN_WIDTH = 10  # a narrower column is taken for a table's, and a table is read row by row
_COLUMN_LINES = 3
_LONG_ASPECT = 1.8  # a shorter word does not show its direction
_COLUMN_FILL = 0.2  # the fraction of a gutter's height that the fuller column must fill
_TILT_WINDOW = 15  # degrees


def find_tilt(polygons: Sequence[np.ndarray]) -> float:
    """Return the direction of most of the text, in degrees clockwise from level, between -90 and 90."""
    rectangles = [cv2.minAreaRect(points.astype(np.float32))[1:] for points in polygons]
    long = [(sides, degrees) for sides, degrees in rectangles if max(sides) > _LONG_ASPECT * min(sides) > 0]
    if not long:
        return 0.0
    angles = np.array([degrees + 90 * (height > length) for (length, height), degrees in long])
    lengths, thicknesses = np.sort([sides for sides, _ in long])[:, ::-1].T
    # Each whole degree gets the votes of the words near it, so that a vertical banner does not pull on level text.
    offsets = (angles - np.arange(180)[:, None] + 90) % 180 - 90
    best = int((np.maximum(_TILT_WINDOW - np.abs(offsets), 0) @ lengths).argmax())
    weights = (np.abs(offsets[best]) < _TILT_WINDOW) * lengths**2 / thicknesses
    return float((best + np.average(offsets[best], weights=weights) + 90) % 180 - 90)


def level_boxes(polygons: Sequence[np.ndarray], tilt: float) -> np.ndarray:
    """Return each polygon's left, top, right and bottom, as they are once the page is rotated to be level."""
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    rotated = (points @ [[cos, -sin], [sin, cos]] for points in polygons)
    return np.array([[*points.min(axis=0), *points.max(axis=0) + 1] for points in rotated]).reshape(-1, 4)


def find_lines(boxes: np.ndarray) -> list[list[int]]:
    """Group the indices of level boxes into lines. Lines go from the top, and columns and words from the left."""
    return [block[line].tolist() for block in _blocks(boxes) for line in _lines_of_block(boxes[block])]


def _blocks(boxes: np.ndarray) -> Iterator[np.ndarray]:
    """Divide the words at gutters: into what is above the two columns, each column, and what is below."""
    waiting = [np.arange(len(boxes))]
    while waiting:
        block = waiting.pop()
        if gutter := _find_gutter(boxes[block]):
            x, top, bottom = gutter
            across, down = (boxes[block, :2] + boxes[block, 2:]).T / 2
            beside = (top <= down) & (down <= bottom)
            waiting += [
                block[part] for part in (down > bottom, beside & (across > x), beside & (across <= x), down < top)
            ]
        else:
            yield block


def _find_gutter(boxes: np.ndarray) -> tuple[float, float, float] | None:
    """Return the middle, the top and the bottom of the tallest blank strip that has running text on both sides."""
    if len(boxes) < 2 * _COLUMN_LINES:
        return None
    height = float(np.median(boxes[:, BOTTOM] - boxes[:, TOP]))
    width, step = _GUTTER_WIDTH * height, height / 8
    # A title has wider spaces than the text, and they are no gutter. A tall initial is no title.
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    growth = np.maximum(heights - height, 0) * (widths > heights) * _GUTTER_WIDTH / 2
    boxes, strips = boxes + growth[:, None] * (-1, 0, 1, 0), set()
    for left in np.unique(np.ceil(boxes[:, RIGHT] / step)) * step:
        crossing = boxes[(boxes[:, LEFT] < left + width) & (boxes[:, RIGHT] > left)]
        crossing = crossing[np.argsort(crossing[:, TOP])]
        tops = np.r_[boxes[:, TOP].min(), np.maximum.accumulate(crossing[:, BOTTOM])]
        bottoms = np.r_[crossing[:, TOP], boxes[:, BOTTOM].max()]
        tall = bottoms - tops > _COLUMN_LINES * height
        strips |= {(left + width / 2, top, bottom) for top, bottom in zip(tops[tall], bottoms[tall], strict=True)}

    middles = (boxes[:, TOP] + boxes[:, BOTTOM]) / 2
    for x, top, bottom in sorted(strips, key=lambda strip: (strip[1] - strip[2], strip)):
        spans = boxes[(top <= middles) & (middles <= bottom)][:, [LEFT, RIGHT]] - x
        on_right = spans.mean(axis=1) > 0
        counts = [_count_running_lines(side, height) for side in (spans[on_right], -spans[~on_right, ::-1])]
        # Two addresses at the top of an invoice must not divide the tables far below them.
        if min(counts) >= _COLUMN_LINES and max(counts) * height >= _COLUMN_FILL * (bottom - top):
            return x, top, bottom
    return None


def _count_running_lines(spans: np.ndarray, height: float) -> float:
    """Return in about how many lines the words fill a column's width. `spans` are their distances from the gutter."""
    if not len(spans):
        return 0
    step = height / 4
    starts, ends = np.rint((spans - spans.min()) / step).astype(int).T
    lines_at = np.cumsum(np.bincount(starts, minlength=ends.max() + 1) - np.bincount(ends))
    width = round(_COLUMN_WIDTH * height / step)
    if len(lines_at) <= width or not lines_at[:width].all():
        return 0
    # A narrow column further out, with a word in most rows, holds the amounts or the dates of a table.
    inked = np.flatnonzero(lines_at)
    columns = np.split(inked, np.flatnonzero(np.diff(inked) > _GUTTER_WIDTH * height / step) + 1)
    is_table = any(len(each) < width and lines_at[each].max() > 0.7 * lines_at[:width].max() for each in columns)
    return 0 if is_table else float(lines_at[:width].mean())


def _lines_of_block(boxes: np.ndarray) -> list[list[int]]:
    """A word joins the line whose last word shares most of its height, so a line may bend."""
    lines: list[list[int]] = []
    last = np.zeros_like(boxes)  # the last word of each line
    for index in np.argsort(boxes[:, LEFT], kind="stable").tolist():
        (left, top, right, bottom), ends = boxes[index], last[: len(lines)]
        shared = np.minimum(ends[:, BOTTOM], bottom) - np.maximum(ends[:, TOP], top)
        lower, higher = (bound(ends[:, BOTTOM] - ends[:, TOP], bottom - top) for bound in (np.minimum, np.maximum))
        is_beside = ends[:, RIGHT] < (left + right) / 2
        fits = np.where(is_beside & (shared > lower / 2) & (shared > higher / 3), shared / higher, 0)
        line = int(fits.argmax()) if fits.any() else len(lines)
        if line == len(lines):
            lines.append([])
        lines[line].append(index)
        last[line] = boxes[index]
    return sorted(lines, key=lambda line: np.median(boxes[line, TOP] + boxes[line, BOTTOM]))
