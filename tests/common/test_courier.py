import threading
from pathlib import Path

import pytest

from mszoo.common.errors import UserError
from mszoo.common.inference.courier import Courier

A, B, C = map(Path, "abc")


def test_the_next_picture_is_read_and_the_last_is_written_while_the_caller_works():
    read_ahead, go_on, written = threading.Event(), threading.Event(), []

    def read(source):
        if source == B:
            read_ahead.set()
        return source.name

    with Courier([A, B], read) as courier:
        assert courier.read(A) == "a" and read_ahead.wait(30)
        courier.write(lambda: written.append(go_on.wait(30)))
        assert courier.read(B) == "b" and not written
        go_on.set()
    assert written == [True]


def test_a_bad_picture_is_raised_in_its_own_turn_and_a_failed_write_is_never_lost():
    def read(source):
        if source == B:
            raise UserError("b is bad")
        return source.name

    with pytest.raises(FileNotFoundError), Courier([A, B, C], read) as courier:
        assert courier.read(A) == "a"
        with pytest.raises(UserError, match="b is bad"):
            courier.read(B)
        assert courier.read(C) == "c"
        courier.write(Path("no/such/folder").write_text, "result")
