"""Reading and writing pictures. Each is decoded once, by Pillow."""

import contextlib
import math
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from ..errors import UserError, first_line
from ..files import result_file
from ..log import warn_once

__all__ = [
    "MAX_PIXELS",
    "Picture",
    "as_picture",
    "as_rgb",
    "image_size",
    "is_turned",
    "read_picture",
    "read_reduced",
    "read_rgb",
    "resized",
    "side_by_side",
    "write_png",
]

Picture = np.ndarray | Image.Image | str | os.PathLike[str]
MAX_PIXELS = 150_000_000
# Content decides, not the suffix. The list keeps out formats that Pillow hands to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "TIFF", "WEBP", "GIF", "AVIF")
_MAX_PNG_TEXT_BYTES = 64 * 2**20  # Photoshop's history can pass Pillow's own limit of 1 MB
_TAG, _TURN = ExifTags.Base, Image.Transpose
_UPRIGHT = {  # by EXIF orientation; those from 5 on swap width and height
    **{2: _TURN.FLIP_LEFT_RIGHT, 3: _TURN.ROTATE_180, 4: _TURN.FLIP_TOP_BOTTOM},
    **{5: _TURN.TRANSPOSE, 6: _TURN.ROTATE_270, 7: _TURN.TRANSVERSE, 8: _TURN.ROTATE_90},
}


def image_size(path: Path, upright: bool = True) -> tuple[int, int]:
    """Read a picture's height and width from its header, as `read_picture` would give them."""
    with _open(path) as image:
        return image.size if upright and _orientation(image) >= 5 else image.size[::-1]


def is_turned(path: Path) -> bool:
    """Tell from its header whether a picture is stored otherwise than it is shown."""
    with _open(path) as image:
        return _orientation(image) > 1


def read_picture(path: Path, upright: bool = True) -> Image.Image:
    """Read a picture as 8-bit RGB, or RGBA if it has transparency. `upright` turns it as its EXIF tag says."""
    with _open(path) as file:
        return _to_8_bit_colour(file, path, upright)


def read_rgb(path: Path, upright: bool = True) -> np.ndarray:
    """Read a picture as uint8 of (height, width, 3). What is transparent lies on white."""
    return _on_white(read_picture(path, upright))


def read_reduced(path: Path, shrink: float, upright: bool = True) -> tuple[np.ndarray, int]:
    """Read a picture that is about to be made `shrink` times smaller. Also returns how much smaller it is already.

    A JPEG decodes faster at a half, a quarter or an eighth of its size.
    """
    with _open(path) as file:
        # A last, partial block would come first in a turned picture, and shift all the others.
        turned = upright and _orientation(file) > 1
        fitting = (n for n in (8, 4, 2) if n <= min(shrink, *file.size) and not (turned and math.gcd(*file.size) % n))
        width, factor = file.width, next(fitting, 1)
        drafted = file.draft(None, (file.width // factor, file.height // factor)) if factor > 1 else None
        return _on_white(_to_8_bit_colour(file, path, upright)), round(width / drafted[1][2]) if drafted else 1


def as_picture(picture: Picture) -> Image.Image:
    """Take what a caller gives a model as `read_picture` takes a file."""
    if isinstance(picture, str | os.PathLike):
        return read_picture(Path(picture))
    if isinstance(picture, np.ndarray):
        if picture.dtype != np.uint8 or picture.ndim < 2 or picture.shape[2:] not in ((), (3,), (4,)):
            raise UserError(f"a picture must be uint8 of (height, width, 3), not {picture.dtype} of {picture.shape}")
        picture = Image.fromarray(picture)
    if not isinstance(picture, Image.Image):
        raise UserError(f"a picture is a uint8 RGB array, a Pillow image or a path, and not {type(picture).__name__}")
    if not 0 < picture.width * picture.height <= MAX_PIXELS:
        raise UserError(f"a picture of {picture.width}x{picture.height} is empty, or over {MAX_PIXELS:,} pixels")
    return _to_8_bit_colour(picture, "the picture", upright=True)


def as_rgb(picture: Picture) -> np.ndarray:
    """Take what a caller gives a model as `read_rgb` takes a file."""
    return _on_white(as_picture(picture))


def resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (height, width) bilinearly, or by averaging from twice that size on, where pixels would be skipped."""
    is_large = image.shape[0] >= 2 * size[0] and image.shape[1] >= 2 * size[1]
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if is_large else cv2.INTER_LINEAR)


def write_png(path: Path, picture: np.ndarray | Image.Image) -> None:
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    with result_file(path) as draft:
        image.save(draft, "PNG", compress_level=3)


def side_by_side(pictures: Sequence[np.ndarray], gap: int = 4) -> np.ndarray:
    """Join RGB pictures of one height, with white between them."""
    padded = [np.pad(picture, ((0, 0), (0, gap), (0, 0)), constant_values=255) for picture in pictures]
    return np.concatenate(padded, axis=1)[:, :-gap]


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    orientation = Image.Image.getexif(image).get(_TAG.Orientation)  # PNG's own getexif would decode the whole file
    return orientation if orientation in _UPRIGHT else 1


def _to_8_bit_colour(file: Image.Image, source: object, upright: bool) -> Image.Image:
    tags = getattr(file, "tag_v2", {})  # a TIFF's
    bits = tags.get(_TAG.BitsPerSample, (16,))
    if tags.get(_TAG.PlanarConfiguration) == 2 and len(bits) > 1 and bits[0] > 8:
        raise UserError(f"{source} keeps each colour's {bits[0]} bits in a plane of its own; save it interleaved")
    if getattr(file, "is_animated", False) and file.format != "MPO" and not file.tell():  # a phone's MPO adds a preview
        warn_once(f"{source} has several pages or frames, and only the first is read; save each as a picture")
    orientation = _orientation(file) if upright else 1
    file.load()
    image = file
    if image.mode.startswith("I;16") or (image.mode == "I" and file.format == "PPM"):
        levels = np.asarray(image) * (255 / (2 ** bits[0] - 1))  # convert() would clip
        if levels.max() < 16:
            warn_once(f"{source} uses under a sixteenth of its {bits[0]} bits, and so is nearly black; save it with 8")
        is_inverted = tags.get(_TAG.PhotometricInterpretation) == 0
        image = Image.fromarray(np.rint(255 - levels if is_inverted else levels).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise UserError(f"{source} has 32-bit or signed samples of unknown range; save it with 8 or 16 bits")
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        keeps_profile = image.mode in ("RGB", "RGBA", "P")
        image = image.convert(mode)
        if not keeps_profile:  # it describes the colour space that was left
            image.info.pop("icc_profile", None)
    if orientation > 1:
        image = image.transpose(_UPRIGHT[orientation])
        for name in ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"):  # or it would be turned again
            image.info.pop(name, None)
    image.format = file.format
    return image


def _on_white(image: Image.Image) -> np.ndarray:
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return np.asarray(image)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_TEXT_BYTES)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # about sizes, which are checked here, and odd metadata
            with Image.open(path, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise UserError(too_large)
                yield image
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except Image.UnidentifiedImageError:
        raise UserError(f"{path} cannot be read as a picture ({', '.join(_FORMATS)}); convert or remove it") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise UserError(f"{path} cannot be read as a picture ({first_line(error)}); replace or remove it") from None
