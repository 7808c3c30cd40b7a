"""The network, the loss and their gradients against PyTorch, and decoding."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import differentiate
from mszoo.crnn.src.alphabet import count_frames, decode
from mszoo.crnn.src.config import Architecture
from mszoo.crnn.src.loss import Loss
from mszoo.crnn.src.network import Network
from mszoo.toolkit.nn import named_parameters, to_arrays

torch = pytest.importorskip("torch")
F = torch.nn.functional
ALPHABET = "1ABab"


def torch_logits(w, rows):
    def conv_norm(conv, norm, x, stride=1):
        x = F.conv2d(x, w[f"{conv}.weight"], None, stride, w[f"{conv}.weight"].shape[2] // 2)
        return F.batch_norm(x, None, None, w[f"{norm}.gamma"], w[f"{norm}.beta"], training=True)

    inside = (rows > 0).double()
    x = conv_norm("backbone.conv", "backbone.bn", torch.cat([(rows - 128.0) / 32 * inside, inside], 1), 2).relu()
    for layer, block in itertools.product((1, 2), (0, 1)):
        name = f"backbone.layer{layer}.{block}"
        shortcut = x if block else conv_norm(f"{name}.downsample.0", f"{name}.downsample.1", x, 2)
        x = conv_norm(f"{name}.conv1", f"{name}.bn1", x, 1 if block else 2).relu()
        x = (conv_norm(f"{name}.conv2", f"{name}.bn2", x) + shortcut).relu()
    x = conv_norm("reduce", "bn", x.flatten(1, 2)[:, :, None]).relu()[:, :, 0].transpose(1, 2)

    parts = (w["lstm.weight_ih"], w["lstm.weight_hh"], w["lstm.bias"], torch.zeros_like(w["lstm.bias"]))
    start = [torch.zeros(2, len(x), x.shape[2] // 2).double()] * 2
    x = x + torch.lstm(x, start, [part[way] for way in (0, 1) for part in parts], True, 1, 0.0, True, True, True)[0]
    return F.linear(x, w["classify.weight"][..., 0, 0], w["classify.bias"]).reshape(len(x), -1, len(ALPHABET) + 1)


@pytest.mark.parametrize("folds_case", [False, True])
def test_the_loss_and_its_gradients_are_pytorchs(kernels, folds_case):
    rng = np.random.default_rng(0)
    rows = rng.integers(1, 256, (3, 1, 32, 40)).astype(np.uint8)
    rows[0, ..., 24:] = 0
    targets = np.array(
        [[2, 2, 3, 1], [4, 1, 5, 0], [0, 0, 0, 0]], np.int32
    )  # AAB1, a1b, and no text, which is left out
    lengths, is_uncased = [4, 3], np.array([folds_case, 0, 0], np.float32)
    network = Network(Architecture(width=4, hidden_size=19, alphabet=ALPHABET)).set_train()
    params = {name: param for name, param in named_parameters(network).items() if param.requires_grad}
    w = {name: torch.tensor(array).double().requires_grad_() for name, array in to_arrays(params).items()}
    loss, grads = differentiate(Loss(network, folds_case), list(params.values()), (rows, targets, is_uncased))

    # An uncased row is right in every spelling of each frame. PyTorch's gradient needs classes that sum to 1.
    probabilities = torch_logits(w, torch.tensor(rows).double()).softmax(2)
    expected = 0
    for row, target, length, folds in zip(probabilities, targets, lengths, is_uncased, strict=False):
        row = torch.cat([row[:, :2], row[:, 2:4] + row[:, 4:]], 1) if folds else row
        spelling = torch.tensor(target[:length]).long()
        expected = expected + F.ctc_loss(row.log(), spelling, [len(row)], [length], reduction="sum") / 7
    expected.backward()
    assert loss.asnumpy() == pytest.approx(expected.item(), rel=1e-5)
    for name, grad in zip(params, grads, strict=True):
        np.testing.assert_allclose(grad, w[name].grad, atol=1e-4 * w[name].grad.abs().max().item(), err_msg=name)


@given(st.text("1AB", min_size=1, max_size=8))
def test_count_frames_is_where_the_loss_becomes_finite(text):
    def loss(frames):
        targets = torch.tensor([ALPHABET.index(each) + 1 for each in text])
        return F.ctc_loss(torch.zeros(frames, 6).log_softmax(1), targets, [frames], [len(text)]).item()

    assert np.isfinite(loss(count_frames(text))) and (len(text) == 1 or np.isinf(loss(count_frames(text) - 1)))


def test_decoding_merges_runs_and_keeps_letters_that_a_blank_divides():
    classes, peaks = [1, 0, 2, 2, 0, 2, 1, 0, 1, 3, 1], [1, 1, 0.5, 0.9, 1, 0.7, 1, 1, 1, 0.6, 1]
    probabilities = np.eye(4)[classes] * np.array(peaks)[:, None]
    assert decode(probabilities, " ab") == ("aa b", pytest.approx((4 + 0.9 + 0.7 + 0.6) / 7))
    assert decode(probabilities[:2], " ab") == ("", 0)
