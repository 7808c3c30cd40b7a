"""The PyTorch reference of GMA with --preset chairs."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from .layers import Weights, conv, images, norm


def encode(w: Weights, name: str, x: Tensor) -> Tensor:
    x = norm(w, f"{name}.norm1", conv(w, f"{name}.conv1", x, 2)).relu()
    for level in (1, 2, 3):
        for index in (0, 1):
            block, stride = f"{name}.layer{level}.{index}", 2 if level > 1 and not index else 1
            y = norm(w, f"{block}.norm1", conv(w, f"{block}.conv1", x, stride)).relu()
            y = norm(w, f"{block}.norm2", conv(w, f"{block}.conv2", y)).relu()
            if stride > 1:
                x = norm(w, f"{block}.downsample.1", conv(w, f"{block}.downsample.0", x, 2))
            x = (x + y).relu_()
    return conv(w, f"{name}.conv2", x)


def look_up(pyramid: list[Tensor], flow: Tensor) -> Tensor:
    batch, _, height, width = flow.shape
    cells = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1)
    centres = (cells + flow.permute(0, 2, 3, 1)).reshape(-1, 1, 1, 2)
    offsets = torch.stack(torch.meshgrid(*[torch.arange(-4, 5)] * 2, indexing="ij"), -1)
    windows = []
    for level, volume in enumerate(pyramid):
        grid = 2 * (centres / 2**level + offsets) / (torch.tensor(volume.shape[:1:-1]) - 1) - 1
        windows.append(F.grid_sample(volume, grid, align_corners=True).view(batch, height, width, -1))
    return torch.cat(windows, -1).permute(0, 3, 1, 2)


def update(w: Weights, state: Tensor, context: Tensor, found: Tensor, flow: Tensor, attention: Tensor) -> Tensor:
    def layer(name: str, *inputs: Tensor) -> Tensor:
        return conv(w, f"update_block.{name}", torch.cat(inputs, 1) if inputs[1:] else inputs[0])

    matches = layer("encoder.convc2", layer("encoder.convc1", found).relu_()).relu_()
    moves = layer("encoder.convf2", layer("encoder.convf1", flow).relu_()).relu_()
    motion = torch.cat((layer("encoder.conv", matches, moves).relu_(), flow), 1)
    lent = (attention @ layer("aggregator.to_v", motion).flatten(2).mT).mT.unflatten(2, motion.shape[2:])
    x = torch.cat((context, motion, motion + w["update_block.aggregator.gamma"] * lent), 1)
    for gru in ("gru.0", "gru.1"):
        both = torch.cat((state, x), 1)
        share, reset = layer(f"{gru}.convz", both).sigmoid(), layer(f"{gru}.convr", both).sigmoid()
        state = state + share * (layer(f"{gru}.convq", reset * state, x).tanh() - state)
    return state


def upsample(w: Weights, flow: Tensor, state: Tensor) -> Tensor:
    batch, _, height, width = flow.shape
    shares = 0.25 * conv(w, "mask.2", conv(w, "mask.0", state).relu_())
    shares = shares.reshape(batch, 1, 9, 8, 8, height, width).softmax(2)
    mixed = (shares * F.unfold(8 * flow, 3, padding=1).view(batch, 2, 9, 1, 1, height, width)).sum(2)
    return mixed.permute(0, 1, 4, 2, 5, 3).reshape(batch, 2, 8 * height, 8 * width)


def iterate(w: Weights, image1: Tensor, image2: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the small flow and the hidden state after each iteration."""
    frames = 2 * images(torch.cat((image1, image2))) / 255 - 1
    first, second = encode(w, "fnet", frames).float().chunk(2)
    pyramid = [(first.flatten(2).mT @ second.flatten(2) / 16).view(-1, 1, *second.shape[2:]).float()]
    for _ in range(3):
        pyramid.append(F.avg_pool2d(pyramid[-1], 2))
    state, context = encode(w, "cnet", frames[: len(image1)]).chunk(2, 1)
    state, context = state.tanh(), context.relu()
    queries, keys = conv(w, "att.to_qk", context).flatten(2).chunk(2, 1)
    attention = (queries.mT * 128**-0.5 @ keys).softmax(-1)

    flow = images(torch.zeros(len(image1), 2, *first.shape[2:]))
    for _ in range(12):
        flow = flow.detach()
        state = update(w, state, context, look_up(pyramid, flow), flow, attention)
        flow = flow + conv(w, "update_block.flow_head.2", conv(w, "update_block.flow_head.0", state).relu_())
        yield flow, state


def forward(w: Weights, settings: dict, image1: Tensor, image2: Tensor) -> Tensor:
    return upsample(w, *list(iterate(w, image1, image2))[-1])


def loss(w: Weights, image1: Tensor, image2: Tensor, target: Tensor, known: Tensor, keep: Tensor) -> Tensor:
    used, total = known * (target.norm(dim=1, keepdim=True) < 400), torch.zeros(())
    for flow, state in iterate(w, image1, image2):
        total = 0.8 * total + ((upsample(w, flow, state) - target).abs() * used).mean()
    return total
