"""The whole network against the authors', from a file with their names."""

import dataclasses

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor
from scipy.spatial.distance import cdist

from helpers import assert_within, differentiate, nchw, reference_case, save_npz
from mszoo.common import UserError
from mszoo.crowd_det.src.boxes import to_xywh
from mszoo.crowd_det.src.detect import SCORE_FLOOR, choose
from mszoo.crowd_det.src.importers import import_weights
from mszoo.crowd_det.src.loss import DetectionLoss, rpn_losses
from mszoo.crowd_det.src.weights import load_network
from mszoo.toolkit.nn.norms import BatchNorm
from mszoo.toolkit.nn.parameters import load_into, named_parameters
from mszoo.toolkit.weights.format import Checkpoint


@pytest.fixture(scope="module")
def reference(shared):
    case, weights, arrays = reference_case("crowd_det_r50")
    copies = {name.replace("resnet50.", "FPN.bottom_up."): array for name, array in weights.items()}
    return case, weights | copies, arrays


@pytest.fixture(scope="module")
def network(reference, tmp_path_factory):
    torch = pytest.importorskip("torch")
    state, path = (
        {n: torch.from_numpy(a) for n, a in reference[1].items()},
        tmp_path_factory.mktemp("a") / "dump-30.pth",
    )
    torch.save({"epoch": 30, "state_dict": state, "optimizer": {"state": {}}}, path)
    return load_network(path)[0]


def test_inference_is_the_authors(reference, network):
    case, _, arrays = reference

    def check(name, actual):
        assert_within(actual.asnumpy().reshape(arrays[name].shape), arrays[name], case["tolerance"][name])

    images = nchw(arrays["image"][:1, ..., ::-1])
    pyramid = network.features(images)
    for number, level in enumerate(pyramid, 2):
        check(f"p{number}", level[:, :: 16 if number == 2 else 8])
    logits, deltas = network.rpn(pyramid)
    check("rpn_logits", logits)
    check("rpn_deltas", deltas)
    proposals = network.propose(network.anchors(pyramid), logits, deltas, 0.5)[0].asnumpy()[0]
    distances = cdist(proposals, arrays["proposals"], "chebyshev")
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < case["tolerance"]["proposals"]["atol"]

    stored = Tensor(arrays["proposals"][None])
    for stage, outputs in zip(("emd", "ref"), network.head(network.pool(pyramid, stored)), strict=True):
        check(f"{stage}_logits", outputs[0])
        check(f"{stage}_deltas", outputs[1])
    boxes, scores = network.predict(pyramid, stored)
    check("boxes", boxes)
    check("scores", scores)
    predictions = np.dstack([boxes.asnumpy(), scores.asnumpy()])
    kept = predictions[arrays["keep"] > 0]
    np.testing.assert_array_equal(choose(predictions, SCORE_FLOOR), kept[np.argsort(-kept[:, 4], kind="stable")])

    found = choose(network.detect(images, 0.5).asnumpy()[0] * [360, 240, 360, 240, 1], SCORE_FLOOR)
    expected = arrays["detections"][cdist(to_xywh(found[:, :4]), arrays["detections"][:, :4]).argmin(axis=1)]
    assert len(found) == len(arrays["detections"])
    np.testing.assert_allclose(to_xywh(found[:, :4]), expected[:, :4], atol=case["tolerance"]["detections"]["box_atol"])
    np.testing.assert_allclose(found[:, 4], expected[:, 4], atol=case["tolerance"]["detections"]["score_atol"])


def test_losses_and_gradients_are_the_authors(reference, network):
    case, weights, arrays = reference
    loss, indices = DetectionLoss(network, 2000, 512), np.nonzero(arrays["rpn_labels"] >= 0)[1].reshape(2, 256)
    anchors = [arrays[name][[[0], [1]], indices].astype(np.float32) for name in ("rpn_labels", "rpn_targets")]
    rois = arrays["rois"][:, 1:].reshape(2, 512, 4), arrays["roi_labels"], arrays["roi_targets"], np.ones((2, 512))

    def with_given_samples(images):
        pyramid = network.features(images)
        parts = [*rpn_losses(*network.rpn(pyramid), Tensor(indices, ms.int32), *map(Tensor, anchors))]
        parts += loss.head_losses(pyramid, *(Tensor(np.ascontiguousarray(each, np.float32)) for each in rois))
        return sum(parts), *parts

    trained = {name: param for name, param in named_parameters(network).items() if param.requires_grad}
    batch = [nchw(arrays["image"][..., ::-1])]
    (_, *parts), grads = differentiate(with_given_samples, list(trained.values()), batch, has_aux=True)
    assert_within([float(part) for part in parts], arrays["losses"], case["tolerance"]["losses"])

    # The importer says where each of the authors' tensors went, if each is filled with its own number.
    numbers = {name: number for number, name in enumerate(case["parameters"])}
    marked = {name: np.broadcast_to(np.int8(numbers.get(name, -1)), array.shape) for name, array in weights.items()}
    origins, squares = import_weights(Checkpoint(marked, {}), "marks").arrays, np.zeros(len(numbers))
    for name, grad in zip(trained, grads, strict=True):
        rows = origins[name][(slice(None), *[0] * (grad.ndim - 1))]
        squares += np.bincount(rows, np.square(grad).reshape(len(rows), -1).sum(axis=1), len(numbers))
    assert_within(np.sqrt(squares), arrays["grad_norms"], case["tolerance"]["grad_norms"])


def test_the_head_is_read_from_the_file_and_several_classes_are_refused(reference, network, tmp_path):
    simple = {name: array for name, array in reference[1].items() if not name.startswith(("RCNN.ref", "RCNN.fc3"))}
    baseline = {n.replace("emd_", "").replace("_0.", "."): a for n, a in simple.items() if "_1." not in n}
    for head, arrays in (("emd", simple), ("baseline", baseline)):
        weights = import_weights(Checkpoint(arrays, {}), head)
        assert weights.architecture == dataclasses.replace(network.architecture, head=head)
        load_into(type(network)(weights.architecture), weights.arrays)
    with pytest.raises(UserError, match=r"3 rows in RCNN\.pred_cls\.bias; only a network of one class"):
        load_network(save_npz(tmp_path / "three.npz", baseline | {"RCNN.pred_cls.bias": np.zeros(3)}))


@pytest.mark.parametrize(("relu", "adds"), [(False, False), (True, False), (True, True)])
def test_a_fixed_norm_uses_its_stored_statistics_in_training(kernels, relu, adds):
    rng = np.random.default_rng(0)
    x, shortcut, upstream = rng.normal(size=(3, 2, 5, 6, 7)).astype(np.float32)
    gamma, beta, mean, variance = values = rng.uniform(0.5, 2, (4, 5, 1, 1)).astype(np.float32)
    norm = (BatchNorm(5).with_relu() if relu else BatchNorm(5)).fix().set_train(True)
    load_into(norm, dict(zip(("gamma", "beta", "moving_mean", "moving_variance"), values[..., 0, 0], strict=True)))
    assert norm.fixed == (kernels == "native") and not norm.trainable_params()

    def weighted(x, shortcut):
        output = norm(x, shortcut if adds else None)
        return (output * Tensor(upstream)).sum(), output

    (_, output), grads = ms.value_and_grad(weighted, (0, 1), has_aux=True)(Tensor(x), Tensor(shortcut))
    gain = gamma / np.sqrt(variance + 1e-5)
    plain = (x - mean) * gain + beta + shortcut * adds
    passes = (plain > 0) | (not relu)
    expected = plain * passes, upstream * passes * gain, upstream * passes * adds
    np.testing.assert_allclose([each.asnumpy() for each in (output, *grads)], expected, atol=1e-5)
    np.testing.assert_array_equal(norm.moving_mean.asnumpy(), mean.ravel())
