"""What Ctrl-C, SIGTERM and a closed terminal do to a script, and to the video that it is writing."""

import signal
import sys

import pytest

from helpers import ROOT, Background, wait_until
from mszoo.toolkit.options import entry_point
from mszoo.toolkit.predict import Source, annotate
from videos import play, record, write_avi


def test_ctrl_c_keeps_the_finished_frames_and_an_earlier_whole_result(tmp_path):
    outputs, seen = {Source(record(tmp_path / "a.mkv", "libx264", "aac")): tmp_path / "out/a.mp4"}, []

    def find(_, image):
        if len(seen) == 50 + 7:
            raise KeyboardInterrupt
        seen.append(image)
        return image, []

    annotate(outputs, find, "things")
    with pytest.raises(KeyboardInterrupt):
        annotate(outputs, find, "things")
    for folder, count in (("out", 7), ("out/.replaced/1", 50)):
        lines = (tmp_path / folder / "a.jsonl").read_text().splitlines()
        assert len(play(tmp_path / folder / "a.mp4")[0]) == len(lines) == count


@pytest.fixture
def usual_signals():
    """Under nohup, the tests would inherit another handler for SIGHUP."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGHUP])
def test_a_stop_signal_and_its_echo_end_a_script_as_ctrl_c_does(signum, tmp_path, usual_signals):
    outputs, seen = {Source(write_avi(tmp_path / "a.avi", 9)): tmp_path / "out/a.mp4"}, []

    def find(_, image):
        if len(seen) == 7:
            assert callable(signal.getsignal(signum))  # or the signal would end the tests
            try:
                signal.raise_signal(signum)
            finally:
                signal.raise_signal(signum)
                seen.append("tidied up")
        seen.append(image)
        return image, []

    with pytest.raises(SystemExit, match=str(128 + signum)):
        entry_point(lambda _: annotate(outputs, find, "things"))([])
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.jsonl", "a.mp4"]
    assert len(play(tmp_path / "out/a.mp4")[0]) == 7 and seen[7:] == ["tidied up"]
    assert signal.getsignal(signum) is signal.SIG_DFL


def test_a_script_leaves_an_ignored_signal_alone_and_a_rank_can_be_killed_while_it_waits(monkeypatch, usual_signals):
    handlers = []
    script = entry_point(lambda _: handlers.append((signal.getsignal(signal.SIGHUP), signal.getsignal(signal.SIGTERM))))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    script([])
    monkeypatch.setenv("MS_ROLE", "MS_WORKER")
    script([])
    assert handlers[0][0] is signal.SIG_IGN and handlers[1][1] is signal.SIG_DFL


@pytest.mark.slow
def test_sigterm_to_predict_py_leaves_only_a_playable_video(tmp_path):
    source, output = write_avi(tmp_path / "a.avi", 2000), tmp_path / "out"
    with Background(tmp_path / "log", sys.executable, ROOT / "wdsr/predict.py", source, "--output", output) as job:
        wait_until(lambda: any(output.glob(".partial-*/*.mp4")) or job.process.poll() is not None, 300)
        job.process.terminate()
        assert job.wait() == 128 + signal.SIGTERM and "Traceback" not in job.text, job.text
    (video,) = output.iterdir()
    assert 0 < len(play(video)[0]) < 2000
