"""Split SROIE's 626 labelled receipts as the shipped weights need them: python split_sroie.py SROIE/data receipts."""

import shutil
import sys
from pathlib import Path

from PIL import Image

LARGE_SIDE, FACTOR = 4000, 4  # decoding such a scan would take longer than training on a crop of it


def split_of(number: int) -> str:
    """Hold out every fifth receipt for the score, and every twenty-fifth for choosing options."""
    return "test" if number % 5 == 0 else "val" if number % 25 == 1 else "train"


def write_downscaled(image: Image.Image, labels: Path, folder: Path) -> None:
    image.reduce(FACTOR).save(folder / f"{labels.stem}.jpg", quality=95)
    rows = (line.split(",", 8) for line in labels.read_text("utf-8").splitlines() if line)
    lines = (",".join([*(str(int(number) // FACTOR) for number in row[:8]), row[8]]) + "\n" for row in rows)
    (folder / labels.name).write_text("".join(lines), "utf-8")


def main(source: Path, target: Path) -> None:
    for split in ("train", "val", "test"):
        (target / split).mkdir(parents=True)
    # Five receipts are there twice, and the lower number stays.
    distinct = {path.read_bytes(): path for path in sorted(source.glob("img/*.jpg"), reverse=True)}
    for path in distinct.values():
        labels, folder = source / "box" / f"{path.stem}.csv", target / split_of(int(path.stem))
        with Image.open(path) as image:
            if folder.name == "train" and max(image.size) > LARGE_SIDE:
                write_downscaled(image, labels, folder)
            else:
                shutil.copy(path, folder)
                shutil.copy(labels, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
