"""What the head is taught: which boxes it sees, and the objects that each of them should yield.

This runs inside the step, since it needs the proposals. Every count is fixed, and flags of 1 and 0 say what is real.
The kind of a ground-truth box is its class from 1, or -1 for an ignore region, or 0 for padding.
"""

from mindspore import Tensor, ops

from .coding import encode, flag, intersection, sides_of, take

FOREGROUND_IOU = 0.5
IGNORED_SHARE = 0.5


def match(candidates: Tensor, gt_boxes: Tensor, kinds: Tensor, slots: int) -> tuple[Tensor, Tensor, Tensor]:
    """Give each of (batch, n, 4) candidates its `slots` best objects. Their label is their class, or 0 for background.

    Return the slots' labels and their objects' indices, (batch, n, slots), and 1 for each candidate that may be used.
    """
    classes, kinds = kinds.expand_dims(2), kinds.expand_dims(1)
    # The authors' areas count the last row and column of pixels, and their intersection does not.
    shared, own = intersection(candidates, gt_boxes), _area(candidates)
    overlaps = shared / (own + _area(gt_boxes).transpose(0, 2, 1) - shared)
    best, objects = ops.topk(overlaps * flag(kinds > 0), slots)
    foreground = flag(best >= FOREGROUND_IOU)
    labels = take(classes, objects.reshape(objects.shape[0], -1)).reshape(objects.shape) * foreground
    in_the_open = flag(ops.amax(shared * flag(kinds < 0) / own, 2) < IGNORED_SHARE)
    return labels, objects, ops.maximum(foreground[:, :, 0], in_the_open)


def sample(foreground: Tensor, usable: Tensor, draws: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Choose `count` candidates, of which half at most are foreground. Return their indices, and 1 for each real one.

    `draws` are distinct random numbers between 0 and 1. They come from the loader, so that resuming is exact.
    """
    lots = foreground * usable * draws
    lowest = ops.amin(ops.topk(lots, count // 2)[0], 1, keepdims=True)
    chosen = flag(lots >= lowest) * flag(lots > 0)
    priority, indices = ops.topk(2 * chosen + (1 - foreground) * usable * draws, count)
    return indices, flag(priority > 0)


def sample_rois(
    proposals: Tensor, real: Tensor, gt_boxes: Tensor, kinds: Tensor, draws: Tensor, count: int, slots: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return RoIs (batch, count, 4) from the proposals and the true boxes, with their labels, deltas and flags."""
    candidates = ops.cat((proposals, gt_boxes), 1)
    batch, total, _ = candidates.shape
    labels, objects, usable = match(candidates, gt_boxes, kinds, slots)
    usable = usable * ops.cat((real, flag(ops.abs(kinds) > 0)), 1)
    indices, counts = sample(flag(labels[:, :, 0] > 0), usable, draws[:, :total], min(count, total))
    rois = take(candidates, indices)
    goals = take(gt_boxes, take(objects, indices).reshape(batch, -1)).reshape(batch, -1, slots, 4)
    return rois, take(labels, indices), encode(rois.expand_dims(2), goals), counts


def _area(boxes: Tensor) -> Tensor:
    width, height = sides_of(boxes)
    return (width + 1) * (height + 1)
