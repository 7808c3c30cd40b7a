"""Reading, writing and transforming images and videos."""

from .augment import change_saturation, jitter_colours, read_warped, warp
from .captions import with_caption, write_caption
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
from .finding import SUFFIXES, find_files, find_images, is_hidden
from .video import FrameRange, VideoFrame, read_video
