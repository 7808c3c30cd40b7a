"""The shared ResNet and layers, against PyTorch's functions."""

import mindspore as ms
import numpy as np
import pytest
import safetensors.numpy

from helpers import nchw, save_npz
from mszoo.common.errors import UserError
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.nn.layers import Resize
from mszoo.toolkit.nn.norms import BatchNorm
from mszoo.toolkit.nn.parameters import count_parameters
from mszoo.toolkit.nn.resnet import Normalise, ResNet
from mszoo.toolkit.options.resnet import ResNetOptions
from mszoo.toolkit.sources.hub import locate
from mszoo.toolkit.weights.backbones import find_backbone, load_backbone
from mszoo.toolkit.weights.readers import read_weights


@pytest.fixture(scope="module", params=["resnet18", "resnet50"])
def timm_file(request):
    try:
        return locate(f"timm/{request.param}.a1_in1k")
    except UserError as error:
        pytest.skip(f"this machine cannot reach Hugging Face: {error}")


def torch_features(arrays, image):
    """A ResNet from nothing but the names in its file."""
    torch = pytest.importorskip("torch")
    functions, state = torch.nn.functional, {name: torch.tensor(array) for name, array in arrays.items()}

    def unit(x, conv, norm, stride=1):
        x = functions.conv2d(x, state[f"{conv}.weight"], None, stride, state[f"{conv}.weight"].shape[-1] // 2)
        return functions.batch_norm(
            x, *(state[f"{norm}.{k}"] for k in ("running_mean", "running_var", "weight", "bias"))
        )

    x = torch.tensor((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).float().permute(2, 0, 1)[None]
    x, features = functions.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1), {}
    count = 3 if "layer1.0.conv3.weight" in state else 2
    for block in sorted(name[:-12] for name in state if name.endswith(".conv1.weight")):
        y, stride = x, 2 if block.endswith(".0.") and block != "layer1.0." else 1
        for n in range(1, count + 1):
            y = unit(y.relu(), f"{block}conv{n}", f"{block}bn{n}", stride if n == count - 1 else 1)
        if f"{block}downsample.0.weight" in state:
            x = unit(x, f"{block}downsample.0", f"{block}downsample.1", stride)
        x = features[block[:6]] = (x + y).relu()
    return [feature.numpy() for feature in features.values()]


def test_a_hugging_face_name_gives_pytorchs_features(timm_file):
    checkpoint, image = read_weights(timm_file), photo("chelsea.png")[50:151, 100:227]
    network = ResNet(ResNetOptions(**find_backbone(checkpoint, timm_file)[1])).set_train(False)
    load_backbone(network, checkpoint, timm_file)
    expected = torch_features(safetensors.numpy.load_file(timm_file), image)
    for ours, theirs in zip(network(Normalise()(nchw(image[None]))), expected, strict=True):
        np.testing.assert_allclose(ours.asnumpy(), theirs, atol=1e-4 * theirs.max())


@pytest.mark.parametrize("timm_file", ["resnet18"], indirect=True)
def test_weights_that_do_not_fit_are_named(timm_file, tmp_path):
    with pytest.raises(UserError, match="needs --backbone resnet18, not resnet34"):
        load_backbone(ResNet(ResNetOptions(backbone="resnet34", width=4)), read_weights(timm_file), timm_file)
    arrays = safetensors.numpy.load_file(timm_file)
    del arrays["layer3.0.downsample.1.running_var"]
    with pytest.raises(UserError, match=r"missing: layer3\.0\.downsample\.1\.moving_variance"):
        network = ResNet(ResNetOptions(backbone="resnet18"))
        load_backbone(network, read_weights(save_npz(tmp_path / "cut.npz", arrays)), "cut.npz")


@pytest.mark.parametrize(
    ("name", "classifier"), [("resnet34", 21_797_672), ("resnet101", 44_549_160), ("resnet152", 60_192_808)]
)
def test_the_other_depths_have_torchvisions_sizes(name, classifier):
    network = ResNet(ResNetOptions(backbone=name))
    assert count_parameters(network) + 1000 * (network.channels[-1] + 1) == classifier


def test_running_statistics_take_a_tenth_of_each_batch():
    """MindSpore has announced that `momentum` will change its meaning."""
    norm = BatchNorm(1).set_train(True)
    norm(ms.ops.full((2, 1, 2, 2), 5.0, dtype=ms.float32))
    assert (norm.moving_mean.item(), norm.moving_variance.item()) == pytest.approx((0.5, 0.9))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("old", "new"), [((3, 5), (6, 10)), ((4, 7), (13, 25)), ((1, 1), (2, 3))])
def test_resizing_is_pytorchs(old, new, align_corners):
    torch = pytest.importorskip("torch")
    x = np.random.default_rng(0).random((2, 3, *old), np.float32)
    expected = torch.nn.functional.interpolate(torch.tensor(x), new, mode="bilinear", align_corners=align_corners)
    np.testing.assert_allclose(Resize(align_corners)(ms.Tensor(x), new).asnumpy(), expected, atol=1e-6)


def test_resnet16_starts_from_resnet18s_file_without_its_last_block(timm_file):
    checkpoint, image = read_weights(timm_file), photo("chelsea.png")[50:114, 100:164]
    network = ResNet(ResNetOptions(backbone="resnet16")).set_train(False)
    if "layer1.0.conv3.weight" in checkpoint.arrays:
        with pytest.raises(UserError, match="needs --backbone resnet50"):
            load_backbone(network, checkpoint, timm_file)
        return
    load_backbone(network, checkpoint, timm_file)
    expected = torch_features({n: a for n, a in checkpoint.arrays.items() if not n.startswith("layer4.1.")}, image)[-1]
    np.testing.assert_allclose(
        network(Normalise()(nchw(image[None])))[-1].asnumpy(), expected, atol=1e-4 * expected.max()
    )
