import os

import mindspore as ms
import pytest
from hypothesis import settings

from helpers import SHARED
from mszoo.common.device import use_device
from mszoo.common.log import log
from mszoo.common.native import operators
from mszoo.common.options import DeviceOptions

DEVICE = os.environ.get("MSZOO_TEST_DEVICE", "CPU")
if "PYTEST_XDIST_WORKER" in os.environ:  # the other worker needs a core too
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keeps caches, default run folders and MindSpore's droppings out of the user's folders."""
    os.environ["MSZOO_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.chdir(tmp_path_factory.mktemp("cwd"))
    use_device(DeviceOptions(device_target=DEVICE))


@pytest.fixture(autouse=True)
def seeded():
    """A network's first weights must not depend on chance, or on the tests before."""
    ms.set_seed(0)


@pytest.fixture(params=["stock", "native"])
def kernels(request):
    """Runs a test on both paths."""
    if DEVICE != "CPU" and request.param == "native":
        pytest.skip("native kernels are for the CPU")
    use_device(DeviceOptions(device_target=DEVICE, kernels=request.param))
    assert (operators.find("Convolve") is not None) == (request.param == "native"), "no C++ compiler?"
    yield request.param
    use_device(DeviceOptions(device_target=DEVICE))


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "reference").is_dir():
        pytest.skip(f"needs the reference numbers and data; set MSZOO_SHARED (looked in {SHARED})")
    return SHARED


@pytest.fixture
def messages(caplog):
    """What the zoo logs, in `.text`."""
    log.addHandler(caplog.handler)
    with caplog.at_level("INFO", log.name):
        yield caplog
    log.removeHandler(caplog.handler)
