"""The PyTorch reference of MoCo with --preset v2, as one of its devices sees it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers import Weights, resnet


def encode(w: Weights, prefix: str, images: Tensor) -> Tensor:
    x = resnet(w, f"{prefix}backbone", images)[-1].mean((2, 3))
    x = F.linear(x, w[f"{prefix}head.0.weight"], w[f"{prefix}head.0.bias"]).relu_()
    return F.normalize(F.linear(x, w[f"{prefix}head.2.weight"], w[f"{prefix}head.2.bias"]).float())


def forward(w: Weights, settings: dict, images: Tensor) -> Tensor:
    return resnet(w, "backbone", images)[-1].mean((2, 3))


def loss(w: Weights, views: Tensor) -> Tensor:
    with torch.no_grad():
        for name, weight in w.items():
            if weight.requires_grad:
                w[f"key.{name}"].lerp_(weight, 0.001)
        keys = encode(w, "key.", views[:, 1])
    queries = encode(w, "", views[:, 0])
    logits = torch.cat(((queries * keys).sum(1, keepdim=True), queries @ w["queue"].clone().T), 1) / 0.2
    w["queue"][(w["queue_pointer"] + torch.arange(len(keys))) % len(w["queue"])] = keys
    w["queue_pointer"] += len(keys)
    return F.cross_entropy(logits, torch.zeros(len(keys), dtype=torch.long))
