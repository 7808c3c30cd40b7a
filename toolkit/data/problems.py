"""Handling a bad file or line. It stops the run, except that --check_data and --skip_bad report it and skip it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from mszoo.common.errors import UserError, listing
from mszoo.common.log import log, warn_once

Item = TypeVar("Item")
Result = TypeVar("Result")
_found: list[str] | None = None  # every report so far; None while the first one ends the run
_named: set[str] = set()
_notices: dict[str, dict[str, None]] = {}  # the names of the items, by what happens to them
_held_warnings: list[str] | None = None  # None while warnings are logged at once


@contextlib.contextmanager
def tolerating(enabled: bool = True) -> Iterator[None]:
    """In this block, log problems and continue. Loader processes that start in the block do the same."""
    global _found, _named
    _notices.clear()
    before = _found, _named
    _found, _named = [] if enabled else None, set()
    try:
        yield
    finally:
        _found, _named = before


@contextlib.contextmanager
def holding_warnings() -> Iterator[None]:
    """In this block, do not log the findings, because `take_findings` will list them.

    If the block ends before that call, the findings are logged after all, since they may explain why it ended.
    """
    global _held_warnings
    held: list[str] = []
    _held_warnings = held
    try:
        yield
    finally:
        _held_warnings = None
        for message in dict.fromkeys(held):
            log.warning("%s", message)


def take_findings() -> tuple[dict[str, list[str]], list[str]]:
    """Return the notices with their items, and the problems. The caller must show them."""
    if _held_warnings:
        _held_warnings.clear()
    return {notice: list(names) for notice, names in _notices.items()}, reported()


def is_tolerant() -> bool:
    return _found is not None


def report(problem: UserError | str) -> None:
    """Raise `problem` as a UserError. With --skip_bad or --check_data, log it once and continue.

    The message must name the file, and the line if there is one.
    """
    if _found is None:
        raise problem if isinstance(problem, UserError) else UserError(problem)
    if _held_warnings is not None:
        _held_warnings.append(str(problem))
    elif str(problem) not in _named:
        log.warning("%s", problem)
        _named.add(str(problem))
    _found.append(str(problem))


def leave_out(reason: str, items: Iterable[object]) -> None:
    """Warn of items that are skipped but are not errors, as in `leave_out("images have no labels", paths)`."""
    give_notice(f"these {reason}, and are left out", items)


def give_notice(notice: str, items: Iterable[object]) -> None:
    """Warn of items that are not errors, but may be mistakes. --check_data lists all of them."""
    if not (names := list(map(str, items))):
        return
    _notices.setdefault(notice, {}).update(dict.fromkeys(names))
    message = f"{notice} ({len(names)}): {listing(names)}"
    if _held_warnings is None:
        warn_once(message)
    else:
        _held_warnings.append(message)


def reported() -> list[str]:
    return list(dict.fromkeys(_found or []))


def keep_good(read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `read(item)` for each item.

    An item is bad if `read` raises UserError or calls `report`. With --skip_bad or --check_data, a bad item is logged
    and dropped. Otherwise its error is raised.

    Calls may be nested. For example, every bad line of a label file is reported, and then the whole image is dropped,
    because the objects that lost their labels would be learned as background.
    """
    results = []
    for item in items:
        before = len(_found or ())
        try:
            result = read(item)
        except UserError as error:
            report(error)
        else:
            if len(_found or ()) == before:
                results.append(result)
    return results
