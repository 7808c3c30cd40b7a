import os

import mindspore as ms
import numpy as np
import pytest
import safetensors.numpy
from mindspore import nn

from mszoo.common.errors import UserError, ZooError
from mszoo.toolkit.export.network import export_network
from mszoo.toolkit.nn.parameters import load_into
from mszoo.toolkit.options.export import ExportOptions
from mszoo.toolkit.weights.readers import read_weights

ARRAYS = {"weight": np.float32([[1, 2]]), "bias": np.float32([3])}


def save_torch(arrays, path):
    torch = pytest.importorskip("torch")
    torch.save({"epoch": 3, "state_dict": {f"module.{k}": torch.tensor(v) for k, v in arrays.items()}}, path)


def save_zoo(arrays, path):
    state = {"moment1.weight": arrays["weight"], "global_step": np.int32([9]), "learning_rate": np.float32([1])}
    ms.save_checkpoint({k: ms.Parameter(v, k) for k, v in (arrays | state).items()}, str(path))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npz", lambda arrays, path: np.savez(path, **arrays)),
        ("a.safetensors", safetensors.numpy.save_file),
        ("a.pth", save_torch),
        ("zoo-1_100.ckpt", save_zoo),
    ],
)
def test_each_format_loads_and_a_cut_file_does_not(tmp_path, name, save):
    path = tmp_path / name
    save(ARRAYS, path)
    network = nn.Dense(2, 1)
    load_into(network, read_weights(path).arrays)
    assert network(ms.Tensor([[10.0, 100.0]])).asnumpy() == 213
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(UserError, match=name):
        read_weights(path)


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("name", ["a.npz", "a.pth"])
def test_a_pickle_runs_no_code(tmp_path, name):
    payload = MakesAFolder(tmp_path / "ran")
    if name == "a.npz":
        np.savez(tmp_path / name, weight=np.array([payload]))
    else:
        pytest.importorskip("torch").save({"weight": payload}, tmp_path / name)
    with pytest.raises(UserError, match="plain tensors"):
        read_weights(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"weight": ARRAYS["weight"]}, "missing: bias"),
        (ARRAYS | {"head.bias": ARRAYS["bias"]}, "left over: head.bias"),
        (ARRAYS | {"weight": ARRAYS["weight"].T}, r"weight is \(2, 1\), not \(1, 2\)"),
        (ARRAYS | {"bias": np.float32([np.nan])}, "not finite: bias"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(arrays, message):
    with pytest.raises(UserError, match=message):
        load_into(nn.Dense(2, 1), arrays)


def test_an_export_that_disagrees_with_the_network_is_not_kept(tmp_path):
    class Drifts(nn.Cell):
        def __init__(self):
            super().__init__()
            self.calls = ms.Parameter(np.float32([0]))

        def construct(self, x):
            ms.ops.assign(self.calls, self.calls + 1)
            return x + self.calls

    options = ExportOptions(ckpt_path=tmp_path, file_name=tmp_path / "a")
    with pytest.raises(ZooError, match=r"differs from the original's by 0\.5 times the largest"):
        export_network(Drifts(), {"x": np.float32([1])}, options)
    assert not list(tmp_path.iterdir())
