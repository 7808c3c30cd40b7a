"""The PyTorch reference of PSENet. Its loss is that of --preset ic15."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers import Weights, conv, norm, resnet


def dice(logits: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    found, target = logits.sigmoid() * mask, target * mask
    return (1 - 2 * (found * target).sum(-1) / (found.square().sum(-1) + target.sum(-1) + 0.002)).mean()


def hard_examples(logits: Tensor, text: Tensor, mask: Tensor) -> Tensor:
    background = logits[text == 0]
    count = min(3 * int((text * mask).sum()), len(background))
    return ((logits >= background.topk(count).values[-1]) | (text > 0)) * mask if count else mask


def forward(w: Weights, settings: dict, images: Tensor) -> Tensor:
    def block(name: str, x: Tensor) -> Tensor:
        return norm(w, f"{name}.bn", conv(w, f"{name}.conv", x)).relu_()

    def resize(x: Tensor, like: Tensor) -> Tensor:
        return x if x.shape[2:] == like.shape[2:] else F.interpolate(x, like.shape[2:], mode="bilinear")

    features = resnet(w, "backbone", images)
    pyramid = [block("reduce.3", features[3])]
    for level in (2, 1, 0):
        lateral = block(f"reduce.{level}", features[level])
        pyramid.insert(0, block(f"smooth.{level}", resize(pyramid[0], lateral) + lateral))
    fused = block("fuse", torch.cat([resize(x, features[0]) for x in pyramid], 1))
    return resize(conv(w, "classify", fused), images)


def loss(w: Weights, images: Tensor, maps: Tensor, mask: Tensor) -> Tensor:
    logits = forward(w, {}, images).float().flatten(2)
    maps, mask = maps.float().flatten(2), mask.float().flatten(1)
    hard = torch.stack([hard_examples(*one) for one in zip(logits[:, 0].detach(), maps[:, 0], mask, strict=True)])
    inside = (logits[:, :1] > 0) * mask[:, None]
    return 0.7 * dice(logits[:, 0], maps[:, 0], hard) + 0.3 * dice(logits[:, 1:], maps[:, 1:], inside)
