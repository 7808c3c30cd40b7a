"""The PyTorch reference of CTPN on a ResNet, for inference."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers import Weights, conv, resnet


def forward(w: Weights, settings: dict, images: Tensor) -> Tensor:
    def dense(name: str, x: Tensor) -> Tensor:
        return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    maps = conv(w, "conv", resnet(w, "backbone", images)[-1]).permute(0, 2, 3, 1)
    rows, bias = maps.flatten(0, 1), w["lstm.bias"]
    parts = (w["lstm.weight_ih"], w["lstm.weight_hh"], bias, torch.zeros_like(bias))
    start = [torch.zeros(2, len(rows), settings["hidden_size"])] * 2
    weights = [part[direction] for direction in (0, 1) for part in parts]
    states = torch.lstm(rows, start, weights, True, 1, 0.0, False, True, True)[0]
    x = dense("fc", states).unflatten(0, maps.shape[:2])
    return torch.cat([dense("classify", x).unflatten(3, (-1, 2)), dense("regress", x).unflatten(3, (-1, 4))], 4)
