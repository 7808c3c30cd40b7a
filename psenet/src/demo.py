"""Demo data: words rendered onto photographs, laid out and labelled as ICDAR 2015 is."""

from pathlib import Path

import cv2
import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from mszoo.toolkit.demo import (
    HELD_OUT_PHOTOS,
    TRAINING_PHOTOS,
    background,
    paint,
    photos_without_text,
    random_font,
    random_word,
)

HEIGHT, WIDTH = 192, 256
_SPLITS = (
    ("ch4_training_images", "ch4_training_localization_transcription_gt", TRAINING_PHOTOS, 300),
    ("ch4_test_images", "Challenge4_Test_Task1_GT", HELD_OUT_PHOTOS, 40),
)


def write_demo_data(folder: Path) -> None:
    for split, (images, labels, names, count) in enumerate(_SPLITS):
        photos = photos_without_text(names)
        (folder / images).mkdir()
        (folder / labels).mkdir()
        for number in range(1, count + 1):
            image, lines = draw_page(photos, np.random.default_rng([split, number]))
            Image.fromarray(image).save(folder / images / f"img_{number}.jpg", quality=90)
            (folder / labels / f"gt_img_{number}.txt").write_text("".join(f"{line}\n" for line in lines))


def draw_page(photos: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    """Return an image, and the lines of its label file."""
    image, lines = background(photos, (HEIGHT, WIDTH), rng), []
    room = shapely.box(0, 0, WIDTH - 1, HEIGHT - 1)
    for _ in range(10):
        text = random_word(rng)
        ink = _render(text, random_font(rng))
        height, width = ink.shape
        placing = cv2.getRotationMatrix2D((0, 0), rng.uniform(-20, 20), 1)
        placing[:, 2] = rng.uniform((0, 0), (WIDTH - 40, HEIGHT - 15))
        corners = np.rint([[0, 0, 1], [width, 0, 1], [width, height, 1], [0, height, 1]] @ placing.T).astype(int)
        if not room.contains(shapely.Polygon(corners)):
            continue
        room -= shapely.Polygon(corners).buffer(3)
        image = paint(image, cv2.warpAffine(ink, placing, (WIDTH, HEIGHT)), rng)
        lines.append(",".join([*map(str, corners.ravel()), text]))
    return image, lines


def _render(text: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    left, top, right, bottom = map(int, font.getbbox(text))
    ink = Image.new("L", (right - left + 4, bottom - top + 4))
    ImageDraw.Draw(ink).text((2 - left, 2 - top), text, fill=255, font=font)
    return np.asarray(ink)
