"""The PyTorch reference of SimpleBaseline: the loss of --preset microsoft, and the heatmaps of --preset joints."""

import math

import torch.nn.functional as F
from torch import Tensor

from .layers import Weights, conv, norm, resnet


def loss(w: Weights, images: Tensor, targets: Tensor, visibility: Tensor) -> Tensor:
    x = resnet(w, "backbone", images)[-1]
    for index in (0, 3, 6):
        x = F.conv_transpose2d(x, w[f"deconv_layers.{index}.weight"], stride=2, padding=1)
        x = norm(w, f"deconv_layers.{index + 1}", x).relu_()
    errors = (conv(w, "final_layer", x).float() - targets[:, 0]).square().mean((2, 3))
    return 0.5 * (errors * (visibility > 0)).mean()


def forward(w: Weights, settings: dict, images: Tensor) -> Tensor:
    *laterals, x = resnet(w, "backbone", images)
    for level, lateral in enumerate(laterals[::-1]):
        x = F.conv_transpose2d(x, w[f"deconv_layers.deconvs.{level}.weight"], stride=2, padding=1)
        lateral = norm(w, f"deconv_layers.laterals.{level}.1", conv(w, f"deconv_layers.laterals.{level}.0", lateral))
        x = norm(w, f"deconv_layers.norms.{level}", x).add_(lateral).relu_()
    maps = conv(w, "final_layer", x)
    rows = maps.flatten(2)
    return F.pad(rows, (0, 1), value=math.log(rows.shape[2])).softmax(2)[..., :-1].view_as(maps)
