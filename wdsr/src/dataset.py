"""Training patches."""

import functools
import hashlib
import mmap
import shutil
import zlib
from pathlib import Path

import numpy as np

from mszoo.common.distributed import Ranks
from mszoo.common.errors import UserError
from mszoo.common.files import atomic, cache_folder
from mszoo.common.log import log
from mszoo.toolkit.data import Sample, keep_good
from mszoo.toolkit.images import side_by_side
from mszoo.toolkit.options import part_of

from .config import Config
from .degradation import Degradation
from .pairs import Pair

_DISK_RESERVE = 5 * 10**9  # bytes that the cache leaves for checkpoints


class Patches:
    """The training set.

    A sample is one random patch in low and high resolution, float32 (3, height, width) in 0..255.
    """

    def __init__(self, pairs: list[Pair], config: Config, ranks: Ranks) -> None:
        self.size, self.augment, self.caches = config.patch_size, not config.no_augment, config.ext != "img"
        self.degradation = part_of(config, Degradation)
        sides = dict(keep_good(lambda pair: (pair, min(pair.low_size())), pairs))
        pairs, self.pairs = list(sides), [pair for pair in sides if sides[pair] >= self.size]
        self.cached: dict[Pair, list[tuple[Path, tuple[int, ...], int]]] = {}  # each array's file, shape and offset
        needed = f"a patch ({self.size * config.scale} pixels a side)"
        if not self.pairs:
            raise UserError(f"all {len(pairs)} training pictures are smaller than {needed}; lower --patch_size")
        if len(self.pairs) < len(pairs):
            kept = set(self.pairs)
            small = [pair.high for pair in pairs if pair not in kept]
            log.warning(
                "left out %d of %d pictures, smaller than %s, such as %s", len(small), len(pairs), needed, small[0]
            )
        if config.ext == "reset":
            for pair in self.pairs:
                for path in _cache_files(pair):
                    path.unlink(missing_ok=True)
            ranks.wait_for_all()  # or one rank could delete what another has begun to read

    def __len__(self) -> int:
        return len(self.pairs)

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        pair = self.pairs[index]
        low, high = self._read(pair)
        top, left = (rng.integers(side - self.size + 1) for side in low.shape[:2])
        turns, mirror = (rng.integers(4), rng.integers(2)) if self.augment else (0, 0)
        size, scale = self.size, pair.scale

        def turned(patch: np.ndarray) -> np.ndarray:
            patch = np.rot90(patch[:, ::-1] if mirror else patch, turns)
            return np.ascontiguousarray(patch.transpose(2, 0, 1), np.float32)

        truth = high[top * scale : (top + size) * scale, left * scale : (left + size) * scale]
        return turned(self.degradation.degraded_patch(low, top, left, size, rng)), turned(truth)

    def files(self) -> list[Path]:
        return [pair.high for pair in self.pairs]

    def draw(self, sample: Sample) -> np.ndarray:
        """Put the input, with its pixels enlarged, beside the truth."""
        low, high = (planes.transpose(1, 2, 0).astype(np.uint8) for planes in sample)
        scale = len(high) // len(low)
        return side_by_side([low.repeat(scale, axis=0).repeat(scale, axis=1), high], gap=1)

    def _read(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """Read a pair through the cache, since decoding a 2K picture takes far longer than training on a patch of it.

        The pixels are mapped from the cache folder: all workers and ranks share them, and the system
        drops them when memory is short.
        """
        if not self.caches:
            return pair.read()
        try:
            if pair not in self.cached:  # finding the files and parsing their headers takes longer than cutting a patch
                arrays = {path: np.load(path, mmap_mode="r") for path in _cache_files(pair)}
                self.cached[pair] = [(path, array.shape, array.offset) for path, array in arrays.items()]
            low, high = (_mapped(*place) for place in self.cached[pair])
            return low, high
        except (OSError, ValueError, EOFError, TypeError):
            files, images = _cache_files(pair), pair.read()
        try:
            files[0].parent.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(files[0].parent).free < _DISK_RESERVE:
                raise OSError(f"under {_DISK_RESERVE // 10**9} GB are free in {cache_folder()}")
            for path, image in zip(files, images, strict=True):
                with atomic(path) as draft:
                    np.save(draft, image)
        except OSError as error:
            log.warning("cannot cache decoded pictures (%s), so loading is slower; set MSZOO_CACHE", error)
            self.caches = False
        return images


def _mapped(path: Path, shape: tuple[int, ...], offset: int) -> np.ndarray:
    with path.open("rb", buffering=0) as file:
        return np.ndarray(shape, np.uint8, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), offset)


@functools.cache
def _recipe() -> int:
    """Return a checksum of the code that makes a pair, so that an edited copy is not served the original's cache."""
    return zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in ("pairs.py", "bicubic.py")))


def _cache_files(pair: Pair) -> tuple[Path, Path]:
    """Return a pair's cache files, named by its sources' paths, sizes and times so that a change is decoded again."""
    try:
        stats = {path.absolute(): path.stat() for path in (pair.high, pair.low) if path}
    except OSError as error:
        raise UserError(f"{error.filename} can no longer be read: {error.strerror}") from None
    identity = [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()]
    key = hashlib.sha256(ascii((identity, pair.scale, _recipe())).encode()).hexdigest()[:32]
    folder = cache_folder() / "decoded"
    return folder / f"{key}-low.npy", folder / f"{key}-high.npy"
