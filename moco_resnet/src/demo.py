"""Demo data in CIFAR-10's format: grey patches of six photographs, to be told apart by their texture."""

from pathlib import Path

import cv2
import numpy as np

from mszoo.toolkit.demo import photo

CLASSES = ("brick.png", "grass.png", "gravel.png", "page.png", "ihc.png", "coins.png")
_SPLITS = (("data_batch_1.bin", 0, 0.7, 1800), ("test_batch.bin", 0.7, 1, 300))  # each has its own part of a photo


def write_demo_data(folder: Path) -> None:
    greys = [cv2.cvtColor(photo(name), cv2.COLOR_RGB2GRAY) for name in CLASSES]
    (folder / "batches.meta.txt").write_text("".join(f"{Path(name).stem}\n" for name in CLASSES))
    for seed, (name, start, end, count) in enumerate(_SPLITS):
        parts = [grey[:, int(start * grey.shape[1]) : int(end * grey.shape[1])] for grey in greys]
        rng, labels = np.random.default_rng(seed), np.arange(count) % len(CLASSES)
        (folder / name).write_bytes(b"".join(bytes([label]) + _patch(parts[label], rng).tobytes() for label in labels))


def _patch(grey: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cut a random uint8 patch (3, 32, 32). All are equally bright, or a short run would learn only brightness."""
    side = rng.integers(40, 72)
    top, left = rng.integers(np.subtract(grey.shape, side))
    patch = cv2.resize(grey[top : top + side, left : left + side], (32, 32), interpolation=cv2.INTER_AREA)
    pattern = (patch - patch.mean()) / (patch.std() + 5)
    return np.stack([128 + 45 * pattern] * 3).clip(0, 255).astype(np.uint8)
