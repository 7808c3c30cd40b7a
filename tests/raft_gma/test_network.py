"""The networks and imported weights, against the authors' numbers."""

import json
import re

import mindspore as ms
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from helpers import assert_within, differentiate, nchw, reference_case
from mszoo import raft_gma
from mszoo.common.errors import UserError
from mszoo.raft_gma import eval as eval_script
from mszoo.raft_gma.src.config import AttentionOptions, EvalConfig
from mszoo.raft_gma.src.importers import our_name
from mszoo.raft_gma.src.loss import SequenceLoss
from mszoo.raft_gma.src.network import RAFT, Architecture
from mszoo.raft_gma.src.sampling import LookUp
from mszoo.raft_gma.src.weights import load_network
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.nn.parameters import count_parameters, named_parameters, to_arrays

FRAMES = np.random.default_rng(0).integers(0, 256, (2, 2, 64, 64, 3), np.uint8)
KEEP_ALL = np.ones((2, 3, 256), np.float32)


@pytest.mark.parametrize(
    ("name", "compiled"),
    [
        *[(name, False) for name in ("raft", "gma", "gma_position_only")],
        pytest.param("gma_position_and_content_2heads", True, marks=pytest.mark.slow),
    ],
)
def test_flow_loss_and_gradients_match_the_authors(shared, tmp_path, name, compiled, kernels):
    case, state_dict, arrays = reference_case(name)
    tolerance = case["tolerance"]
    np.savez(tmp_path / "weights.npz", **{f"module.{key}": value for key, value in state_dict.items()})
    options = AttentionOptions(**{k: v for k, v in case["settings"].items() if k.startswith("position")})
    network = load_network(tmp_path / "weights.npz", options)
    assert count_parameters(network) == case["parameter_count"] - 81_664 * (name == "gma")  # its unused tables
    frames = nchw(arrays["image1"]), nchw(arrays["image2"])
    steps = network.iterate(*network.encode(*frames, None), 12, None)
    assert_within(network.upsample(*steps[3]).asnumpy(), arrays["flow"], tolerance["flow"])
    assert_within(steps[3][0].asnumpy(), arrays["flow_low"], tolerance["flow_low"])
    assert_within(steps[11][0].asnumpy(), arrays["flow_low_12"], tolerance["flow_low_12"])

    network.set_train(True).iters = 4
    params = named_parameters(network)
    batch = *frames, arrays["flow_gt"], np.float32(arrays["valid"][:, None]), KEEP_ALL
    (loss, epe), grads = differentiate(
        SequenceLoss(network, 0.8), network.trainable_params(), batch, compiled, has_aux=True
    )
    assert_within(loss.asnumpy(), arrays["loss"], tolerance["loss"])
    assert_within(epe.asnumpy(), arrays["epe"], tolerance["epe"])

    norms = {id(p): np.linalg.norm(g) for p, g in zip(network.trainable_params(), grads, strict=True)}

    def norm_of(theirs):
        ours = re.sub(r"(layer[23]\.0)\.norm3", r"\1.downsample.1", our_name(theirs))
        ours = ours if ours in params else ours.replace(".weight", ".gamma").replace(".bias", ".beta")
        return 0 if name == "gma" and "pos_emb" in theirs else norms[id(params[ours])]

    assert_within([norm_of(theirs) for theirs in case["parameters"]], arrays["grad_norms"], tolerance["grad_norms"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", ["KITTI2015", *(pytest.param(name, marks=pytest.mark.long) for name in ("Sintel", "KITTI2012"))]
)
def test_the_released_weights_give_the_authors_scores(shared, released_small, folder):
    known = json.loads((shared / "reference/raft_small_real.json").read_text())
    kernels = "native" if folder == "Sintel" else "stock"  # one KITTI pair magnifies any other order of summation
    config = EvalConfig(ckpt_path=released_small, data_dir=shared / "data/flow" / folder, kernels=kernels)
    scores = eval_script.score(config)
    if folder == "Sintel":
        for part in ("clean", "final"):
            assert_within(
                scores[f"epe_{part}"], known["sets"][f"sintel_{part}"]["epe_pooled"], known["tolerance"]["epe"]
            )
        assert scores["epe_occluded"] > 2 * scores["epe"]
        return
    expected = known["sets"][folder.lower()]
    assert_within(scores["epe"], expected["authors_result"]["epe"], known["tolerance"]["epe"])
    assert_within(scores["fl_all"], expected["fl_all"], known["tolerance"]["fl_all"])
    assert scores["px3"] == pytest.approx(expected["px3"], abs=2e-4)


def test_the_small_network_has_the_published_size():
    assert count_parameters(RAFT(Architecture("raft_small", "bilinear"))) == 990_162


def test_the_look_up_is_bilinear_with_x_as_the_slow_index(kernels):
    rng = np.random.default_rng(0)
    pyramid = [rng.normal(size=(12, *size)).astype(np.float32) for size in ((3, 4), (1, 2))]
    flow = rng.uniform(-2, 2, (1, 2, 3, 4)).astype(np.float32)
    windows = LookUp(1)([ms.Tensor(level) for level in pyramid], ms.Tensor(flow)).asnumpy()[0]
    for level, i, j, y, x in np.ndindex(2, 3, 3, 3, 4):
        place = [[(y + flow[0, 1, y, x]) / 2**level + j - 1], [(x + flow[0, 0, y, x]) / 2**level + i - 1]]
        expected = map_coordinates(pyramid[level][4 * y + x], place, order=1, mode="grid-constant")
        assert windows[9 * level + 3 * i + j, y, x] == pytest.approx(expected[0], abs=1e-5)


@pytest.mark.parametrize("name", ["raft_large", "raft_small"])
def test_torchvisions_file_gives_torchvisions_flow(name, tmp_path, torchvision):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    theirs = getattr(torchvision.models.optical_flow, name)()
    first, second = (photo("astronaut.png")[shift:, 2 * shift :][:128, :136] for shift in (0, 2))
    frames = [torch.tensor(frame).permute(2, 0, 1)[None] / 127.5 - 1 for frame in (first, second)]
    with torch.no_grad():
        theirs(*frames, num_flow_updates=1)  # so that the batch statistics are not all 0 and 1
        expected = theirs.eval()(*frames, num_flow_updates=3)[-1][0].permute(1, 2, 0).numpy()
    torch.save(theirs.state_dict(), tmp_path / "weights.pth")
    assert np.abs(expected).mean() > 0.1
    np.testing.assert_allclose(raft_gma.load(tmp_path / "weights.pth", iters=3)(first, second), expected, atol=1e-3)


def test_a_restore_names_the_tensors_that_do_not_match(shared, tmp_path):
    state_dict = reference_case("gma")[1]
    state_dict["update_block.aggregator.weight"] = state_dict.pop("update_block.aggregator.gamma")
    np.savez(tmp_path / "a.npz", **state_dict)
    with pytest.raises(UserError, match=r"missing: update_block.aggregator.gamma; left over: \S+aggregator.weight"):
        load_network(tmp_path / "a.npz")


@pytest.mark.parametrize("freeze_bn", [True, False])
def test_frozen_statistics_stay_and_no_known_pixel_gives_no_loss(freeze_bn):
    network = RAFT(Architecture("raft", "bilinear", iters=1), freeze_bn).set_train(True)
    nothing = np.zeros((2, 2, 64, 64), np.float32)
    batch = *map(nchw, FRAMES), nothing, nothing[:, :1], KEEP_ALL
    (loss, epe), grads = differentiate(SequenceLoss(network, 0.8), network.trainable_params(), batch, has_aux=True)
    assert loss == epe == 0 and not any(grad.any() for grad in grads)
    assert to_arrays(named_parameters(network))["cnet.norm1.moving_mean"].any() != freeze_bn


def test_dropout_takes_whole_channels_from_the_features():
    network = RAFT(Architecture("raft_small", "convex", iters=1))
    keep = KEEP_ALL.copy()
    keep[0, 1] = 0  # all of the first pair's second frame
    first, second = (network(nchw(FRAMES[0]), nchw(other), ms.Tensor(keep))[0].asnumpy() for other in FRAMES)
    assert np.array_equal(first[0], second[0]) and not np.array_equal(first[1], second[1])
