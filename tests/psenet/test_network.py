"""The network and its loss, against numbers from the authors' code, and other people's weights."""

import re

import mindspore as ms
import numpy as np
import pytest

from helpers import assert_within, differentiate, nchw, reference_case, save_as_model_zoo, save_npz
from mszoo.common.errors import UserError
from mszoo.psenet.src.loss import DiceLoss, mine_hard_examples
from mszoo.psenet.src.network import Architecture, PSENet
from mszoo.psenet.src.weights import load_network, load_pre_trained
from mszoo.toolkit.nn.parameters import count_parameters, load_into, named_parameters, to_arrays

CASES = ["psenet_r50", "psenet_r50_deepstem"]
SMALL = Architecture(backbone="resnet18", width=4, neck_width=8, kernel_num=3)


class Given(ms.nn.Cell):
    def __init__(self, logits):
        super().__init__()
        self.logits = ms.Parameter(logits)

    def construct(self, images):
        return self.logits * 1


@pytest.mark.parametrize("name", CASES)
def test_logits_match_the_authors(shared, tmp_path, name, kernels):
    case, weights, arrays = reference_case(name)
    network, decoding = load_network(save_npz(tmp_path / "a.npz", {f"module.{k}": v for k, v in weights.items()}))
    assert count_parameters(network) == case["parameter_count"]
    assert_within(network(nchw(arrays["image"])).asnumpy(), arrays["logits"], case["tolerance"]["logits"])
    assert (decoding.threshold, decoding.test_size) == ((1, 2240) if name == "psenet_r50" else (0, 736))


@pytest.mark.parametrize("name", CASES)
def test_the_compiled_loss_and_its_gradient_match_the_authors(shared, name):
    case, _, arrays = reference_case(name)
    logits, maps, mask = (arrays[f"loss_{key}"] for key in ("logits", "labels", "training_mask"))
    loss = DiceLoss(Given(logits), inside_true_text="deepstem" in name)
    losses, (grad,) = differentiate(loss, [loss.network.logits], (mask, maps, mask), compiled=True, has_aux=True)
    for key, value in zip(("loss", "loss_text", "loss_kernels", "loss_grad"), (*map(float, losses), grad), strict=True):
        assert_within(value, arrays[key], case["tolerance"][key])
    flat = (ms.Tensor(array.reshape(5, -1), ms.float32) for array in (logits[:, 0], maps[:, 0], mask))
    np.testing.assert_array_equal(mine_hard_examples(*flat).asnumpy(), arrays["ohem_mask"].reshape(5, -1))


@pytest.mark.parametrize("pooled", [False, True])
def test_a_crop_without_text_teaches_only_if_the_batch_is_pooled(pooled):
    logits, maps = (
        np.random.default_rng(0).normal(size=(2, 2, 8, 8)).astype(np.float32),
        np.zeros((2, 2, 8, 8), np.uint8),
    )
    maps[0, :, :2] = 1
    loss = DiceLoss(Given(logits), inside_true_text=True, pooled=pooled)
    _, (grad,) = differentiate(loss, [loss.network.logits], (maps, maps, np.ones_like(maps[:, 0])), has_aux=True)
    assert (grad[1, 0] > 0).any() == pooled and (grad[1] >= 0).all()


def test_half_precision_logits_of_a_whole_crop_do_not_overflow():
    ones = np.ones((1, 2, 640, 640), np.uint8)
    loss = DiceLoss(Given(np.float16(ones * 9)), inside_true_text=True)
    assert float(loss(None, ms.Tensor(ones), ms.Tensor(ones[:, 0]))[0]) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("size", [(32, 32), (45, 131)])
def test_logits_have_the_images_size(size):
    assert PSENet(SMALL)(ms.ops.ones((1, 3, *size))).shape == (1, 3, *size)


def zoo_name(name):
    for ours, theirs in (
        (r"^backbone\.", "feature_extractor."),
        (r"downsample\.0", "conv_down_sample"),
        (r"downsample\.1", "bn_down_sample"),
        (r"^reduce\.(\d)\.(conv|bn)", lambda found: f"feature_fusion.reduce_{found[2]}_c{int(found[1]) + 2}"),
        (r"^smooth\.(\d)\.(conv|bn)", lambda found: f"feature_fusion.smooth_{found[2]}_p{int(found[1]) + 2}"),
        (r"^fuse\.(conv|bn)", r"\g<1>1"),
        (r"^classify", "conv2"),
    ):
        name = re.sub(ours, theirs, name)
    return name


def test_the_model_zoos_checkpoint_brings_its_own_resizing_and_thresholds(tmp_path):
    arrays = to_arrays(named_parameters(PSENet(SMALL)))
    network, decoding = load_network(
        save_as_model_zoo(tmp_path / "a.ckpt", {zoo_name(k): a for k, a in arrays.items()})
    )
    np.testing.assert_equal(to_arrays(named_parameters(network)), arrays)
    assert network.resize.align_corners and (decoding.fit, decoding.test_size, decoding.min_area) == (
        "square",
        1920,
        600,
    )

    del arrays["smooth.1.bn.gamma"]
    with pytest.raises(UserError, match=r"missing: smooth\.1\.bn\.gamma"):
        load_network(save_as_model_zoo(tmp_path / "b.ckpt", {zoo_name(k): a for k, a in arrays.items()}))


@pytest.mark.parametrize("prefix", ["feature_extractor.", ""])
def test_a_backbone_arrives_with_or_without_the_zoos_prefix(tmp_path, prefix):
    network = PSENet(SMALL)
    arrays = {name: array + 1 for name, array in to_arrays(named_parameters(network.backbone)).items()}
    load_into(network.backbone, {name: 0 * array for name, array in arrays.items()})
    path = save_as_model_zoo(tmp_path / "a.ckpt", {prefix + zoo_name(name): a for name, a in arrays.items()})
    load_pre_trained(network, str(path))
    np.testing.assert_equal(to_arrays(named_parameters(network.backbone)), arrays)
    with pytest.raises(UserError, match="does not hold a whole PSENet"):
        load_network(path)
