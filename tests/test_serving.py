"""`load` in a server: from threads, after a fork, and on images of many sizes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from helpers import run_script
from mszoo import crowd_det, ctpn, psenet, raft_gma, simple_pose, wdsr
from mszoo.common import UserError
from mszoo.toolkit.demo.photos import photo

ASTRONAUT, PAGE = photo("astronaut.png")[::4, ::4], photo("page.png")
CASES = [  # how to load a model, and how to get numbers from its call number n
    (lambda: wdsr.load("shipped:x2"), lambda model, n: model(ASTRONAUT[:20, n : 20 + 2 * n])),
    (lambda: psenet.load(test_size=224), lambda model, n: [word.points for word in model(PAGE[:, 30 * n :])]),
    (lambda: ctpn.load(test_size=(528, 528)), lambda model, n: [line.points for line in model(PAGE[:, 9 * n :])]),
    (lambda: crowd_det.load(test_size=130), lambda model, n: [each.box for each in model(ASTRONAUT[:, : 100 + n])]),
    (lambda: simple_pose.load(flip_test=False), lambda model, n: model(ASTRONAUT[n:])[0].joints),
    (lambda: raft_gma.load(iters=1), lambda model, n: model(ASTRONAUT[:64, :64], ASTRONAUT[:64, n : 64 + n])),
]


@pytest.mark.slow
def test_threads_that_load_and_call_every_model_get_the_results_of_one_thread():
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda case: case[0](), CASES))
        calls = [(call, model, n) for (_, call), model in zip(CASES, models, strict=True) for n in (1, 2)]
        found = list(pool.map(lambda each: each[0](*each[1:]), calls))
    for result, (call, model, n) in zip(found, calls, strict=True):
        assert len(result)
        np.testing.assert_equal(result, call(model, n))


@pytest.mark.slow
def test_threads_may_be_the_first_to_import_mindspore():
    program = (
        "import numpy; from concurrent.futures import ThreadPoolExecutor; from mszoo import wdsr;"
        "upscale = lambda n: wdsr.load('shipped:x2')(numpy.eye(30, 30, 0, 'u1')[..., None].repeat(3, 2) * 99);"
        "print(len({each.tobytes() for each in [*ThreadPoolExecutor(4).map(upscale, range(4)), upscale(4)]}))"
    )
    result = run_script("-c", program)
    assert (result.stdout, result.stderr) == ("1\n", "")


def _call_inherited_model():
    return _inherited(ASTRONAUT[:8, :8])


@pytest.mark.parametrize("work", [_call_inherited_model, wdsr.load])
def test_a_forked_worker_is_told_to_use_spawn(work):
    global _inherited
    _inherited = wdsr.load("shipped:x2")
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(UserError, match="spawn"):
        pool.apply_async(work).get(60)


def test_new_image_sizes_cost_little_memory():
    upscale, process = wdsr.load("shipped:x2"), psutil.Process()
    upscale(ASTRONAUT[:20, :20])
    before = process.memory_info().rss
    for height, width in np.ndindex(10, 10):
        upscale(ASTRONAUT[: 3 + height, : 3 + width])
    assert process.memory_info().rss - before < 10e6  # an operator cached for each size would make it 30 MB
