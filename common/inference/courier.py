"""Reading the next picture and writing the last result while the network works."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from typing_extensions import Self

from ..datasets.images import read_rgb
from ..datasets.video import is_video

__all__ = ["Courier"]


class Courier:
    """A context that reads one of `sources` ahead, and writes one result behind. Its end waits for the last write."""

    def __init__(self, sources: Iterable[Path] = (), read: Callable[[Path], Any] = read_rgb) -> None:
        self._successors = dict(itertools.pairwise(source for source in sources if not is_video(source)))
        self._read, self._threads = read, ThreadPoolExecutor(2)
        self._ahead: dict[Path, Future[Any]] = {}
        self._behind: Future[object] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._threads.shutdown()
        self._finish_writing()

    def read(self, source: Path) -> Any:
        """Return a picture, or raise what reading it has raised."""
        try:
            return self._ahead.pop(source).result() if source in self._ahead else self._read(source)
        finally:
            if successor := self._successors.get(source):
                self._ahead = {successor: self._threads.submit(self._read, successor)}

    def write(self, function: Callable[..., object], *arguments: object) -> None:
        """Start a call that writes, once the one before has ended. An error of that one is raised here."""
        self._finish_writing()
        self._behind = self._threads.submit(function, *arguments)

    def _finish_writing(self) -> None:
        behind, self._behind = self._behind, None
        if behind:
            behind.result()
