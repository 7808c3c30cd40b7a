"""The zoo's log, which goes to stderr."""

import contextlib
import functools
import logging
import sys
from collections.abc import Iterator, Mapping

__all__ = ["console_log", "describe", "log", "log_to_console", "quiet", "warn_once"]

log = logging.getLogger("mszoo")


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm  # here, so that --help need not wait for it

        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        with contextlib.suppress(OSError):  # a closed terminal or pipe must not end a run
            tqdm.write(level + record.getMessage(), file=sys.stderr)  # above the progress bar


def log_to_console() -> None:
    if not any(isinstance(handler, _Console) for handler in log.handlers):
        log.addHandler(_Console())
        log.setLevel(logging.INFO)
        log.propagate = False


@contextlib.contextmanager
def console_log() -> Iterator[None]:
    """Show the log inside this block, and leave a caller's logging afterwards as it was."""
    handlers, level, propagate = list(log.handlers), log.level, log.propagate
    log_to_console()
    try:
        yield
    finally:
        log.handlers, log.propagate = handlers, propagate
        log.setLevel(level)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Silence libraries around a call whose failure we report ourselves."""
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def describe(scores: Mapping[str, object]) -> str:
    return ", ".join(
        f"{key} {value:.4f}" if isinstance(value, float) else f"{key} {value}" for key, value in scores.items()
    )


@functools.cache
def warn_once(message: str) -> None:
    log.warning("%s", message)
