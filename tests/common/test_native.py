"""The native convolutions, against MindSpore's own."""

import ctypes

import mindspore as ms
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from mindspore.common.initializer import Normal

from mszoo.common.layers import Conv2d, Deconv2d, MaxPool, use_stock_kernels
from mszoo.common.native import build, operators

sides, channels = st.integers(1, 40), st.integers(1, 20)
odd = st.sampled_from([1, 3, 5, 7])


@pytest.fixture(scope="module", autouse=True)
def native():
    assert operators.choose(True).startswith("native kernels")


def output_and_gradients(layer, x):
    output, pull_back = ms.vjp(layer, ms.Tensor(x), weights=layer.trainable_params())
    by_input, by_weights = pull_back(ms.Tensor(np.random.default_rng(1).normal(size=output.shape), ms.float32))
    return [tensor.asnumpy() for tensor in (output, *by_input, *by_weights)]


def assert_both_paths_agree(layer, shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    assert layer.native is not None
    ours = output_and_gradients(layer, x)
    use_stock_kernels(layer)
    for actual, expected in zip(ours, output_and_gradients(layer, x), strict=True):
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, atol=2e-5 * np.abs(expected).max())


@given(st.integers(1, 3), channels, channels, sides, sides, st.tuples(odd, odd), st.integers(1, 3))
@example(1, 3, 5, 5, 2100, (3, 3), 2)  # rows longer than a thread's stretch
@example(2, 201, 131, 9, 11, (3, 3), 1)  # several blocks of weights
@example(2, 4, 4, 1, 1, (7, 7), 2)
def test_convolutions(batch, inputs, outputs, height, width, kernel, stride):
    assert_both_paths_agree(Conv2d(inputs, outputs, kernel, stride), (batch, inputs, height, width))


@given(st.integers(1, 3), channels, channels, sides, sides)
def test_transposed_convolutions(batch, inputs, outputs, height, width):
    assert_both_paths_agree(Deconv2d(inputs, outputs, Normal(0.1), bias=True), (batch, inputs, height, width))


@given(st.integers(1, 3), channels, sides, sides)
def test_max_pools(batch, depth, height, width):
    layer, x = MaxPool(), ms.Tensor(np.random.default_rng(0).uniform(1, 2, (batch, depth, height, width)), ms.float32)
    ours = ms.value_and_grad(layer)(x)
    assert layer.native is not None
    use_stock_kernels(layer)
    for actual, expected in zip(ours, ms.value_and_grad(layer)(x), strict=True):
        np.testing.assert_array_equal(actual.asnumpy(), expected.asnumpy(), strict=True)


def test_the_number_of_threads_changes_no_bit():
    layer, x = Conv2d(70, 70, 3), np.random.default_rng(0).normal(size=(2, 70, 31, 33)).astype(np.float32)
    before = output_and_gradients(layer, x)
    ctypes.CDLL(str(build.load_library())).UseThreads(build.count_cores() + 1)
    for one, other in zip(before, output_and_gradients(layer, x), strict=True):
        np.testing.assert_array_equal(one, other)


@pytest.mark.parametrize("compiler", ["/no/such/compiler", "false"])
def test_without_a_compiler_the_stock_kernels_run(monkeypatch, compiler):
    with monkeypatch.context() as patch:
        patch.setenv("CXX", compiler)
        assert "stock kernels, as the faster native ones need a C++17 compiler" in operators.choose(True)
    layer = Conv2d(2, 3, 3)
    operators.choose(True)
    assert layer.native is None and layer(ms.ops.ones((1, 2, 4, 4))).shape == (1, 3, 4, 4)
