"""The convention whose heatmaps are probabilities, and the head with laterals."""

import mindspore as ms
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from helpers import nchw
from mszoo.simple_pose.src.architecture import Architecture
from mszoo.simple_pose.src.conventions import CONVENTIONS
from mszoo.simple_pose.src.crops import Window
from mszoo.simple_pose.src.heatmaps import decode, encode
from mszoo.simple_pose.src.loss import build_loss
from mszoo.simple_pose.src.network import build_network
from mszoo.toolkit.demo.photos import photo

SIZE, SOFTMAX = (128, 96), CONVENTIONS["softmax"]


@given(x=st.floats(14, 81), y=st.floats(14, 113), shown=st.floats(0.1, 1))
def test_a_joint_comes_back_between_cells_with_its_probability(x, y, shown):
    maps = encode(np.array([[x, y, 2]]), SIZE, 0.8, SOFTMAX)[0]
    (found,) = decode(maps * shown / maps.sum(), SOFTMAX)
    assert found[:2] == pytest.approx((x, y), abs=0.1) and found[2] == pytest.approx(shown, abs=0.02)


def test_a_joint_in_a_corner_and_an_empty_map_stay_inside_the_crop():
    maps = np.zeros((2, 32, 24), np.float32)
    maps[0, -1, -1] = 1
    np.testing.assert_allclose(decode(maps, SOFTMAX), [[93.5, 125.5, 1], [1.5, 1.5, 0]])


def test_the_heatmaps_and_the_loss_are_scipys_softmax_with_a_bin_for_absence():
    architecture = Architecture(backbone="resnet16", width=4, head_width=4, laterals=True, convention="softmax")
    network, images = build_network(architecture, 2).set_train(False), nchw(photo("astronaut.png")[None, :64, :32])
    network.final_layer.weight.set_data(network.final_layer.weight * 300)
    logits = network.logits(images).asnumpy().reshape(2, -1).astype(float)
    logs = special.log_softmax(np.column_stack([logits, np.full(2, np.log(16 * 8))]), axis=1)
    assert logits.std(axis=1).min() > 0.1
    np.testing.assert_allclose(network(images).asnumpy().reshape(2, -1), np.exp(logs[:, :-1]), rtol=1e-4)

    maps, visibility = encode(np.array([[10.0, 20, 2], [5, 5, 0]]), (64, 32), 0.8, SOFTMAX)
    expected = -((maps[0].ravel() * logs[0, :-1]).sum() / maps[0].sum() + logs[1, -1]) / 2
    loss = build_loss(network, architecture)(images, ms.Tensor(maps[None, None]), ms.Tensor(visibility[None]))
    assert float(loss) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("zoom", [2.4, 3.3, 8])
def test_a_large_person_is_averaged_into_the_crop_and_keeps_its_place(zoom):
    window = Window(np.array([600.0, 600]), zoom * np.array([96, 128]))
    noise = np.random.default_rng(0).normal(size=(1200, 1200)).astype(np.float32)
    assert window.cut(noise, SIZE, (0, 0, 0)).std() < 1.1 / zoom  # bilinear samples would keep two thirds of it
    ramp = np.tile(np.arange(1200, dtype=np.float32), (1200, 1))
    ((x, _),) = window.to_image(np.array([[30, 40]]), SIZE)
    assert window.cut(ramp, SIZE, (0, 0, 0))[40, 30] == pytest.approx(x, abs=0.05)
