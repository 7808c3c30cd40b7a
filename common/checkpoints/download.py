"""Weights that are named by an address: each is downloaded once, into the cache."""

import hashlib
import re
import string
from pathlib import Path

from ..errors import UserError, first_line
from ..files import atomic, cache_folder, sha256_of
from ..log import log

__all__ = ["download", "is_address"]


def is_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def download(address: str) -> Path:
    """Return the local copy of an address. If that ends in #sha256=HASH, the download must have this hash."""
    url, _, fragment = address.partition("#")
    if fragment and not re.fullmatch(r"sha256=[0-9a-fA-F]{64}", fragment):
        raise UserError(f"{url} is followed by #{fragment}; a hash is written as #sha256= and 64 hexadecimal digits")
    name = re.sub(r"[^\w.-]", "_", url.partition("?")[0].rpartition("/")[2])[-100:]
    path = cache_folder() / "downloads" / f"{hashlib.sha256(address.encode()).hexdigest()[:16]}-{name}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        log.info("downloading %s to %s", url, path)
        with atomic(path) as draft:
            _fetch(url, draft)
            if fragment and (found := sha256_of(draft)) != fragment.partition("=")[2].lower():
                raise UserError(f"{url} has the hash {found}, and not the one that was given, so it was not kept")
    return path


def _fetch(url: str, path: Path) -> None:
    import http.client  # here, so that --help need not wait for these
    import urllib.parse
    import urllib.request

    from tqdm import tqdm

    def show(blocks: int, block_size: int, size: int) -> None:
        bar.total = size if size > 0 else None
        bar.update(blocks * block_size - bar.n)

    try:
        with tqdm(unit="B", unit_scale=True, leave=False, disable=None) as bar:
            _, headers = urllib.request.urlretrieve(urllib.parse.quote(url, safe=string.punctuation), path, show)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(f"{url} cannot be downloaded ({first_line(error)})") from None
    if headers.get_content_type() == "text/html":
        raise UserError(f"{url} is a web page; give the address of the file itself")
