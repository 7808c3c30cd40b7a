"""Reading and writing images."""

import contextlib
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from mszoo.common.errors import UserError, first_line
from mszoo.common.files import result_file
from mszoo.common.log import warn_once

from .pages import page_indices

ImageLike = np.ndarray | Image.Image | str | os.PathLike[str]
"""An image as a caller may give it: an array, a Pillow image or the path of a file."""
MAX_PIXELS = 150_000_000
"""The largest number of pixels that an image may have."""
# Content decides, not the suffix. The list keeps out formats that Pillow hands to other programs.
_FORMATS = ("PNG", "JPEG", "BMP", "PPM", "TIFF", "WEBP", "GIF", "AVIF")
_MAX_PNG_TEXT_BYTES = 64 * 2**20  # Photoshop's history can pass Pillow's own limit of 1 MB
_TAG = ExifTags.Base
_METADATA = ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp")  # each can hold an orientation
_HEIC_START = re.compile(rb"....ftyp(hei|hev|mif1|msf1)", re.DOTALL)


def image_size(path: Path, upright: bool = True) -> tuple[int, int]:
    """Read an image's height and width from its header. With `upright`, return the size after EXIF rotation."""
    return image_sizes(path)[upright]


def image_sizes(path: Path) -> tuple[tuple[int, int], tuple[int, int]]:
    """Read an image's height and width before its EXIF rotation, and after it."""
    with _open(path) as image:
        stored, is_sideways = image.size[::-1], _orientation(image) >= 5
        return stored, stored[::-1] if is_sideways else stored


def read_pil_image(path: Path, upright: bool = True) -> Image.Image:
    """Read an image as 8-bit RGB, or RGBA if it has transparency. `upright` applies its EXIF rotation."""
    with _open(path) as file:
        return _to_8_bit_colour(file, path, upright)


def read_rgb(path: Path, upright: bool = True) -> np.ndarray:
    """Read an image as uint8 of (height, width, 3). Transparent pixels become white."""
    return _on_white(read_pil_image(path, upright))


def read_reduced(path: Path, shrink: float, upright: bool = True) -> tuple[np.ndarray, int]:
    """Read an image that the caller will downscale by `shrink`. Return `(image, factor)`.

    The returned image is `factor` times smaller than the file's image.

    A JPEG decodes faster at 1/2, 1/4 or 1/8 of its size. For other formats the returned factor is 1.
    """
    with _open(path) as file:
        # A last, partial block would come first in a rotated image, and shift all the others.
        rotated = upright and _orientation(file) > 1
        fitting = (n for n in (8, 4, 2) if n <= min(shrink, *file.size) and not (rotated and math.gcd(*file.size) % n))
        width, factor = file.width, next(fitting, 1)
        drafted = None
        if factor > 1 and file.format in ("JPEG", "MPO"):  # the draft of a HEIC is its thumbnail
            drafted = file.draft(None, (file.width // factor, file.height // factor))
        return _on_white(_to_8_bit_colour(file, path, upright)), round(width / drafted[1][2]) if drafted else 1


def as_pil_image(image: ImageLike) -> Image.Image:
    """Convert an array, a Pillow image or a file to an 8-bit RGB or RGBA Pillow image, with EXIF rotation applied."""
    if isinstance(image, str | os.PathLike):
        if len(page_indices(Path(image))) > 1:
            raise UserError(f"{image} has several pages; pass one as a Pillow image, or give the file to predict.py")
        return read_pil_image(Path(image))
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)):
            raise UserError(
                f"an image must be uint8 of shape (height, width, 3), but this array is {image.dtype} of shape "
                f"{image.shape}"
            )
        image = Image.fromarray(image)
    if not isinstance(image, Image.Image):
        raise UserError(f"an image must be a uint8 RGB array, a Pillow image or a path, not {type(image).__name__}")
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise UserError(
            f"the image is {image.width}x{image.height}; it must not be empty, or over {MAX_PIXELS:,} pixels"
        )
    return _to_8_bit_colour(image, "the image", upright=True)


def as_rgb(image: ImageLike) -> np.ndarray:
    """Convert an array, a Pillow image or a file to uint8 of (height, width, 3). Transparent pixels become white."""
    return _on_white(as_pil_image(image))


def resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize to (height, width). Use area averaging to shrink by 2 or more, and bilinear interpolation otherwise."""
    is_large = image.shape[0] >= 2 * size[0] and image.shape[1] >= 2 * size[1]
    return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA if is_large else cv2.INTER_LINEAR)


def write_png(path: Path, image: np.ndarray | Image.Image) -> None:
    """Write an image as a PNG, through `result_file`, which never overwrites a user's own file."""
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    with result_file(path) as draft:
        image.save(draft, "PNG", compress_level=3)


def side_by_side(images: Sequence[np.ndarray], gap: int = 4) -> np.ndarray:
    """Join RGB images of the same height from left to right, with `gap` white pixels between them."""
    padded = [np.pad(image, ((0, 0), (0, gap), (0, 0)), constant_values=255) for image in images]
    return np.concatenate(padded, axis=1)[:, :-gap]


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow always rotates these
        return 1
    orientation = Image.Image.getexif(image).get(_TAG.Orientation, 1)  # PNG's getexif would decode the whole file
    return orientation if orientation in range(1, 9) else 1


def _to_8_bit_colour(file: Image.Image, source: object, upright: bool) -> Image.Image:
    tags = getattr(file, "tag_v2", {})  # a TIFF's
    bits = tags.get(_TAG.BitsPerSample, (16,))
    if tags.get(_TAG.PlanarConfiguration) == 2 and len(bits) > 1 and bits[0] > 8:
        raise UserError(
            f"{source} is a planar TIFF with {bits[0]} bits per channel, which is not supported; save it with "
            "interleaved channels"
        )
    # A phone adds previews to its MPO and HEIC files.
    if getattr(file, "is_animated", False) and file.format not in ("MPO", "HEIF") and not file.tell():
        warn_once(f"{source} has several pages or frames, and only the first is read; save each as an image")
    orientation = _orientation(file) if upright else 1
    is_16_bit_colour = _has_16_bit_colour(file)
    file.load()
    image = file
    if image.mode.startswith("I;16") or (image.mode == "I" and file.format == "PPM"):
        levels = _to_8_bits(np.asarray(image), bits[0])
        is_inverted = tags.get(_TAG.PhotometricInterpretation) == 0
        image = Image.fromarray(255 - levels if is_inverted else levels)
    elif is_16_bit_colour and np.asarray(image).max() < 16:
        image = Image.fromarray(_to_8_bits(_read_16_bit_colour(file), 16))
    elif image.mode in ("I", "F"):
        raise UserError(
            f"{source} has 32-bit or signed pixel values, whose range is unknown; save it with 8 or 16 bits"
        )
    if image.mode != (mode := "RGBA" if image.has_transparency_data else "RGB"):
        keeps_profile = image.mode in ("RGB", "RGBA", "P")
        image = image.convert(mode)
        if not keeps_profile:  # it describes the colour space that was left
            image.info.pop("icc_profile", None)
    if orientation > 1:
        image = image.copy()  # a caller's image stays as it is
        # Pillow would write the other tags back, and fails on those that some cameras give a wrong type.
        image.info = {key: value for key, value in image.info.items() if key not in _METADATA}
        image.getexif()[_TAG.Orientation] = orientation
        ImageOps.exif_transpose(image, in_place=True)
    image.format = file.format
    image.quantization = getattr(file, "quantization", None)  # type: ignore[attr-defined]  # shows a JPEG's quality
    return image


def _to_8_bits(levels: np.ndarray, stored_bits: int) -> np.ndarray:
    """Scale to 8 bits.

    A 16-bit file may hold only 8, 10 or 12 bits, so the depth is guessed from the brightest pixel.
    """
    brightest = int(levels.max())
    bits = next((bits for bits in (8, 10, 12) if stored_bits == 16 and brightest < 2**bits), stored_bits)
    return np.rint(levels * np.float32(255 / (2**bits - 1))).astype(np.uint8)


def _has_16_bit_colour(file: Image.Image) -> bool:
    """Tell whether a file has 16-bit colour. Call it before `load`, which discards the raw mode, such as RGB;16B."""
    if file.mode != "RGB" or file.format not in ("PNG", "TIFF") or not getattr(file, "filename", None):
        return False
    return any(";16" in str(tile.args) for tile in getattr(file, "tile", ()))


def _read_16_bit_colour(file: Image.Image) -> np.ndarray:
    """Read 16-bit colour with OpenCV. Pillow keeps only the high byte, which leaves 4 bits of a 12-bit image."""
    content, page = np.fromfile(file.filename, np.uint8), file.tell()  # type: ignore[attr-defined]
    is_read, pages = cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, range=(page, page + 1))
    if not is_read:
        raise ValueError("its 16-bit colours cannot be decoded")
    return pages[0][..., 2::-1]


def _on_white(image: Image.Image) -> np.ndarray:
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return np.asarray(image)


@contextlib.contextmanager
def _open(path: Path) -> Iterator[Image.Image]:
    too_large = f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_TEXT_BYTES)
    try:
        with Image.open(path, formats=_formats_for(path)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UserError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise UserError(too_large) from None
    except FileNotFoundError:
        raise UserError(f"{path} does not exist; check the path") from None
    except Image.UnidentifiedImageError:
        known = ", ".join([*_FORMATS, "HEIC"])
        raise UserError(f"{path} cannot be read as an image ({known}); convert or remove it") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise UserError(f"{path} cannot be read as an image ({first_line(error)}); replace or remove it") from None


def _formats_for(path: Path) -> tuple[str, ...]:
    with path.open("rb") as stream:
        if not _HEIC_START.match(stream.read(12)):
            return _FORMATS
    import pillow_heif  # here, so that a server which is given no HEIC files need not install it

    pillow_heif.register_heif_opener()
    return (*_FORMATS, "HEIF")
