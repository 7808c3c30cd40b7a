import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from mszoo.common import UserError
from mszoo.common.distributed.ranks import Ranks
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import write_png
from mszoo.wdsr import eval as eval_script
from mszoo.wdsr.src.bicubic import shrink
from mszoo.wdsr.src.config import Config, EvalConfig
from mszoo.wdsr.src.dataset import Patches
from mszoo.wdsr.src.degradation import Degradation
from mszoo.wdsr.src.pairs import Pair

IMAGE = photo("astronaut.png")[60:140, 160:260]


class Strongest:
    """A generator that always chooses to blur, and by the whole sigma."""

    def integers(self, _, size=()):
        return np.ones(size, int)

    def random(self):
        return 0.0


@given(st.integers(0, 56), st.integers(0, 76))
def test_a_blurred_patch_is_that_of_the_whole_image_blurred(top, left):
    whole = gaussian_filter(IMAGE.astype(float), (1.5, 1.5, 0), mode="mirror")
    patch = Degradation(blur=1.5).degraded_patch(IMAGE, top, left, 24, Strongest())
    np.testing.assert_allclose(patch, whole[top : top + 24, left : left + 24], atol=0.51)


def test_half_of_the_inputs_get_noise_up_to_the_sigma():
    rng, grey = np.random.default_rng(0), np.full((40, 40, 3), 128, np.uint8)
    sigmas = np.array([Degradation(noise=8).degrade(grey, rng).std() for _ in range(400)])
    assert 0.4 < np.mean(sigmas > 0) < 0.6 and 7.5 < sigmas.max() < 8.5


def test_eval_scores_the_jpeg_that_opencv_would_have_saved(tmp_path):
    jpeg = cv2.imencode(".jpg", shrink(IMAGE, 2)[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 50])[1]
    write_png(tmp_path / "pairs/lq/a.png", cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1])
    for folder in ("pairs/hq", "plain"):
        write_png(tmp_path / folder / "a.png", IMAGE)

    def psnr(folder, **options):
        return eval_script.score(EvalConfig(baseline="bicubic", scale=2, data_dir=tmp_path / folder, **options))["psnr"]

    assert psnr("plain") - 1 > psnr("plain", jpeg_quality=(50, 50)) == pytest.approx(psnr("pairs"), abs=0.01)


def test_training_degrades_the_input_and_leaves_the_truth(tmp_path):
    write_png(tmp_path / "a.png", IMAGE)
    pairs, configs = (
        [Pair("a", tmp_path / "a.png", None, 2)],
        [Config(patch_size=24, jpeg_quality=q) for q in (None, (50, 60))],
    )
    clean, degraded = (Patches(pairs, config, Ranks()).sample(0, np.random.default_rng(1)) for config in configs)
    np.testing.assert_array_equal(degraded[1], clean[1])
    assert 1 < np.abs(degraded[0] - clean[0]).mean() < 10


@pytest.mark.parametrize("options", [{"blur": -1}, {"noise": np.nan}, {"jpeg_quality": (90, 60)}])
@pytest.mark.parametrize("cls", [Config, EvalConfig])
def test_a_strength_out_of_range_is_named(cls, options):
    with pytest.raises(UserError, match=f"--{next(iter(options))} is"):
        cls(**options)
