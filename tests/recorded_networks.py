"""Small networks of every kind with seeded weights and inputs, and what they compute.

`python tests/recorded_networks.py NAME...` records the named cases in recorded_networks.json. Record one only when that
network passes its tests against the authors' numbers, so that a clone without those numbers is held to them too.
"""

import json
import sys
import zlib
from pathlib import Path

import mindspore as ms
import numpy as np

from helpers import differentiate
from mszoo.common.distributed.ranks import Ranks
from mszoo.crowd_det.src import loss as crowd_loss
from mszoo.crowd_det.src import network as crowd
from mszoo.ctpn.src import loss as ctpn_loss
from mszoo.ctpn.src import network as ctpn
from mszoo.moco_resnet.src import loss as moco_loss
from mszoo.moco_resnet.src import network as moco
from mszoo.psenet.src import loss as psenet_loss
from mszoo.psenet.src import network as psenet
from mszoo.raft_gma.src import loss as raft_loss
from mszoo.raft_gma.src import network as raft
from mszoo.simple_pose.src import loss as pose_loss
from mszoo.simple_pose.src import network as pose
from mszoo.toolkit.nn.parameters import load_into, named_parameters
from mszoo.wdsr.src import loss as wdsr_loss
from mszoo.wdsr.src import network as wdsr

FILE = Path(__file__).with_suffix(".json")


def uniform(name, *shape, high=1):
    return np.random.default_rng(zlib.crc32(name.encode())).uniform(0, high, shape).astype(np.float32)


def random_images(*shape, name="pictures"):  # the name is the seed of the recording
    return uniform(name, *shape, high=255)


def wdsr_case(block):
    network = wdsr.WDSR(wdsr.Architecture(3, block, 2, 16, 2, res_scale=0.5))
    return network, wdsr_loss.L1Loss(network), (random_images(2, 3, 14, 15), random_images(2, 3, 42, 45, name="high"))


def psenet_case(**settings):
    network = psenet.PSENet(psenet.Architecture(width=4, neck_width=8, kernel_num=3, **settings))
    maps = uniform("maps", 2, 1, 64, 96) < np.reshape([0.4, 0.3, 0.2], (3, 1, 1))
    batch = random_images(2, 3, 64, 96), maps.astype(np.uint8), (uniform("mask", 2, 64, 96) < 0.9).astype(np.uint8)
    return network, psenet_loss.DiceLoss(network, inside_true_text=True), batch


def ctpn_case():
    network = ctpn.CTPN(ctpn.Architecture(width=4, neck_width=8, hidden_size=6))
    classes = uniform("classes", 2, 3, 5, 14, high=3).astype(np.int32) - 1
    batch = random_images(2, 3, 48, 80), classes, uniform("deltas", 2, 3, 5, 14, 2)
    return network, ctpn_loss.AnchorLoss(network, 64), batch


def crowd_case():
    settings = {"backbone": "resnet18", "width": 4, "neck_width": 8, "head_width": 16, "test_proposals": 10}
    network = crowd.CrowdDet(crowd.Architecture(**settings))
    ground_truth = (
        np.float32([[[4, 2, 30, 60], [9, 3, 34, 61], [60, 10, 120, 50]]] * 2),
        np.float32([[1, 1, -1], [1, 0, 0]]),
    )
    indices, labels = uniform("anchors", 2, 32, high=2046).astype(np.int32), uniform("labels", 2, 32, high=3) // 1 - 1
    batch = random_images(2, 3, 64, 128), np.ones((2, 1), np.float32), *ground_truth, uniform("draws", 2, 23)
    return network, crowd_loss.DetectionLoss(network, 20, 12), (*batch, indices, labels, uniform("goals", 2, 32, 4))


def pose_case(outputs, **settings):
    architecture = pose.Architecture(width=4, head_width=8, **settings)
    network = pose.build_network(architecture, 17)
    batch = random_images(4, 3, 64, 64), uniform("maps", 4, outputs, 17, 16, 16), uniform("seen", 4, 17, high=3) // 1
    return network, pose_loss.build_loss(network, architecture), batch


def raft_case(*settings):
    network = raft.RAFT(raft.Architecture(*settings, iters=2))
    frames = random_images(1, 3, 64, 72), random_images(1, 3, 64, 72, name="second")
    ground_truth = uniform("flow", 1, 2, 64, 72, high=4), uniform("known", 1, 1, 64, 72, high=2) // 1
    return network, raft_loss.SequenceLoss(network, 0.8), (*frames, *ground_truth, np.ones((1, 3, 256), np.float32))


def moco_case():
    network = moco.MoCo(moco.Architecture(width=4, low_dims=8, use_MLP=True), bn_splits=2, queue_length=16)
    return network, moco_loss.MoCoLoss(network, 0.2, 0.9, True, 8, Ranks()), (random_images(8, 2, 3, 32, 32),)


def ava_case():
    network = moco.Encoder(moco.Architecture(width=4, low_dims=8))
    return network, moco_loss.AvaLoss(network, 0.1, Ranks()), (random_images(4, 3, 3, 32, 32),)


CASES = {
    "wdsr_a": lambda: wdsr_case("a"),
    "wdsr_b": lambda: wdsr_case("b"),
    "psenet": lambda: psenet_case(backbone="resnet50"),
    "psenet_deep_stem": lambda: psenet_case(backbone="resnet18", stem="deep", neck_bias=False),
    "ctpn": ctpn_case,
    "crowd_det": crowd_case,
    "simple_baseline": lambda: pose_case(1, backbone="resnet18"),
    "mspn": lambda: pose_case(4, model_name="mspn", mspn_stages=2, mspn_blocks=(1, 1, 1, 1)),
    "raft_small": lambda: raft_case("raft_small", "bilinear"),
    "gma": lambda: raft_case("gma", "convex", "both", 2),
    "moco": moco_case,
    "ava": ava_case,
}


def seeded_weight(name, shape):
    """NumPy draws these, so that they do not depend on MindSpore's release."""
    values = uniform(name, *shape)
    if name.endswith(("gamma", "moving_variance", "weight_g")):
        return (values + 0.5) * (0.2 if name.endswith("bn3.gamma") else 1)  # or a deep ResNet would be chaotic
    return (2 * values - 1) * ((3 / np.prod(shape[1:])) ** 0.5 if len(shape) > 1 else 0.1)


def compute(name):
    """Return some outputs in inference, and the loss and each parameter's gradient norm in training."""
    network, loss, batch = CASES[name]()
    params = named_parameters(network)
    weights = {key: seeded_weight(key, param.shape).astype(np.float32) for key, param in params.items()}
    load_into(network, weights | {key: np.zeros_like(weights[key]) for key in params if "pointer" in key})
    network.set_train(False)
    if isinstance(network, raft.RAFT):
        output = network.estimate(*map(ms.Tensor, batch[:2]), 2, None)[0]
    else:
        output = network(ms.Tensor(batch[0] if batch[0].ndim == 4 else batch[0][:, 0].copy()))
    flat = output.asnumpy().ravel()
    has_extras = isinstance(network, psenet.PSENet | ctpn.CTPN | crowd.CrowdDet | raft.RAFT | moco.MoCo)
    values, grads = differentiate(loss.set_train(True), network.trainable_params(), batch, has_aux=has_extras)
    return {
        "output": flat[np.linspace(0, len(flat) - 1, 24).astype(int)],
        "loss": np.array([float(values[0] if has_extras else values)]),
        "grad_norms": np.array([np.linalg.norm(grad) for grad in grads]),
    }


if __name__ == "__main__":
    recorded = json.loads(FILE.read_text()) if FILE.exists() else {}
    for case in sys.argv[1:]:
        recorded[case] = {key: [float(f"{v:.6g}") for v in values] for key, values in compute(case).items()}
    FILE.write_text("{\n" + ",\n".join(f'"{case}": {json.dumps(v)}' for case, v in sorted(recorded.items())) + "\n}\n")
