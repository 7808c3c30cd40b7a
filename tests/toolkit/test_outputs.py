"""Which inputs predict.py finds, what it calls their results, and what one odd input costs."""

import os
import threading

import cv2
import numpy as np
import pytest
from PIL import Image

from mszoo.common.errors import UserError
from mszoo.toolkit.images.augment import warp
from mszoo.toolkit.images.finding import find_images
from mszoo.toolkit.predict import MediaOptions, Result, Source, media
from mszoo.toolkit.predict.outputs import finish_good_files
from mszoo.toolkit.text.labels import Word
from mszoo.toolkit.text.results import score_results, write_results
from mszoo.toolkit.text.samples import TextSample


def touch(root, files):
    for name in files.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("files", "inputs", "results"),
    [
        ("in/a.b.jpg in/sub/a.b.jpg in/out/old.png", "in", "a.b.png sub/a.b.png"),
        ("in/x.jpg in/x.png in/y.jpg", "in", "x.jpg.png x.png.png y.png"),
        ("in/X.JPG in/x.bmp", "in", "X.JPG.png x.bmp.png"),
        ("in/x.jpg in/x.mov in/sub/y.avi in/sub/y.mkv", "in", "x.png x.mp4 sub/y.avi.mp4 sub/y.mkv.mp4"),
        ("a/x.jpg b/x.jpg b/y.jpg", "a b", "a/x.png b/x.png y.png"),
        ("a/x.jpg", "a a/x.jpg a/../a/x.jpg", "x.png"),
        ("in/boxes.jpg", "in", "boxes.jpg.png"),
    ],
)
def test_every_input_gets_a_result_of_its_own(files, inputs, results, tmp_path):
    touch(tmp_path, files)
    output = tmp_path / "in/out"
    planned = MediaOptions(inputs=[tmp_path / name for name in inputs.split()], output=output).plan(reserved=["boxes"])
    assert list(planned.values()) == [output / name for name in results.split()]


def test_a_result_never_lands_on_its_input(tmp_path):
    touch(tmp_path, "a.png")
    with pytest.raises(UserError, match="would overwrite"):
        MediaOptions(inputs=[tmp_path / "a.png"], output=tmp_path).plan()


def test_the_check_sheet_is_not_data(tmp_path):
    touch(tmp_path, "a.png check_data.png sub/check_data.png")
    assert find_images(tmp_path) == [tmp_path / "a.png"]


def test_a_librarys_error_costs_one_input_and_a_full_disk_ends_the_batch():
    done = []

    def work(item):
        if item == "full":
            raise OSError("No space left on device")
        done.append(cv2.resize(np.zeros((len(item), 1)), (1, 1)))

    with pytest.raises(UserError, match="1 of 3"):
        finish_good_files(work, ["a", "", "b"])
    with pytest.raises(OSError, match="No space"):
        finish_good_files(work, ["full", "a"])
    assert len(done) == 2


def test_the_next_image_is_read_and_the_last_is_written_while_the_network_works(tmp_path, monkeypatch):
    first, second = Source(tmp_path / "a"), Source(tmp_path / "b")
    second_is_read, second_has_begun, written = threading.Event(), threading.Event(), []
    monkeypatch.setattr(media, "image_reader", lambda: lambda source: source == second and second_is_read.set())
    monkeypatch.setattr(media, "write_png", lambda target, _: written.append((target, second_has_begun.wait(30))))

    def predict(source, image):
        assert second_is_read.wait(30)
        if source == second:
            second_has_begun.set()
        return Result(image)

    media.predict_files({first: "A", second: "B"}, predict)
    assert written == [("A", True), ("B", True)]


def test_the_last_write_cannot_fail_unseen(tmp_path):
    Image.new("RGB", (2, 2)).save(source := tmp_path / "a.png")
    with pytest.raises(FileExistsError):
        media.predict_files({Source(source): source / "b.png"}, lambda _, image: Result(image))


def test_a_panorama_is_warped_as_a_small_image_is():
    rng = np.random.default_rng(0)
    panorama = np.zeros((40, 40_000), np.uint8)
    panorama[:, -100:] = end = cv2.blur(rng.integers(0, 256, (40, 100), np.uint8), (3, 3))
    for degrees in rng.uniform(-180, 180, 5):
        matrix = cv2.getRotationMatrix2D((80, 20), degrees, 1.5) - [[0, 0, 60], [0, 0, 0]]
        shifted = np.column_stack([matrix[:, :2], matrix @ (-39_900, 0, 1)])
        np.testing.assert_allclose(warp(panorama, shifted, (30, 50)), cv2.warpAffine(end, matrix, (50, 30)), atol=3)
    ramp = np.tile(np.arange(40_000, dtype=np.float32), (4, 1))
    whole = warp(ramp, np.array([[0.01, 0, 0], [0, 1, 0]]), (2, 400))
    np.testing.assert_allclose(whole[1, 1:], np.arange(1, 400) * 100, atol=0.5)


def test_a_name_that_is_not_utf8_survives_a_submission(tmp_path):
    image, points = tmp_path / os.fsdecode(b"caf\xe9.jpg"), np.array([[0, 0], [9, 0], [9, 9], [0, 9]])
    write_results(tmp_path / "results.zip", [image], [[points]])
    assert score_results(tmp_path / "results.zip", [TextSample(image, [Word(points, "word")])])["recall"] == 1
