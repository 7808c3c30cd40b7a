"""Reading, writing and transforming images and videos."""

from .augment import change_saturation, jitter_colours, read_warped, warp
from .files import (
    MAX_PIXELS,
    ImageLike,
    as_pil_image,
    as_rgb,
    image_size,
    read_reduced,
    read_rgb,
    resized,
    side_by_side,
    write_png,
)
from .finding import SUFFIXES, find_files, find_images, is_hidden, walk_files
from .video import FrameRange, VideoFrame, read_video

__all__ = [
    "MAX_PIXELS",
    "SUFFIXES",
    "FrameRange",
    "ImageLike",
    "VideoFrame",
    "as_pil_image",
    "as_rgb",
    "change_saturation",
    "find_files",
    "find_images",
    "image_size",
    "is_hidden",
    "jitter_colours",
    "read_reduced",
    "read_rgb",
    "read_video",
    "read_warped",
    "resized",
    "side_by_side",
    "walk_files",
    "warp",
    "write_png",
]
