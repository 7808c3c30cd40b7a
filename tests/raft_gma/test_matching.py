"""--correlation softmax, and its loss."""

import mindspore as ms
import numpy as np
import pytest
from scipy import ndimage, special

from mszoo.raft_gma.src.loss import MatchingLoss
from mszoo.raft_gma.src.sampling import LookUp, MatchChances


def test_each_level_holds_the_chances_of_its_blocks_and_each_window_has_one_sum(kernels):
    first, second = np.random.default_rng(0).normal(0, 2, (2, 1, 16, 8, 9)).astype(np.float32)
    pyramid = MatchChances()(ms.Tensor(first), ms.Tensor(second))
    chances = special.softmax(np.einsum("cyx,cij->yxij", first[0], second[0]).reshape(72, 8, 9) / 12, axis=(1, 2))
    for level, volume in enumerate(pyramid):
        side, count = 2**level, (8 >> level, 9 >> level)
        blocks = chances[:, : side * count[0], : side * count[1]].reshape(72, count[0], side, count[1], side)
        np.testing.assert_allclose(volume.asnumpy(), blocks.sum(axis=(2, 4)), rtol=1e-4)
    windows = LookUp(3, normalised=True)(pyramid, ms.ops.zeros((1, 2, 8, 9))).asnumpy().reshape(4, 49, 72)
    np.testing.assert_allclose(windows.sum(axis=1), 7, rtol=0.05)


def test_it_is_the_cross_entropy_at_each_known_cells_destination(kernels):
    rng = np.random.default_rng(0)
    volume = rng.normal(0, 2, (2 * 3 * 4, 3, 4)).astype(np.float32)
    true_flow = (rng.normal(0, 6, (2, 2, 3, 4)).repeat(8, 2).repeat(8, 3) + rng.normal(0, 1, (2, 2, 24, 32))).astype(
        "f"
    )
    known = (rng.random((2, 1, 24, 32)) > 0.5).astype(np.float32)
    known[0, :, 8:16, 8:24] = 0

    losses = []
    for scores, (pair, row, column) in zip(volume, np.ndindex(2, 3, 4), strict=True):
        cell = np.s_[8 * row : 8 * row + 8, 8 * column : 8 * column + 8]
        if (mask := known[pair, 0][cell] > 0).any():
            x, y = np.array([true_flow[pair, axis][cell][mask].mean() / 8 for axis in (0, 1)]) + np.array([column, row])
            if 0 <= x <= 3 and 0 <= y <= 2:
                losses.append(special.logsumexp(scores) - ndimage.map_coordinates(scores, [[y], [x]], order=1)[0])
    assert 4 < len(losses) < 20
    chances = special.softmax(volume, axis=(1, 2))
    assert float(MatchingLoss()(*map(ms.Tensor, (chances, true_flow, known)))) == pytest.approx(
        np.mean(losses), rel=1e-5
    )
