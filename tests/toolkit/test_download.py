"""Weights from a URL, on a server that the test starts on loopback."""

import contextlib
import hashlib
import http.server
import logging
import threading
import traceback
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pooch.core
import pytest

from mszoo import wdsr
from mszoo.common import UserError
from mszoo.toolkit.options.command_line import parse
from mszoo.toolkit.sources import download as downloads
from mszoo.toolkit.sources.download import download
from mszoo.wdsr.src.config import EvalConfig
from mszoo.wdsr.src.weights import shipped_weights
from mszoo.wdsr.train import configure

WEIGHTS = shipped_weights(4).read_bytes()
HASH = hashlib.sha256(WEIGHTS).hexdigest()


def answer(body=WEIGHTS, status=200, stalls=False, **headers):
    def send(request):
        request.send_response(status)
        for name, value in headers.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()
        with contextlib.suppress(ConnectionError):
            request.wfile.write(body)
            if stalls:
                request.rfile.read()  # until the client gives up

    return send


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A server that gives its `answers` in turn, and then repeats the last one."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(pooch.core, "time", types.SimpleNamespace(sleep=lambda seconds: None))
    site = types.SimpleNamespace(answers=[answer()], requests=[], kept=lambda: list(tmp_path.glob("downloads/[!.]*")))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self)
            site.answers[min(len(site.requests), len(site.answers)) - 1](self)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()


def test_a_url_is_downloaded_once_for_load_and_for_every_flag(site, capfd):
    url, image = f"{site.url}/权重 4.ckpt?download=1#sha256={HASH}", np.arange(192, dtype=np.uint8).reshape(8, 8, 3)
    np.testing.assert_array_equal(wdsr.load(url)(image), wdsr.load(scale=4)(image))
    assert capfd.readouterr() == ("", "")
    path = parse(EvalConfig, [f"--ckpt_path={url}"]).ckpt_path
    assert path.suffix == ".ckpt" and path.read_bytes() == WEIGHTS
    assert configure(pre_trained=url).scale == 4 and len(site.requests) == 1


def test_threads_share_one_download(site):
    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(download, [f"{site.url}/x4.ckpt"] * 4))
    assert path.read_bytes() == WEIGHTS and len(site.requests) == 1


@pytest.mark.parametrize(
    "first",
    [
        answer(status=503),
        answer(status=429),
        answer(WEIGHTS[:9000], Content_Length=len(WEIGHTS)),
        answer(b"", 302, Location="/elsewhere", Content_Type="text/html"),
    ],
)
def test_a_temporary_failure_is_retried_and_a_redirect_is_followed(site, first):
    site.answers.insert(0, first)
    assert download(f"{site.url}/x4.ckpt").read_bytes() == WEIGHTS and len(site.requests) == 2


@pytest.mark.parametrize(
    ("reply", "fragment", "message", "requests"),
    [
        (answer(), f"#sha256={'0' * 64}", f"but got {HASH}", 3),
        (answer(), "#token=SECRET", "a hash is written as", 0),
        (answer(status=404), "", "HTTP status 404", 1),
        (answer(status=500), "", "HTTP status 500", 3),
        (answer(b"<p>Sign in</p>", Content_Type="text/html; charset=utf-8"), "", "is a web page", 1),
        (answer(b"", Content_Length=100 * 2**30), "", "over the limit", 1),
        (answer(bytes(2**22)), "", "over the limit", 1),
        (answer(b"start", stalls=True), "", "sent nothing for", 3),
        (lambda request: None, "", "in 3 attempts", 3),
    ],
)
def test_a_bad_download_is_named_without_its_token_and_is_not_kept(
    site, monkeypatch, caplog, messages, reply, fragment, message, requests
):
    monkeypatch.setattr(downloads, "MAX_WEIGHT_BYTES", 2**21)
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.2 if "nothing" in message else 30)
    caplog.set_level(logging.DEBUG)
    site.answers = [reply]
    url = site.url.replace("//", "//me:SECRET@") + "/SECRET/x4.ckpt?token=SECRET" + fragment
    with pytest.raises(UserError, match=message) as caught:
        wdsr.load(url)
    assert "x4.ckpt" in str(caught.value) and len(site.requests) == requests and not site.kept()
    assert "SECRET" not in "".join(traceback.format_exception(caught.value)) + messages.text


def test_a_token_reaches_the_server_and_is_not_stored(site):
    options = configure(pre_trained=site.url.replace("//", "//me:SECRET@") + "/x4.ckpt?token=SECRET")
    assert site.requests[0].path.endswith("token=SECRET") and site.requests[0].headers["Authorization"]
    assert "SECRET" not in str(options.as_dict())


@pytest.mark.parametrize("name", ["x4.ckpt", "x4.onnx"])
@pytest.mark.parametrize("body", [WEIGHTS[:9000], b'{"error": "quota"}', b"", b"\x40\0\0\0\0\0\0\0{cut"], ids=len)
def test_a_damaged_body_that_passed_for_a_success_is_fetched_again(site, body, name):
    site.answers.insert(0, answer(body))
    with pytest.raises(UserError, match="was discarded"):
        wdsr.load(f"{site.url}/{name}")
    assert download(f"{site.url}/{name}").read_bytes() == WEIGHTS


def test_a_damaged_file_of_the_users_own_stays(site, tmp_path):
    (path := tmp_path / "mine.ckpt").write_bytes(WEIGHTS[:9000])
    with pytest.raises(UserError, match="is damaged"):
        wdsr.load(path)
    assert path.exists()
