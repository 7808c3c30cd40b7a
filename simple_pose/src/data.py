"""From a dataset's folder to the persons that train and those that are scored."""

from collections.abc import Sequence
from pathlib import Path

from mszoo.toolkit.data import Origin

from . import evaluate
from .config import Config
from .persons import Person, persons_to_train
from .skeleton import Skeleton


def find_data(root: Path, config: Config) -> tuple[tuple[Sequence[Person], Skeleton], evaluate.HeldOut | None, Origin]:
    files, held_out, origin = evaluate.find_data(root, config)
    return persons_to_train(root, files), held_out, origin
