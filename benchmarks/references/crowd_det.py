"""The PyTorch reference of CrowdDet with the refining head. Its loss is that of --preset rcnn_emd_refine.

The authors take NMS and RoIAlign from torchvision, which the benchmark does not install. Here they are plain PyTorch.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mszoo.crowd_det.src.anchors import anchor_levels

from .layers import Weights, conv, resnet

STD = torch.tensor([0.1, 0.1, 0.2, 0.2])


def centre_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    sides = boxes[..., 2:] - boxes[..., :2] + 1
    return boxes[..., :2] + sides / 2, sides


def nms(boxes: Tensor, most: int) -> list[int]:
    """Keep up to `most` of the boxes, which come best first."""
    left, top, right, bottom = boxes.T.contiguous().numpy()
    areas, waiting = (right - left) * (bottom - top), np.ones(len(boxes), bool)
    kept: list[int] = []
    while len(kept) < most and waiting[n := int(waiting.argmax())]:
        kept.append(n)
        width = (np.minimum(right[n:], right[n]) - np.maximum(left[n:], left[n])).clip(0)
        shared = width * (np.minimum(bottom[n:], bottom[n]) - np.maximum(top[n:], top[n]))
        waiting[n:] &= shared <= 0.7 * (areas[n:] + areas[n] - shared)
    return kept


def roi_align(maps: Tensor, images: Tensor, boxes: Tensor) -> Tensor:
    """Pool inside boxes that are given in cells. Each bin is a weighted bag of cells, with their channels last."""
    channels, size = maps.shape[1], torch.tensor(maps.shape[:1:-1])
    lengths = (boxes[:, 2:] - boxes[:, :2]) / 7
    grids = lengths.ceil().long().clamp(min=1)
    counts = grids.prod(1).repeat_interleave(49)
    bins, starts = torch.repeat_interleave(counts), counts.cumsum(0) - counts
    box, number = bins // 49, torch.arange(len(bins)) - starts[bins]
    within = (torch.stack([number % grids[box, 0], number // grids[box, 0]], 1) + 0.5) / grids[box]
    places = boxes[box, :2] + (torch.stack([bins % 7, bins % 49 // 7], 1) + within) * lengths[box]
    shares = ((places >= -1) & (places <= size)).all(1) / counts[bins]
    places = places.clamp(min=0).minimum(size - 1)[:, None]
    corners = places.long() + torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]])
    weights, corners = (1 - (places - corners).abs()).prod(2) * shares[:, None], corners.minimum(size - 1)
    cells = (images[box, None] * size[1] + corners[..., 1]) * size[0] + corners[..., 0]
    table = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    pooled = F.embedding_bag(cells.ravel(), table, 4 * starts, mode="sum", per_sample_weights=weights.ravel())
    return pooled.view(-1, 49, channels).transpose(1, 2).flatten(1)


def decode(boxes: Tensor, deltas: Tensor) -> Tensor:
    centre, sides = centre_and_sides(boxes)
    centre, reach = centre + deltas[..., :2] * sides, deltas[..., 2:].clamp(max=math.log(62.5)).exp() * sides / 2
    return torch.cat([centre - reach, centre + reach], -1)


@torch.no_grad()
def propose(anchors: Tensor, logits: Tensor, deltas: Tensor, scale: Tensor | float, count: int = 2000) -> Tensor:
    """Return the proposals in the anchors' order if the network only predicts, and otherwise the best first."""
    boxes = decode(anchors, deltas)
    (large,) = torch.where((boxes[:, 2:] - boxes[:, :2] + 1 >= 2 * scale).all(1))
    best = large[(logits[:, 1] - logits[:, 0])[large].topk(6 * count).indices]
    kept = best[nms(boxes[best], count)]
    return boxes[kept.sort(descending=True).values if torch.is_inference_mode_enabled() else kept]


def sample_rois(proposals: Tensor, gt_boxes: Tensor, kinds: Tensor, draws: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    boxes, draws = torch.cat([proposals, gt_boxes]), torch.cat([draws[: len(proposals)], draws[2000:]])
    sides = torch.minimum(boxes[:, None, 2:], gt_boxes[:, 2:]) - torch.maximum(boxes[:, None, :2], gt_boxes[:, :2])
    shared, own = sides.clamp(min=0).prod(2), centre_and_sides(boxes)[1].prod(1, keepdim=True)
    best, persons = (shared / (own + centre_and_sides(gt_boxes)[1].prod(1) - shared) * (kinds > 0)).topk(2)
    labels = best >= 0.5
    usable = ((shared / own * (kinds < 0)).amax(1) < 0.5) & F.pad(kinds != 0, (len(proposals), 0), value=True)
    order = draws.argsort(descending=True)
    chosen = torch.cat([order[labels[order, 0]][:256], order[(usable & ~labels[:, 0])[order]]])[:512]
    (centre, sides), (goal, goal_sides) = map(centre_and_sides, (boxes[chosen, None], gt_boxes[persons[chosen]]))
    return (
        boxes[chosen],
        labels[chosen].long(),
        torch.cat([(goal - centre) / sides, (goal_sides / sides).log()], 2) / STD,
    )


def pool(pyramid: list[Tensor], boxes: list[Tensor]) -> Tensor:
    rois, images = torch.cat(boxes), torch.repeat_interleave(torch.tensor([len(each) for each in boxes]))
    levels = (2 + ((rois[:, 2:] - rois[:, :2]).prod(1).sqrt() / 224).log2()).floor().clamp(0, 3)
    pooled = torch.zeros(len(rois), pyramid[0].shape[1] * 49)
    for level, maps in enumerate(pyramid):
        if (own := levels == level).any():
            pooled[own] = roi_align(maps.float(), images[own], rois[own] / (4 << level) - 0.5)
    return pooled


def cost(logits: Tensor, deltas: Tensor, labels: Tensor, goals: Tensor) -> Tensor:
    classes = F.cross_entropy(logits.float().transpose(1, 2), labels, reduction="none", ignore_index=-1)
    return (classes + F.smooth_l1_loss(deltas.float(), goals, reduction="none").sum(2) * (labels > 0)).sum(1)


def head(w: Weights, pooled: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the logits and the deltas of the first prediction, and of the refined one if there is one."""

    def dense(name: str, x: Tensor) -> Tensor:
        return F.linear(x, w[f"head.{name}.weight"], w[f"head.{name}.bias"])

    def predict(name: str, x: Tensor) -> tuple[Tensor, Tensor]:
        return dense(f"{name}.classify", x).view(len(x), -1, 2), dense(f"{name}.regress", x).view(len(x), -1, 4)

    features = dense("fc2", dense("fc1", pooled).relu_()).relu_()
    logits, deltas = predict("first", features)
    if "head.fc3.weight" not in w:
        return [(logits, deltas)]
    guesses = torch.cat([deltas, logits.softmax(2)[..., 1:]], 2).repeat(1, 1, 4)
    again = [predict(f"refined.{n}", dense("fc3", torch.cat([features, guesses[:, n]], 1)).relu_()) for n in (0, 1)]
    return [(logits, deltas), (torch.cat([each[0] for each in again], 1), torch.cat([each[1] for each in again], 1))]


def head_loss(w: Weights, pooled: Tensor, labels: Tensor, goals: Tensor) -> Tensor:
    def emd(logits: Tensor, deltas: Tensor) -> Tensor:
        return cost(logits, deltas, labels, goals).minimum(cost(logits, deltas, labels.flip(1), goals.flip(1))).mean()

    first, refined = head(w, pooled)
    return emd(*first) + emd(*refined)


def first_stage(w: Weights, images: Tensor, anchor_size: int) -> tuple[list[Tensor], Tensor, Tensor, Tensor]:
    """Return the pyramid, the anchors, and their logits and deltas. The images' sides are multiples of 64."""
    features = resnet(w, "backbone", images, frozen_norms=True)
    top = conv(w, "pyramid.reduce.3", features[3])
    pyramid = [conv(w, "pyramid.smooth.3", top)]
    for level in (2, 1, 0):
        top = F.interpolate(top, scale_factor=2, mode="bilinear") + conv(w, f"pyramid.reduce.{level}", features[level])
        pyramid.insert(0, conv(w, f"pyramid.smooth.{level}", top))
    hidden = [conv(w, "rpn.conv", x).relu_() for x in (pyramid[3][..., ::2, ::2], *pyramid[::-1])]
    logits, deltas = (
        torch.cat([conv(w, name, x).permute(0, 2, 3, 1).reshape(len(x), -1, columns) for x in hidden], 1).float()
        for name, columns in (("rpn.classify", 2), ("rpn.regress", 4))
    )
    anchors = torch.cat([torch.from_numpy(level) for level in anchor_levels(*images.shape[2:], anchor_size)])
    return pyramid, anchors, logits, deltas


def forward(w: Weights, settings: dict, images: Tensor) -> Tensor:
    pyramid, anchors, logits, deltas = first_stage(w, images, settings["anchor_size"])
    proposals = propose(anchors, logits[0], deltas[0], 1.0, settings["test_proposals"])
    logits, deltas = head(w, pool(pyramid, [proposals]))[-1]
    shares = decode(proposals[:, None], deltas * STD) / torch.tensor(images.shape[:1:-1] * 2)
    return torch.cat([shares, logits.softmax(2)[..., 1:]], 2)[None]


def loss(
    w: Weights, images: Tensor, scales: Tensor, gt_boxes: Tensor, kinds: Tensor, draws: Tensor, *rpn: Tensor
) -> Tensor:
    pyramid, anchors, logits, deltas = first_stage(w, images, 32)
    sampled, labels = (torch.arange(len(images))[:, None], rpn[0].long()), rpn[1].long()
    rpn_loss = cost(logits[sampled], deltas[sampled], labels, rpn[2]).sum() / (labels >= 0).sum()

    proposals = [propose(anchors, *one) for one in zip(logits, deltas, scales, strict=True)]
    rois, slots, goals = zip(*map(sample_rois, proposals, gt_boxes, kinds, draws), strict=True)
    return rpn_loss + head_loss(w, pool(pyramid, list(rois)), torch.cat(slots), torch.cat(goals))
