"""The loss on the correlation itself."""

import mindspore as ms
import numpy as np
import pytest
from scipy import ndimage, special

from mszoo.raft_gma.src.loss import MatchingLoss


def test_it_is_the_cross_entropy_at_each_known_cells_destination(kernels):
    rng = np.random.default_rng(0)
    volume = rng.normal(0, 2, (2 * 3 * 4, 3, 4)).astype(np.float32)
    truth = (rng.normal(0, 6, (2, 2, 3, 4)).repeat(8, 2).repeat(8, 3) + rng.normal(0, 1, (2, 2, 24, 32))).astype("f")
    known = (rng.random((2, 1, 24, 32)) > 0.5).astype(np.float32)
    known[0, :, 8:16, 8:24] = 0

    losses = []
    for scores, (pair, row, column) in zip(volume, np.ndindex(2, 3, 4), strict=True):
        cell = np.s_[8 * row : 8 * row + 8, 8 * column : 8 * column + 8]
        if (mask := known[pair, 0][cell] > 0).any():
            x, y = np.array([truth[pair, axis][cell][mask].mean() / 8 for axis in (0, 1)]) + np.array([column, row])
            if 0 <= x <= 3 and 0 <= y <= 2:
                losses.append(special.logsumexp(scores) - ndimage.map_coordinates(scores, [[y], [x]], order=1)[0])
    assert 4 < len(losses) < 20
    assert float(MatchingLoss()(*map(ms.Tensor, (volume, truth, known)))) == pytest.approx(np.mean(losses), rel=1e-5)
