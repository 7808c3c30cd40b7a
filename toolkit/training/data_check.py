"""--check_data: read the whole dataset without compiling, name every problem, and draw some samples."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mszoo.common.errors import UserError
from mszoo.common.files import cache_folder
from mszoo.common.log import log, printable
from mszoo.common.progress import with_progress

from ..data.loader import Dataset, Sample, files_of
from ..data.overlap import sketch_files, warn_of_overlap
from ..data.problems import keep_good, report, take_findings
from ..data.run_data import RunData
from ..images.damage import check_image
from ..images.files import side_by_side, write_png
from ..images.finding import SUFFIXES
from ..options.training import TrainOptions
from ..predict.outputs import refuse_foreign_files
from .run import Run

SHEET = "check_data.png"
_ROWS, _COLUMNS, _ROW_HEIGHT = 4, 3, 256


def check_data(run: Run, dataset: Dataset, data: RunData) -> None:
    """Print each split's counts and all problems, and write check_data.png. Raise UserError if there are problems."""
    sheet, trained = _sheet_path(run.options), files_of(dataset)
    refuse_foreign_files([sheet], [])
    held_out, test = _scored_files(data)
    files = [Path(file) for file in dict.fromkeys([*trained, *held_out, *test])]
    images = [file for file in files if file.suffix.lower() in SUFFIXES]
    doubts = list(filter(None, keep_good(check_image, with_progress(images, "decoding", "image"))))

    indices = getattr(dataset, "distinct_indices", lambda: range(len(dataset)))()
    rng = np.random.default_rng(run.options.seed)

    def try_sample(index: int) -> int:
        dataset.sample(index, rng)
        return index

    good = keep_good(try_sample, with_progress(indices, "sampling", "sample"))
    if good:
        write_png(sheet, _draw_sheet(dataset, good, rng))
        shown = "samples with their labels" if hasattr(dataset, "draw") else "the images of some samples"
        log.info("%s shows %s, as the network will see them", sheet, shown)
    warn_of_overlap({"trained_on": sketch_files(trained)}, [*held_out, *test])

    print(f"training: {len(indices)} samples" + (f" from {_count_images(trained)}" if trained else ""))
    validates = data.validation and not data.origin.is_test
    print(f"validation: {_count_images(held_out)}" if validates else "validation: none")
    if test:
        print(f"test: {_count_images(test)}")
    _print_findings(doubts, is_empty=len(indices) == 0)


def _count_images(files: Sequence[Path | str]) -> str:
    count = len(set(files))
    return "1 image" if count == 1 else f"{count} images"


def _scored_files(data: RunData) -> tuple[Sequence[Path | str], Sequence[Path | str]]:
    """Return the validation images and the test images. A run without validation data has read the latter already."""
    if data.origin.is_test and data.validation:
        return [], data.validation_files
    try:
        return data.validation_files, data.find_test_files()
    except UserError as error:
        report(error)
        return data.validation_files, []


def _print_findings(doubts: Sequence[str], is_empty: bool) -> None:
    notices, problems = take_findings()
    lines = []
    for notice, names in notices.items():
        lines += [f"warning: {notice} ({len(names)}):", *(f"  {name}" for name in names)]
    lines += [*(f"warning: {line}" for line in doubts), *(f"problem: {line}" for line in problems)]
    for line in lines:
        print(printable(line))
    if problems:
        raise UserError(f"problems in the data: {len(problems)}; fix them, or train with --skip_bad")
    if is_empty:
        raise UserError("the training set is empty; check --data_dir")
    print("no problems that would stop training; see the warnings above" if lines else "no problems")


def _sheet_path(options: TrainOptions) -> Path:
    """Choose --output, or else the working directory, or the cache if that directory is part of the data."""
    data_dirs = [folder.resolve() for folder in (options.data_dir, options.eval_data_dir) if folder]
    in_data = any(Path.cwd().is_relative_to(folder) for folder in data_dirs)
    return (options.output or (cache_folder() if in_data else Path())) / SHEET


def _draw_sheet(dataset: Dataset, indices: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    draw = getattr(dataset, "draw", _first_image)
    chosen = np.resize(rng.permutation(indices), (_ROWS, _COLUMNS))
    rows = [side_by_side([_to_row_height(draw(dataset.sample(int(i), rng))) for i in row], gap=12) for row in chosen]
    return np.concatenate([np.pad(row, ((0, 12), (0, 0), (0, 0)), constant_values=255) for row in rows])


def _first_image(sample: Sample) -> np.ndarray:
    """Draw the sample of a dataset that has no `draw`: its first array of (3, height, width), if it has one."""
    planes = next((array for array in sample if array.ndim == 3 and len(array) == 3), np.zeros((3, 1, 1)))
    return planes.clip(0, 255).astype(np.uint8).transpose(1, 2, 0)


def _to_row_height(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    method = cv2.INTER_AREA if height > _ROW_HEIGHT else cv2.INTER_NEAREST
    return cv2.resize(image, (max(width * _ROW_HEIGHT // height, 1), _ROW_HEIGHT), interpolation=method)
