"""Each model's weights/zoo_catalog.yaml, which describes its shipped and published weights. See docs/weights.md."""

import filecmp
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mszoo.common.errors import UserError

from .download import download
from .shipped import in_weights_folders

PUBLISHED = "published:"  # before a name in --ckpt_path or --pre_trained
_CATALOG = "zoo_catalog.yaml"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One file of weights. A shipped file lies beside its catalog, and a published file has a URL."""

    name: str  # with its prefix
    folder: Path
    score: str
    licence: str
    thresholds: Mapping[str, Any] = field(default_factory=dict)  # replace those in a shipped file's header
    url: str = ""
    checksum: str = ""  # as `download` takes it
    size: str = "size unknown"
    check: str = ""  # the options with which eval.py measures `score`

    @property
    def path(self) -> Path:
        """Where a shipped file lies."""
        return self.folder / f"{self.name.partition(':')[2]}.ckpt"


def all_entries() -> dict[str, Entry]:
    """Return the entries of all models by name. The models beside this code win over the installed ones."""
    entries: dict[str, Entry] = {}
    for catalog in in_weights_folders(_CATALOG):
        for entry in _read(catalog):
            entries.setdefault(entry.name, entry)
    return entries


def download_published(name: str) -> Path:
    """Return the local copy of the weights `published:NAME`."""
    published = {name: entry for name, entry in all_entries().items() if entry.url}
    if name not in published:
        raise UserError(f"{name} is not known; this zoo has {', '.join(published) or 'no published weights'}")
    entry = published[name]
    try:
        return download(entry.url, entry.checksum)
    except UserError as error:
        raise UserError(f"{error}. You can also download {entry.url} by other means, and give its path") from None


def catalog_thresholds(path: Path) -> Mapping[str, Any]:
    """Return the thresholds that a catalog sets for a shipped file or a copy of it. Other files have none."""
    if not path.is_file():  # a Hugging Face name
        return {}
    beside = path.with_name(_CATALOG)  # comes first, because a copy of a model may have changed its thresholds
    for entry in [*(_read(beside) if beside.is_file() else ()), *all_entries().values()]:
        if not entry.url and entry.path.is_file() and filecmp.cmp(entry.path, path, shallow=False):
            return entry.thresholds
    return {}


def _read(catalog: Path) -> Iterator[Entry]:
    for name, facts in yaml.safe_load(catalog.read_bytes()).items():
        yield Entry(name=name, folder=catalog.parent, **facts)
