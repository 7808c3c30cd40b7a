"""Errors and time of `mszoo read`, beside RapidOCR and Tesseract: python -m benchmarks.reading FOLDER [FOLDER ...].

Each image needs a .txt file of the same stem, with its text in reading order. The peers are optional:
`pip install --no-deps rapidocr_onnxruntime==1.4.4`, and Debian's tesseract-ocr.
"""

import argparse
import io
import os
import subprocess
import time
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from rapidfuzz.distance import Levenshtein

from mszoo.pipelines import read
from mszoo.toolkit.images import find_images, read_rgb

Engine = Callable[[np.ndarray], str]
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—", "''\"\"--")  # noqa: RUF001


def ours() -> Engine:
    reader = read.load()
    return lambda image: reader(image).text


def rapidocr() -> Engine:
    from rapidocr_onnxruntime import RapidOCR

    reader = RapidOCR()
    return lambda image: "\n".join(text for _, text, _ in reader(image[..., ::-1].copy())[0] or [])


def tesseract() -> Engine:
    def run(image: np.ndarray) -> str:
        Image.fromarray(image).save(file := io.BytesIO(), "BMP")
        environ = os.environ | {"OMP_THREAD_LIMIT": "1"}  # on two cores, its own threads make it several times slower
        done = subprocess.run(["tesseract", "-", "-"], input=file.getvalue(), capture_output=True, env=environ)
        return done.stdout.decode()

    return run


ENGINES = {"ours": ours, "rapidocr": rapidocr, "tesseract": tesseract}


def words_of(text: str, ignore_case: bool) -> list[str]:
    """Ground truth is often typed with plain quotes, so typographic ones count as those."""
    text = unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)
    return (text.casefold() if ignore_case else text).split()


def score(engine: Engine, images: Sequence[Path], ignore_case: bool) -> str:
    """The character error rate counts the reading order, and the F-score of words does not."""
    edits = characters = right = words = 0
    seconds = 0.0
    for path in images:
        image, started = read_rgb(path), time.perf_counter()
        found = words_of(engine(image), ignore_case)
        seconds += time.perf_counter() - started
        true = words_of(path.with_suffix(".txt").read_text("utf-8-sig"), ignore_case)
        edits += Levenshtein.distance(" ".join(found), " ".join(true))
        characters += len(" ".join(true))
        right += (Counter(found) & Counter(true)).total()
        words += len(found) + len(true)
    return f"{edits / characters:.3f} | {2 * right / words:.3f} | {seconds / len(images):.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--ignore_case", action="store_true")
    options = parser.parse_args()
    print("| Images | Engine | Character error rate | F-score of words | Seconds an image |\n|---|---|---|---|---|")
    for name in options.engines:
        engine = ENGINES[name]()
        engine(read_rgb(find_images(options.folders[0])[0])[:500, :500])  # the first call is slower
        for folder in options.folders:
            print(f"| {folder.name} | {name} | {score(engine, find_images(folder), options.ignore_case)} |", flush=True)


if __name__ == "__main__":
    main()
