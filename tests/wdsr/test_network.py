"""The network and imported weights, against the authors' numbers and a plain NumPy WDSR."""

import dataclasses
import json

import h5py
import mindspore as ms
import numpy as np
import pytest
from scipy.signal import correlate

from helpers import assert_within, differentiate, nchw, reference_case, words
from mszoo.common.errors import UserError
from mszoo.toolkit.nn.parameters import count_parameters, load_into, named_parameters
from mszoo.toolkit.weights import Checkpoint
from mszoo.wdsr import eval as eval_script
from mszoo.wdsr import train
from mszoo.wdsr.src.config import Config, EvalConfig, WeightsOptions
from mszoo.wdsr.src.importers import import_weights
from mszoo.wdsr.src.loss import L1Loss
from mszoo.wdsr.src.network import WDSR, Architecture
from mszoo.wdsr.src.presets import PRESETS
from mszoo.wdsr.src.weights import load_network

MEAN = 255 * np.array([0.4488, 0.4371, 0.4040])
IMAGE = np.random.default_rng(0).integers(0, 256, (1, 7, 9, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "rgb_range", "compiled"),  # block B has all that block A has, so only B is compiled
    [("wdsr_a_x2", 1, False), ("wdsr_b_x3", 255, False), ("wdsr_b_x3", 255, True)],
)
def test_output_loss_and_gradients_match_the_authors(shared, name, rgb_range, compiled, kernels):
    case, state_dict, arrays = reference_case(name)
    weights, tolerance = import_weights(Checkpoint(state_dict, {}), name), case["tolerance"]
    network = WDSR(dataclasses.replace(weights.architecture, res_scale=case["settings"].get("res_scale", 1)))
    load_into(network, weights.arrays)
    assert count_parameters(network) == case["parameter_count"]
    assert_within(network(nchw(arrays["lr"])).asnumpy() * rgb_range / 255, arrays["output"], tolerance["output"])

    assert list(state_dict) == case["parameters"]
    params = [named_parameters(network)[ours] for ours in weights.arrays]
    loss, grads = differentiate(L1Loss(network, rgb_range), params, (nchw(arrays["lr"]), nchw(arrays["hr"])), compiled)
    assert_within(loss.asnumpy(), arrays["loss"], tolerance["loss"])
    assert_within([np.linalg.norm(grad) for grad in grads], arrays["grad_norms"], tolerance["grad_norms"])


def test_real_weights_give_their_known_score(shared):
    known = json.loads((shared / "reference/sr_real.json").read_text())
    weights = shared / "data/weights/wdsr_b_x2_f64_b3_epoch256.npz"
    scores = eval_script.score(EvalConfig(ckpt_path=weights, data_dir=shared / "data/sr/Set5"))
    for key in ("psnr", "ssim"):
        assert_within(scores[key], known["wdsr_b_x2"]["x2"]["mean"][f"{key}_y"], known["tolerance"][key])


def test_a_real_pytorch_file_gives_its_known_score(shared):
    pytest.importorskip("torch")
    weights = shared / "data/weights/WDSR-B-f32-b16-r6-x4-best.pth.tar"
    scores = eval_script.score(EvalConfig(ckpt_path=weights, data_dir=shared / "data/sr/Set5"))
    assert scores["psnr"] == pytest.approx(28.532, abs=0.002)


@pytest.mark.parametrize(
    ("preset", "scale", "count"),
    [
        ("baseline", 2, 1190100),
        ("baseline", 3, 1195605),
        ("baseline", 4, 1203312),
        ("large", 2, 37808180),
        ("keras", 4, 615088),
        ("zoo", 2, 1194188),
        ("ntire_a", 2, 597716),
        ("ntire_b", 2, 605988),
    ],
)
def test_presets_have_the_published_sizes(preset, scale, count):
    assert count_parameters(WDSR(Config(**PRESETS[preset] | {"scale": scale}).architecture())) == count


@pytest.mark.parametrize("weight_norm", [True, False])
@pytest.mark.parametrize("block", ["a", "b"])
def test_a_very_deep_network_starts_with_a_sane_loss(block, weight_norm):
    network = WDSR(Architecture(2, block, 128, 16, 4, weight_norm=weight_norm))
    assert L1Loss(network)(nchw(IMAGE), nchw(IMAGE.repeat(2, 1).repeat(2, 2))) < 255


def random_convs(scale):
    """(filters, bias) of a one-block WDSR-B, by the authors' names."""
    shapes = {"head.0": (5, 3, 3), "body.0.body.0": (30, 5, 1), "body.0.body.2": (4, 30, 1), "body.0.body.3": (5, 4, 3)}
    shapes |= {"tail.0": (3 * scale**2, 5, 3), "skip.0": (3 * scale**2, 3, 5)}
    rng = np.random.default_rng(1)
    return {
        n: (rng.normal(0, 0.2, (*s, s[-1])).astype("f4"), rng.normal(size=s[0]).astype("f4")) for n, s in shapes.items()
    }


def depth_to_space_wdsr(convs, image, scale):
    def conv(name, x):
        filters, bias = convs[name]
        padded = np.pad(x, [(0, 0), *[(filters.shape[-1] // 2,) * 2] * 2])
        return np.concatenate([correlate(padded, f, "valid") for f in filters]) + bias[:, None, None]

    x = (image - MEAN).transpose(2, 0, 1) / 127.5
    features = conv("head.0", x)
    features = features + conv("body.0.body.3", conv("body.0.body.2", conv("body.0.body.0", features).clip(0)))
    depth = conv("tail.0", features) + conv("skip.0", x)
    result = np.zeros((3, image.shape[0] * scale, image.shape[1] * scale))
    for colour, i, j in np.ndindex(3, scale, scale):
        result[colour, i::scale, j::scale] = depth[(i * scale + j) * 3 + colour]
    return result * 127.5 + MEAN[:, None, None]


def save_as_zoo(convs, path):
    arrays = {
        f"{name}.{kind}": a for name, pair in convs.items() for kind, a in zip(("weight", "bias"), pair, strict=True)
    }
    arrays |= {f"moment1.{name}": array for name, array in arrays.items()}
    for name, sign in (("sub_mean", -1), ("add_mean", 1)):
        arrays |= {f"{name}.weight": np.eye(3).reshape(3, 3, 1, 1), f"{name}.bias": sign * MEAN}
    ms.save_checkpoint({name: ms.Parameter(np.float32(a), name) for name, a in arrays.items()}, str(path))


def save_as_keras(convs, path):
    with h5py.File(path, "w") as file:
        file.create_group("lambda_1")
        for number, (filters, bias) in enumerate(convs.values(), 7):  # 10 sorts before 7 as text
            layer = f"weight_normalization_{number}"
            file[f"{layer}/{layer}/kernel:0"] = 3 * filters.transpose(2, 3, 1, 0)
            file[f"{layer}/{layer}/g:0"] = np.sqrt((filters**2).sum(axis=(1, 2, 3)))
            file[f"{layer}/{layer}/bias:0"], file[f"{layer}/{layer}/initialized:0"] = bias, True


@pytest.mark.parametrize(("name", "save", "scale"), [("zoo.ckpt", save_as_zoo, 2), ("weights.h5", save_as_keras, 4)])
def test_depth_to_space_families_are_not_scrambled(tmp_path, name, save, scale):
    save(random_convs(scale), tmp_path / name)
    output = load_network(tmp_path / name)(nchw(IMAGE)).asnumpy()[0]
    np.testing.assert_allclose(output, depth_to_space_wdsr(random_convs(scale), IMAGE[0], scale), atol=2e-3)


def test_imported_weights_keep_their_input_range_through_our_checkpoint(shared, tmp_path):
    case, state_dict, arrays = reference_case("wdsr_a_x2")
    np.savez(tmp_path / "fan.npz", **state_dict)
    train.main(words("--pre_trained", tmp_path / "fan.npz", "--test_only", "--output", tmp_path / "run"))
    output = load_network(tmp_path / "run/last.ckpt")(nchw(arrays["lr"])).asnumpy() / 255
    assert_within(output, arrays["output"], case["tolerance"]["output"])
    with pytest.raises(UserError, match="drop --res_scale"):  # it is inside weight_g already
        load_network(tmp_path / "fan.npz", WeightsOptions(res_scale=0.25))


def test_res_scale_is_told_where_the_file_cannot_say(shared, tmp_path):
    case, state_dict, arrays = reference_case("wdsr_b_x3")
    np.savez(tmp_path / "yu.npz", **state_dict)
    output = load_network(tmp_path / "yu.npz", WeightsOptions(res_scale=0.5))(nchw(arrays["lr"]))
    assert_within(output.asnumpy(), arrays["output"], case["tolerance"]["output"])


def test_a_released_keras_file_has_no_weight_norm_and_names_its_last_layers(shared, tmp_path):
    (tmp_path / "weights").symlink_to(shared / "data/weights/keras_wdsr_b16_x4.h5")
    network = load_network(tmp_path / "weights")
    assert (network.scale, network.architecture.n_resblocks, network.architecture.weight_norm) == (4, 16, False)
