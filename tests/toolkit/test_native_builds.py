"""The native library's cache.

A one-line library replaces the operators, and a wrapper round the compiler counts the builds.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import platform
import sys

import pytest

from helpers import Background, wait_until
from mszoo.toolkit.kernels import build, operators

WRAPPER = """#!/bin/sh
echo >> "$SITE/builds"
while [ -e "$SITE/hold" ]; do sleep 0.05; done
exec c++ "$@"
"""
LOADER = """
import ctypes, os
from pathlib import Path
from mszoo.toolkit.kernels import build
build._SOURCE, build._CPUINFO = Path(os.environ["SITE"], "operators.cc"), Path(os.environ["SITE"], "cpuinfo")
print("loading", flush=True)
assert ctypes.CDLL(str(build.load_library())).Answer() == 42
"""


class Site:
    """A folder with sources, a compiler and a cache."""

    def __init__(self, root):
        self.root, self.cache, self.header = root, root / "cache/native", root / "answer.h"
        self.header.write_text('extern "C" int Answer() { return 42; }\n')
        (root / "operators.cc").write_text('#include "answer.h"\nextern "C" void UseThreads(int) {}\n')
        (root / "cpuinfo").write_text("processor\t: 0\nflags\t\t: sse avx\n")
        (root / "compiler").write_text(WRAPPER)
        (root / "compiler").chmod(0o755)
        (root / "builds").touch()

    @property
    def builds(self):
        return len((self.root / "builds").read_text())

    def start(self, name):
        return Background(self.root / f"{name}.log", sys.executable, "-c", LOADER)

    @contextlib.contextmanager
    def building_slowly(self):
        """Yield a process whose compiler waits for as long as the file `hold` exists."""
        (self.root / "hold").touch()
        with self.start("first") as first:
            try:
                wait_until(lambda: self.builds == 1, 60)
                yield first
            finally:
                (self.root / "hold").unlink(missing_ok=True)


@pytest.fixture
def site(monkeypatch, tmp_path):
    for name, value in {"SITE": tmp_path, "MSZOO_CACHE": tmp_path / "cache", "CXX": tmp_path / "compiler"}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(build, "_SOURCE", tmp_path / "operators.cc")
    monkeypatch.setattr(build, "_CPUINFO", tmp_path / "cpuinfo")
    with operators.choice_restored():
        yield Site(tmp_path)


def test_a_cached_library_needs_no_compiler_and_writes_nothing(site):
    path = build.load_library()
    (site.root / "compiler").unlink()
    path.with_name(f".{path.name}.lock").unlink(missing_ok=True)
    assert build.load_library() == path and list(site.cache.iterdir()) == [path]
    assert ctypes.CDLL(str(path)).Answer() == 42


@pytest.mark.parametrize("change", ["processor", "C library", "sources", "options"])
def test_a_library_that_might_not_fit_is_not_reused(site, monkeypatch, change):
    first = build.load_library()
    if change == "processor":
        (site.root / "cpuinfo").write_text("processor\t: 0\nflags\t\t: sse\n")
    elif change == "C library":
        monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.17"))
    elif change == "sources":
        site.header.write_text(site.header.read_text().replace("42", "43"))
    else:
        monkeypatch.setenv("CXX", f"{site.root / 'compiler'} -g")
    assert build.load_library() != first and site.builds == 2


def test_the_features_of_an_arm_processor_are_read(site):
    (site.root / "cpuinfo").write_text("processor\t: 0\nBogoMIPS\t: 200.00\nFeatures\t: fp asimd\n\nprocessor\t: 1\n")
    assert build.processor_features() == ["fp", "asimd"]


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("#error out of cheese\n", "out of cheese"),
        ('extern "C" int missing; int *use = &missing;\n', "undefined symbol: missing"),
    ],
)
def test_the_message_names_the_cause(site, header, cause):
    site.header.write_text(header)
    words = operators.choose(True)
    assert words.startswith("built-in kernels") and cause in words and "C++17" not in words


def test_a_cache_that_cannot_be_written_is_named(site):
    (site.root / "cache").touch()  # permissions would not stop root
    words = operators.choose(True)
    assert words.startswith("built-in kernels") and str(site.cache) in words


def test_ranks_that_start_together_build_once(site):
    with site.building_slowly() as first, site.start("second") as second, site.start("third") as third:
        second.wait_for("loading")
        third.wait_for("loading")
        (site.root / "hold").unlink()
        assert [rank.wait() for rank in (first, second, third)] == [0, 0, 0]
    assert site.builds == 1


def test_a_killed_build_does_not_block_the_next(site):
    with site.building_slowly() as first:
        first.process.kill()
        first.wait()
        with site.start("second") as second:
            wait_until(lambda: site.builds == 2, 30)  # while the first one's compiler still runs
            (site.root / "hold").unlink()
            assert second.wait() == 0


def test_a_stuck_build_is_not_awaited_for_ever(site, monkeypatch):
    monkeypatch.setattr(build, "_LOCK_SECONDS", 0.1)
    with site.building_slowly():
        words = operators.choose(True)
    assert words.startswith("built-in kernels") and ".lock" in words


def test_a_file_system_without_locks_still_gets_its_library(site, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert ctypes.CDLL(str(build.load_library())).Answer() == 42


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_the_library_obeys_the_umask(site, umask):
    before = os.umask(umask)
    try:
        assert build.load_library().stat().st_mode & 0o777 == 0o666 & ~umask
    finally:
        os.umask(before)
