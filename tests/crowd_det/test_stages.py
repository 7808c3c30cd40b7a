"""Each stage against the authors' numbers, and against plain loops."""

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mindspore import Tensor

from helpers import assert_within, reference_case
from mszoo.crowd_det.src import anchors, coding, loss, targets
from mszoo.crowd_det.src.boxes import from_xywh, iou, set_nms
from mszoo.crowd_det.src.detect import SCORE_FLOOR, choose
from mszoo.crowd_det.src.proposals import Proposer
from mszoo.crowd_det.src.roi_align import RoIAlign, levels_of
from mszoo.toolkit.nn.layers import use_stock_kernels

SEEDS = st.integers(0, 2**32)


def batch_of_one(array):
    return Tensor(np.array(array[None], np.float32))


def random_boxes(rng, count, spread=60):
    return from_xywh(np.hstack([rng.uniform(-10, spread, (count, 2)), rng.uniform(3, 50, (count, 2))]))


def test_anchors_and_their_labels_are_the_authors(shared):
    case, _, arrays = reference_case("crowd_det_rpn")
    levels, persons = anchors.anchor_levels(128, 192, 32), arrays["gt_boxes"][arrays["gt_boxes"][:, 4] > 0, :4]
    np.testing.assert_array_equal(np.concatenate(levels), arrays["anchors"])
    labels, owners = anchors.match_anchors(levels, persons, None)
    np.testing.assert_array_equal(labels, arrays["labels"])
    deltas = anchors.anchor_deltas(arrays["anchors"], persons[owners]) * (labels == 1)[:, None]
    assert_within(deltas, arrays["targets"], case["tolerance"]["targets"])
    drawn, _ = anchors.match_anchors(levels, persons, np.random.default_rng(0))
    assert (drawn != labels).any() and (drawn == arrays["labels_unforced"])[drawn != 1].all()


@pytest.mark.parametrize(
    ("name", "count", "candidates"), [("eval", 1000, None), ("train", 2000, None), ("top300", 1000, 300)]
)
def test_proposals_are_the_authors_with_one_nms_for_all_levels(shared, kernels, name, count, candidates):
    case, _, arrays = reference_case("crowd_det_rpn")
    inputs = [batch_of_one(arrays[key]) for key in ("anchors", "logits", "deltas")]
    boxes, real, indices = (each.asnumpy()[0] for each in Proposer(count, candidates)(*inputs, 1.5))
    np.testing.assert_array_equal(indices[real > 0], arrays[f"order_{name}"])
    assert not boxes[real == 0].any()
    if name == "eval":
        assert_within(boxes, arrays["proposals_eval"], case["tolerance"]["proposals_eval"])


def test_roi_align_and_its_gradient_are_the_authors(shared, kernels):
    case, _, arrays = reference_case("crowd_det_roi_align")
    names, image_numbers = ("p2", "p3", "p4", "p5"), arrays["rois"][:, 0].astype(int)
    boxes, own = Tensor(np.stack([arrays["rois"][:, 1:]] * 2)), image_numbers * 50 + np.arange(50)
    upstream = np.zeros((100, 3, 7, 7), np.float32)
    upstream[own] = arrays["upstream"]
    pool = RoIAlign()

    def weighted(*pyramid):
        pooled = pool(pyramid, boxes)
        return (pooled * Tensor(upstream)).sum(), pooled

    (_, pooled), grads = ms.value_and_grad(weighted, (0, 1, 2, 3), has_aux=True)(*(Tensor(arrays[n]) for n in names))
    np.testing.assert_array_equal(levels_of(boxes)[0].asnumpy()[0, :, 0], arrays["levels"])
    assert_within(pooled.asnumpy()[own], arrays["pooled"], case["tolerance"]["pooled"])
    for name, grad in zip(names, grads, strict=True):
        assert_within(grad.asnumpy(), arrays[f"grad_{name}"], case["tolerance"][f"grad_{name}"])


def test_both_roi_aligns_agree_on_many_channels_and_on_long_and_stray_boxes():
    rng = np.random.default_rng(0)
    pyramid = tuple(Tensor(rng.normal(size=(2, 19, 64 >> n, 96 >> n)).astype(np.float32)) for n in range(4))
    boxes = from_xywh(np.hstack([rng.uniform(-80, 300, (280, 2)), np.exp(rng.uniform(-1, 7, (280, 2)))]))
    boxes, upstream = Tensor(boxes.reshape(2, 140, 4), ms.float32), Tensor(rng.normal(size=(280, 19, 7, 7)), ms.float32)
    native, stock = RoIAlign(), RoIAlign()
    use_stock_kernels(stock)
    assert native.native is not None

    def compute(pool):
        gradient = ms.grad(lambda *maps: (pool(maps, boxes) * upstream).sum(), (0, 1, 2, 3))
        return pool(pyramid, boxes), *gradient(*pyramid)

    for ours, theirs in zip(compute(native), compute(stock), strict=True):
        assert theirs.asnumpy().any()
        np.testing.assert_allclose(ours.asnumpy(), theirs.asnumpy(), atol=2e-4)


def test_roi_targets_are_the_authors_and_ignore_regions_only_remove_candidates(shared):
    case, _, arrays = reference_case("crowd_det_roi_targets")
    ground_truth, kinds = np.pad(arrays["gt_boxes"][:, :4], ((0, 3), (0, 0))), np.pad(arrays["gt_boxes"][:, 4], (0, 3))
    candidates = batch_of_one(np.vstack([arrays["proposals"], arrays["gt_boxes"][:, :4]]))
    labels, persons, usable = (
        each.asnumpy()[0] for each in targets.match(candidates, batch_of_one(ground_truth), batch_of_one(kinds), 2)
    )
    np.testing.assert_array_equal(usable, arrays["usable"])
    np.testing.assert_array_equal(labels, arrays["labels"])
    deltas = coding.encode(candidates.expand_dims(2), batch_of_one(ground_truth[persons])).asnumpy()[0]
    assert_within(deltas * labels[..., None], arrays["targets"], case["tolerance"]["targets"])


def test_the_emd_loss_and_its_gradients_are_the_authors(shared):
    case, _, arrays = reference_case("crowd_det_emd_loss")
    labels, goals, tolerance = Tensor(arrays["labels"], ms.float32), Tensor(arrays["targets"]), case["tolerance"]
    for stage in (0, 1):
        inputs = Tensor(arrays["logits"][stage]), Tensor(arrays["deltas"][stage, ..., 4:].copy())
        costs = loss.emd_cost(*inputs, labels, goals).asnumpy()
        assert_within(costs, arrays["pairing_costs"][stage].min(axis=1), tolerance["pairing_costs"])
        value, grads = ms.value_and_grad(lambda *both: loss.emd_cost(*both, labels, goals).mean(), (0, 1))(*inputs)
        assert_within(value.asnumpy(), arrays["loss"][stage], tolerance["loss"])
        assert_within(grads[0].asnumpy(), arrays["grad_logits"][stage], tolerance["grad_logits"])
        assert_within(grads[1].asnumpy(), arrays["grad_deltas"][stage, ..., 4:], tolerance["grad_deltas"])


def test_set_nms_and_ordinary_nms_keep_what_the_authors_do(shared):
    _, _, arrays = reference_case("crowd_det_set_nms")
    predictions = np.dstack([arrays["boxes"], arrays["scores"]])
    for name, shape in (("keep", (-1, 2, 5)), ("keep_plain", (-1, 1, 5))):
        expected = predictions[arrays[name] > 0]
        kept = choose(predictions.reshape(shape), SCORE_FLOOR)
        np.testing.assert_array_equal(kept, expected[np.argsort(-expected[:, 4])])


@given(SEEDS, st.integers(0, 30))
def test_a_box_survives_set_nms_unless_a_better_survivor_of_another_proposal_covers_it(seed, count):
    rng = np.random.default_rng(seed)
    boxes, scores, proposals = random_boxes(rng, count, spread=10), rng.random(count), np.arange(count) // 2
    kept = set_nms(boxes, scores, proposals)
    covers = (iou(boxes, boxes) > 0.5) & (scores[:, None] > scores) & (proposals[:, None] != proposals)
    assert sorted(kept) == np.flatnonzero(~covers[kept].any(axis=0)).tolist()


@given(SEEDS)
def test_a_perfect_prediction_decodes_to_the_labelled_box(seed):
    rng = np.random.default_rng(seed)
    starts, labelled = random_boxes(rng, 8), random_boxes(rng, 8)
    taught = labelled - [0, 0, 1, 1]
    by_rpn = coding.decode(batch_of_one(starts), batch_of_one(anchors.anchor_deltas(starts, taught)))
    deltas = coding.encode(batch_of_one(starts), batch_of_one(taught))
    by_head = coding.decode(batch_of_one(starts), deltas, coding.SHIFT_STD, coding.GROWTH_STD)
    np.testing.assert_allclose([by_rpn.asnumpy()[0], by_head.asnumpy()[0]], [labelled] * 2, atol=1e-3)


@given(SEEDS, st.floats(0, 1), st.floats(0, 1))
def test_half_the_rois_at_most_are_foreground_and_background_fills_the_rest(seed, crowded, open_share):
    rng = np.random.default_rng(seed)
    foreground, usable = rng.random(40) < crowded, rng.random(40) < open_share
    draws = (rng.permutation(40) + 1) / 41
    indices, counts = targets.sample(*map(batch_of_one, (foreground, usable, draws)), 16)
    persons, others = (sorted(np.flatnonzero(usable & k), key=lambda i: -draws[i]) for k in (foreground, ~foreground))
    assert sorted(indices.asnumpy()[counts.asnumpy() > 0]) == sorted((persons[:8] + others)[:16])
