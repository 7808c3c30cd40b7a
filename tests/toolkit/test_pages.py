"""Every page of a PDF, a TIFF or an animation. Pillow writes the files."""

import json

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from mszoo.common.errors import UserError
from mszoo.toolkit.images import as_rgb, read_rgb
from mszoo.toolkit.predict import MediaOptions, annotate, find_inputs, image_reader

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
NOISE = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)


def save(path, pages, **options):
    pages[0].save(path, save_all=True, append_images=pages[1:], **options)
    return path


def save_tiff(path, pages):
    """Write pages that each have tags of their own."""
    with TiffImagePlugin.AppendingTiffWriter(path, new=True) as file:
        for image, options in pages:
            image.save(file, "TIFF", **options)
            file.newFrame()
    return path


def predict(*inputs, output):
    outputs = MediaOptions(inputs=inputs, output=output).plan()
    annotate(outputs, lambda source, image: (image, [{"file": str(source)}]), "things")


def pages_of(path):
    return [as_rgb(image) for image in map(image_reader(), find_inputs([path], path.parent / "out"))]


@pytest.mark.parametrize("name", ["a.pdf", "扫描 1.TIF", "a.gif", "a.webp", "a.png"])
def test_every_page_gets_a_result(name, tmp_path, messages):
    (tmp_path / "in").mkdir()
    options = {"a.pdf": {"resolution": 200}, "a.webp": {"lossless": True}}.get(name, {})
    path = save(tmp_path / "in" / name, [Image.new("RGB", (50, 25), colour) for colour in COLOURS], **options)
    predict(path.parent, output=tmp_path / "out")
    assert len(list((tmp_path / "out").iterdir())) == 6 and "WARNING" not in messages.text
    for page, colour in enumerate(COLOURS, 1):
        result = tmp_path / f"out/{path.stem}_page00{page}.png"
        np.testing.assert_allclose(read_rgb(result), np.full((25, 50, 3), colour), atol=3)
        assert json.loads(result.with_suffix(".json").read_text()) == [{"file": f"{path}#page={page}"}]
    with pytest.raises(UserError, match="several pages"):
        as_rgb(path)


def test_a_page_reads_as_it_does_in_a_file_of_its_own(tmp_path):
    colour, grey = Image.fromarray(NOISE), NOISE[..., 0].astype(np.uint16)
    pages = [(colour.convert(mode), {}) for mode in ("RGB", "P", "CMYK", "L")]
    pages += [(colour.convert("1"), {"compression": "group4"}), (colour, {"tiffinfo": {274: 6}})]
    pages += [(Image.fromarray(grey * 257), {}), (Image.fromarray(grey * 16), {})]
    pages += [(Image.fromarray(grey * 257), {"tiffinfo": {262: 0}}), (Image.fromarray(NOISE[..., [0, 1, 2, 0]]), {})]
    for page, read in zip(pages, pages_of(save_tiff(tmp_path / "all.tif", pages)), strict=True):
        np.testing.assert_array_equal(read, read_rgb(save_tiff(tmp_path / "one.tif", [page])))


def test_a_thumbnail_is_no_page_and_one_page_keeps_its_name(tmp_path):
    thumbnail = Image.new("RGB", (2, 2)), {"tiffinfo": {254: 1}}
    tiff = save_tiff(tmp_path / "a.tif", [thumbnail, (Image.fromarray(NOISE), {})])
    predict(tiff, save(tmp_path / "b.pdf", [Image.new("RGB", (72, 36))]), output=tmp_path / "out")
    np.testing.assert_array_equal(read_rgb(tmp_path / "out/a.png"), NOISE)
    assert read_rgb(tmp_path / "out/b.png").shape == (100, 200, 3)


def test_a_file_past_a_limit_or_damaged_costs_only_itself(tmp_path, messages):
    dot = Image.new("1", (1, 1))
    save(tmp_path / "long.tif", [dot] * 1001)
    save(tmp_path / "poster.pdf", [dot], resolution=0.01)
    save(tmp_path / "good.tif", [dot] * 2)
    (tmp_path / "bad.pdf").write_text("%PDF-1.4")
    with pytest.raises(UserError, match="3 of 5"):
        predict(tmp_path, output=tmp_path / "out")
    for cause in ("long.tif is over the limit of 1,000 pages", "poster.pdf is over the limit of 150", "bad.pdf cannot"):
        assert cause in messages.text
    assert len(list(tmp_path.glob("out/good_page*.png"))) == 2


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's, about the missing tags
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_tiff_that_is_cut_short_never_passes_as_whole(compression, tmp_path):
    content = save(tmp_path / "a.tif", [Image.fromarray(NOISE)] * 3, compression=compression).read_bytes()
    for length in range(0, len(content) - 32, 13):  # the end is padding
        (tmp_path / "a.tif").write_bytes(content[:length])
        with pytest.raises(UserError):
            pages_of(tmp_path / "a.tif")
