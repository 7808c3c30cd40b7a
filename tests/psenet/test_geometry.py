"""Labels, crops, expansion and decoding."""

import collections
import time

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from helpers import reference_case
from mszoo.psenet.src.config import Config
from mszoo.psenet.src.dataset import Crops
from mszoo.psenet.src.decode import Decoding, decode, prepare
from mszoo.psenet.src.expand import expand
from mszoo.psenet.src.targets import draw_targets, shrink
from mszoo.toolkit.images.files import write_png
from mszoo.toolkit.text.labels import Word
from mszoo.toolkit.text.samples import TextSample


def rectangle(left, top, width, height):
    return Word(np.array([(0, 0), (width, 0), (width, height), (0, height)], float) + np.array([left, top]))


def perfect_logits(words, size):
    return draw_targets(words, size, 7, 0.4)[0] * np.float32(20) - 10


def test_labels_match_the_authors(shared):
    case, _, arrays = reference_case("psenet_labels")
    for image, *packed in zip(case["images"], arrays["maps"], arrays["training_mask"], strict=True):
        words = [Word(np.reshape(word["polygon"], (-1, 2)), ignored=word["ignore"]) for word in image["words"]]
        for ours, theirs in zip(draw_targets(words, (720, 1280), 7, 0.4), packed, strict=True):
            np.testing.assert_array_equal(ours, np.unpackbits(theirs, axis=-1))


def test_expansion_matches_the_authors(shared):
    arrays = reference_case("psenet_expand")[2]
    for kernels, min_area, labels in zip(arrays["kernels"], arrays["min_area"], arrays["labels"], strict=True):
        np.testing.assert_array_equal(expand(kernels > 0, min_area), labels)


def expand_by_queue(kernels):
    labels = ndimage.label(kernels[-1])[0]
    queue = collections.deque(zip(*np.nonzero(labels), strict=True))
    for kernel in kernels[-2::-1]:
        carried = collections.deque()
        while queue:
            y, x = queue.popleft()
            near = [(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)]
            won = [p for p in near if min(p) >= 0 and max(p) < len(kernel) and kernel[p] and not labels[p]]
            for pixel in won:
                labels[pixel] = labels[y, x]
            queue.extend(won)
            if not won:
                carried.append((y, x))
        queue = carried
    return labels


@given(st.integers(0, 10**6))
def test_expansion_equals_a_plain_queue_on_noise(seed):
    kernels = np.random.default_rng(seed).random((4, 16, 16)) < np.reshape([0.9, 0.6, 0.5, 0.1], (4, 1, 1))
    np.testing.assert_array_equal(expand(kernels, 0), expand_by_queue(kernels & kernels[0]))


def test_sixty_words_expand_within_the_limit():
    words = [rectangle(x, y, 180, 50) for x in range(20, 1200, 205) for y in range(10, 700, 70)]
    kernels, times = perfect_logits(words, (736, 1280)) > 0, []
    for _ in range(5):
        started = time.thread_time()
        assert expand(kernels, 5).max() == 60
        times.append(time.thread_time() - started)
    assert min(times) < 0.3


def test_touching_words_stay_apart_and_thresholds_decide_on_small_ones():
    logits = perfect_logits([rectangle(5, 5, 60, 20), rectangle(5, 26, 60, 20), rectangle(80, 5, 9, 9)], (64, 96))
    found = decode(logits, (64, 96), Decoding(min_area=200))
    assert [each.points.tolist() for each in found] == [[[5, y], [65, y], [65, y + 20], [5, y + 20]] for y in (5, 26)]
    assert len(decode(logits, (64, 96), Decoding(min_area=16))) == 3
    assert decode(-np.abs(logits), (64, 96), Decoding()) == []


def test_a_polygon_follows_curved_text():
    arc = cv2.ellipse2Poly((64, 70), (55, 55), 0, 180, 360, 15), cv2.ellipse2Poly((64, 70), (35, 35), 0, 180, 360, 15)
    points = np.concatenate([arc[0], arc[1][::-1]])
    (found,) = decode(perfect_logits([Word(points)], (96, 128)), (96, 128), Decoding(outline="polygon"))
    assert cv2.contourArea(found.points.astype(np.int32)) == pytest.approx(cv2.contourArea(points), rel=0.05)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 5)), min_size=3, max_size=6))
def test_no_tiny_or_degenerate_word_vanishes(points):
    assert len(shrink(np.array(points, np.int32), 0.4)) >= 3
    assert draw_targets([Word(np.array(points))], (32, 32), 7, 0.4)[0].any(axis=(1, 2)).all()


@given(st.integers(90, 900), st.integers(90, 900), st.sampled_from(["short", "long", "square"]))
def test_polygons_come_back_in_the_images_own_pixels(height, width, fit):
    image, decoding = np.zeros((height, width, 3), np.uint8), Decoding(fit=fit, test_size=256)
    image[height // 2 : height - 9, width // 2 : width - 9] = 255
    scaled, covered = prepare(image, decoding)
    (found,) = decode(np.stack([scaled[..., 0] - np.float32(127)] * 2), covered, decoding)
    # A polygon runs through the corners of its first and last cells, as the authors' does, and is then cut off.
    pixel = max(np.divide(covered, scaled.shape[:2]).max(), 1)
    np.testing.assert_allclose(
        found.points[[0, 2]], [(width // 2, height // 2), (width - 10, height - 10)], atol=1.5 * pixel + 1
    )


@pytest.mark.parametrize(("scaling", "around"), [("paper", "text"), ("test_size", "word")])
def test_labels_stay_on_their_word_and_stay_binary(tmp_path, scaling, around):
    image = np.zeros((200, 300, 3), np.uint8)
    image[60:111, 40:191] = 255
    write_png(tmp_path / "a.png", image)
    config = Config(crop_size=128, test_size=200, scaling=scaling, crop_around=around)
    crops, shared_pixels, all_pixels = (
        Crops([TextSample(tmp_path / "a.png", [rectangle(40, 60, 150, 50)])], config),
        0,
        0,
    )
    for seed in range(20):
        crop, maps, _ = crops.sample(0, np.random.default_rng(seed))
        assert maps.shape == (7, 128, 128) and maps.max() <= 1 and (maps[-1] <= maps[0]).all()
        shared_pixels += ((crop[0] > 127) & (maps[0] > 0)).sum()
        all_pixels += ((crop[0] > 127) | (maps[0] > 0)).sum()
    assert shared_pixels > 0.95 * all_pixels
