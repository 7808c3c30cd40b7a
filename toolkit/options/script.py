"""What every script does around its `main`: logging, error messages and the exit status."""

import atexit
import contextlib
import functools
import gc
import inspect
import json
import os
import signal
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mszoo.common.distributed.ranks import in_job
from mszoo.common.errors import Stopped, UserError, ZooError, refuse_windows
from mszoo.common.files import results_of
from mszoo.common.log import console_log, describe, log
from mszoo.common.signals import Terminated, raising_on_termination

Argv = Sequence[str] | None
"""A command line without the program's name. None means `sys.argv[1:]`."""
_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def entry_point(main: Callable[[Argv], None]) -> Callable[..., None]:
    """Decorate a script's `main(argv)`. An expected error then prints one message and sets the exit status."""
    script = Path(inspect.getfile(main)).resolve()

    @functools.wraps(main)
    @results_of(f"{script.parent.name}/{script.name}")
    @console_log()
    def run(argv: Argv = None) -> None:
        if argv is None:  # the process ends with this script
            atexit.register(gc.freeze)  # or Python spends a second on collecting MindSpore's objects as it exits
        warnings.filterwarnings("ignore", module="PIL")  # about odd EXIF tags, and sizes that the zoo checks itself
        try:
            refuse_windows()
            # A rank may be waiting for the others in native code, where no Python handler runs.
            with contextlib.nullcontext() if in_job() else raising_on_termination():
                main(argv)
            sys.stdout.flush()
            return
        except BrokenPipeError:
            status = _reader_has_left()
        except Stopped as stop:  # the user or the scheduler asked for it, so it is no error
            log.info("%s", stop)
            status = stop.status
        except ZooError as error:
            log.error("%s", error)
            status = error.status
        except OSError as error:
            log.error("%s", error)
            status = UserError.status if isinstance(error, _WRONG_PATH) else 1
        except KeyboardInterrupt as interrupt:
            log.error("interrupted")
            status = 128 + (interrupt.signum if isinstance(interrupt, Terminated) else signal.SIGINT)
        if in_job():  # an orderly exit would wait for the other ranks, which are waiting for this one
            sys.stderr.flush()
            os._exit(status)
        sys.exit(status)

    return run


def _reader_has_left() -> int:
    """End quietly after `| head`, as Unix tools do. Python would report the pipe again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 128 + signal.SIGPIPE


def print_scores(scores: Mapping[str, object], as_json: bool) -> None:
    """Print eval.py's scores on stdout: as one JSON object, or as one line of text."""
    print(json.dumps(scores) if as_json else describe(scores))
