"""The networks and losses, against numbers from the authors' code and plain NumPy, and other people's weights."""

import re

import mindspore as ms
import numpy as np
import pytest

from helpers import assert_within, differentiate, nchw, reference_case, save_as_model_zoo, save_npz
from mszoo.common.errors import UserError
from mszoo.simple_pose.src.architecture import Architecture
from mszoo.simple_pose.src.loss import build_loss
from mszoo.simple_pose.src.network import build_network
from mszoo.simple_pose.src.skeleton import Skeleton
from mszoo.simple_pose.src.weights import load_network, load_pre_trained
from mszoo.toolkit.nn.parameters import count_parameters, named_parameters, to_arrays
from mszoo.toolkit.weights.backbones import standard_names

SMALL = Architecture(backbone="resnet18", width=4, head_width=8)


def test_heatmaps_loss_gradients_and_statistics_match_the_authors(shared, tmp_path, kernels):
    case, weights, arrays = reference_case("simple_pose_r50")
    tolerance, images = case["tolerance"], nchw(arrays["image"][..., ::-1])  # recorded as BGR
    network, imported = load_network(save_npz(tmp_path / "a.npz", weights))
    assert count_parameters(network) == case["parameter_count"]
    assert_within(network(images).asnumpy(), arrays["heatmaps"], tolerance["heatmaps"])

    own, names = (
        named_parameters(network),
        dict(zip([k for k in weights if "num_b" not in k], standard_names(weights), strict=True)),
    )
    params = [own.get(names[name], own.get(f"backbone.{names[name]}")) for name in case["parameters"]]
    batch = images, arrays["target"][:, None], arrays["target_weight"][..., 0]
    loss, grads = differentiate(build_loss(network, imported.architecture).set_train(True), params, batch)
    assert_within(loss.asnumpy(), arrays["loss"], tolerance["loss"])
    assert_within([np.linalg.norm(grad) for grad in grads], arrays["grad_norms"], tolerance["grad_norms"])
    for ours, theirs in (("moving_mean", "running_mean"), ("moving_variance", "running_var")):
        assert_within(own[f"backbone.layer4.2.bn3.{ours}"].asnumpy(), arrays[theirs], tolerance[theirs])


def test_mspn_has_megengines_size():
    assert count_parameters(build_network(Architecture(model_name="mspn"), 17)) == 74_093_648


def test_mspns_loss_is_the_formula():
    architecture = Architecture(model_name="mspn", width=2, head_width=4, mspn_stages=2, mspn_blocks=(1, 1, 1, 1))
    network, rng = build_network(architecture, 17), np.random.default_rng(0)
    images, targets = nchw(rng.integers(0, 256, (2, 64, 32, 3))), rng.random((2, 4, 17, 16, 8), np.float32)
    targets *= rng.random((2, 4, 17, 1, 1), np.float32)
    visibility = rng.integers(0, 3, (2, 17)).astype(np.float32)
    maps, expected = np.reshape([each.asnumpy() for each in network.every_heatmap(images)], (2, 4, 2, 17, 16, 8)), 0
    for stage in maps:
        coarse = targets[:, :3].swapaxes(0, 1) * (visibility == 2)[..., None, None]
        expected += ((stage[:3] - coarse) ** 2).mean(axis=(1, 2, 3, 4)).sum() / 8
        errors = ((stage[3] - targets[:, 3]) ** 2).mean(axis=(2, 3)) * (visibility > 0)
        expected += np.sort(errors)[:, -8:].mean()
    loss = build_loss(network, architecture)(images, ms.Tensor(targets), ms.Tensor(visibility))
    assert float(loss) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_array_equal(network(images).asnumpy(), maps[-1, -1])


def model_zoo_name(name):
    name = name.removeprefix("backbone.").replace("downsample", "down_sample_layer")
    return re.sub(
        r"layers\.(\d)", lambda n: f"layers.deconv_{int(n[1]) // 3}.{'bn' if int(n[1]) % 3 else 'deconv'}", name
    )


def megengine_name(name):
    return name.replace("deconv_layers", "deconv_layers.body").replace("final_layer", "last_layer")


@pytest.mark.parametrize(
    ("rename", "settings"),
    [
        (model_zoo_name, ("bgr_with_rgb_statistics", "pool", "microsoft")),
        (megengine_name, ("bgr", "nothing", "megengine")),
    ],
)
def test_colours_pooling_and_convention_come_with_a_familys_weights(tmp_path, rename, settings):
    arrays = to_arrays(named_parameters(build_network(SMALL, 17)))
    network, weights = load_network(save_as_model_zoo(tmp_path / "a.ckpt", {rename(k): a for k, a in arrays.items()}))
    np.testing.assert_equal(to_arrays(named_parameters(network)), arrays)
    assert (weights.architecture.colours, weights.architecture.pad_after, weights.architecture.convention) == settings

    del arrays["backbone.layer2.0.downsample.1.moving_mean"]
    with pytest.raises(UserError, match=r"missing: backbone\.layer2\.0\.downsample\.1\.moving_mean"):
        load_network(save_as_model_zoo(tmp_path / "b.ckpt", {rename(k): a for k, a in arrays.items()}))


def test_weights_for_other_joints_give_all_but_the_last_layer(tmp_path):
    arrays, network = to_arrays(named_parameters(build_network(SMALL, 17))), build_network(SMALL, 22)
    path = save_as_model_zoo(tmp_path / "a.ckpt", {model_zoo_name(name): a for name, a in arrays.items()})
    load_pre_trained(network, Skeleton.guess(22), str(path))
    loaded = to_arrays(named_parameters(network))
    assert [name for name in arrays if not np.array_equal(arrays[name], loaded[name])] == [
        "final_layer.weight",
        "final_layer.bias",
    ]
