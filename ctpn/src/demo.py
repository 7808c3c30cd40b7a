"""Demo data: lines of words rendered onto photographs, laid out and labelled as ICDAR 2013 is."""

from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw

from mszoo.toolkit.demo import (
    HELD_OUT_PHOTOS,
    TRAINING_PHOTOS,
    background,
    paint,
    photos_without_text,
    random_font,
    random_word,
)

HEIGHT, WIDTH = 192, 320
_SPLITS = (("Training", " ", TRAINING_PHOTOS, 400), ("Test", ", ", HELD_OUT_PHOTOS, 40))


def write_demo_data(folder: Path) -> None:
    for seed, (split, separator, names, count) in enumerate(_SPLITS):
        photos = photos_without_text(names)
        images, labels = folder / f"Challenge2_{split}_Task12_Images", folder / f"Challenge2_{split}_Task1_GT"
        images.mkdir()
        labels.mkdir()
        for number in range(1, count + 1):
            image, rows = draw_page(photos, np.random.default_rng([seed, number]))
            Image.fromarray(image).save(images / f"img_{number}.jpg", quality=90)
            (labels / f"gt_img_{number}.txt").write_text("".join(separator.join(row) + "\n" for row in rows))


def draw_page(photos: list[np.ndarray], rng: np.random.Generator) -> tuple[np.ndarray, list[list[str]]]:
    """Return an image, and the fields of each word's label."""
    image, rows = background(photos, (HEIGHT, WIDTH), rng), []
    room = shapely.box(0, 0, WIDTH - 1, HEIGHT - 1)
    for _ in range(10):
        words, font = [random_word(rng) for _ in range(rng.integers(1, 4))], random_font(rng)
        x, y = int(rng.integers(WIDTH - 60)), int(rng.integers(HEIGHT - 15))
        ink = Image.new("L", (WIDTH, HEIGHT))
        pen = ImageDraw.Draw(ink)
        line = shapely.box(*pen.textbbox((x, y), " ".join(words), font))
        if not room.contains(line):
            continue
        room -= line.buffer(6)
        for word in words:
            pen.text((x, y), word, 255, font)
            left, top, right, bottom = map(int, pen.textbbox((x, y), word, font))
            rows.append([*map(str, (left, top, right - 1, bottom - 1)), f'"{word}"'])
            x += int(font.getlength(word + " "))
        image = paint(image, np.asarray(ink), rng)
    return image, rows
