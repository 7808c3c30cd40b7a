"""From predict.py's inputs to its results: where each goes, what it must not replace, and what a bad file does."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from mszoo.common.errors import UserError, ZooError, first_line, listing
from mszoo.common.files import is_own_result
from mszoo.common.log import log

from ..images.finding import SUFFIXES, find_files
from ..images.video import VIDEO_SUFFIXES, is_video

Item = TypeVar("Item")


def find_inputs(inputs: Sequence[Path], output: Path) -> dict[Path, Path]:
    """Find the images and videos among predict.py's inputs, each with its name below the folder that was given."""
    if not inputs:
        raise UserError("name at least one image, video or folder")
    found: dict[Path, tuple[Path, Path]] = {}  # by real place, so that a file which is given twice counts once
    for given in inputs:
        if not given.exists():
            raise UserError(f"{given} does not exist")
        files, folder = [given], given.parent
        if given.is_dir():
            files, folder = _without_results(find_files(given, SUFFIXES | VIDEO_SUFFIXES), given, output), given
        if not files:
            raise UserError(f"{given} holds no images or videos ({' '.join(sorted(SUFFIXES | VIDEO_SUFFIXES))})")
        real_folder = folder.resolve()
        for file in files:
            name = file.relative_to(folder)
            found.setdefault(real_folder / name, (file, name))
    return dict(found.values())


def name_results(
    names: Mapping[Path, Path], output: Path, suffix: str, reserved: Collection[str] = ()
) -> dict[Path, Path]:
    """Give each input of `find_inputs` a result of its own. It keeps its stem, unless that is taken or `reserved`.

    a/x.jpg and b/x.jpg give a/x.png and b/x.png. x.jpg and x.bmp give x.jpg.png and x.bmp.png.
    """
    names = dict(names)
    for twins in _clashes(names):
        places = [source.parent.resolve() / source.name for source in twins]
        common = os.path.commonpath([place.parent for place in places])
        names |= {source: place.relative_to(common) for source, place in zip(twins, places, strict=True)}
    stems = {source: name.with_suffix("") for source, name in names.items()}
    crowded = [source for source, stem in stems.items() if str(stem) in reserved]
    crowded += [source for twins in _clashes(stems) for source in twins]
    stems |= {source: names[source] for source in crowded}
    sources: dict[Path, Path] = {}
    for source, stem in stems.items():
        target = output / f"{stem}{suffix}"
        if sources.setdefault(target, source) != source:
            raise UserError(f"{sources[target]} and {source} would both become {target}; rename one")
    return {source: target for target, source in sources.items()}


def plan_outputs(
    inputs: Sequence[Path],
    output: Path,
    suffix: str,
    beside: Sequence[str] = (),
    reads: Sequence[Path | None] = (),
    reserved: Collection[str] = (),
) -> dict[Path, Path]:
    """Say where each input's result goes: an image's has `suffix`, and a video's is an MP4.

    Files with the suffixes `beside` are written next to an image's result; a video has .jsonl in place of .json.
    `reads` are the script's other input files, and `reserved` the stems of its other results.
    """
    names = find_inputs(inputs, output)
    videos = {source: names.pop(source) for source in list(names) if is_video(source)}
    images, videos = name_results(names, output, suffix, reserved), name_results(videos, output, ".mp4")
    targets = [*images.values(), *videos.values()]
    targets += [target.with_suffix(other) for target in images.values() for other in beside]
    targets += [target.with_suffix(".jsonl") for target in videos.values() if ".json" in beside]
    refuse_foreign_files(targets, [*images, *videos, *filter(None, reads)])
    return images | videos


def refuse_foreign_files(targets: Iterable[Path], inputs: Collection[Path], option: str = "--output") -> None:
    """Refuse, before any work, to put a result in the place of an input, of a label file, or of an input's neighbour.

    Any other file that the zoo has no record of may be an earlier release's result, and `result_file` keeps it aside.
    """
    if not (taken := [target for target in targets if target.exists()]):
        return
    originals = {path.resolve() for path in inputs}
    homes = {path.parent.resolve() for path in inputs}
    for target in taken:
        at_risk = target.parent.resolve() in homes or target.is_dir() or _holds_labels(target)
        if target.resolve() in originals or (at_risk and not is_own_result(target)):
            raise UserError(f"the result would overwrite {target}; choose another {option}")


def finish_good_files(work: Callable[[Item], object], items: Collection[Item]) -> None:
    """Do `work` for each item. A bad file is named at once, and ends the script only after all the others."""
    bad = []
    for item in items:
        try:
            work(item)
        except Exception as error:  # a library may refuse an odd file in any way
            # A full disk, or weights that give NaN, would fail every other item too.
            concerns_all = isinstance(error, OSError | ZooError) and not isinstance(error, UserError)
            if concerns_all or len(items) == 1:
                raise
            unexpected = f"{item} failed ({type(error).__name__}: {first_line(error)}); run it alone for the details"
            log.error("%s", error if isinstance(error, UserError) else unexpected)
            bad.append(str(item))
    if bad:
        raise UserError(f"{len(bad)} of {len(items)} inputs gave no complete result: {listing(bad)}")


def _clashes(names: Mapping[Path, Path]) -> list[list[Path]]:
    """Return the groups of inputs that share a name. Case is ignored, as macOS and memory cards ignore it."""
    groups = defaultdict(list)
    for source, name in names.items():
        groups[str(name).casefold()].append(source)
    return [group for group in groups.values() if len(group) > 1]


def _without_results(files: list[Path], folder: Path, output: Path) -> list[Path]:
    folder, output = folder.resolve(), output.resolve()
    if folder == output:
        return [file for file in files if not is_own_result(file)]
    if folder in output.parents:
        return [file for file in files if output not in file.resolve().parents]
    return files


def _holds_labels(path: Path) -> bool:
    """Labelling tools write JSON objects, and our results are lists."""
    if path.suffix != ".json":
        return False
    with path.open("rb") as file:
        return file.read(1) != b"["
