import pytest

from helpers import read_metrics, words
from mszoo.resnet import train


@pytest.mark.slow
def test_a_third_of_the_demo_names_most_held_out_patches(tmp_path):
    """There are eight classes, so guessing scores 0.125."""
    train.main(words("--num_steps", 100, "--output", tmp_path))
    assert read_metrics(tmp_path)[-1]["top1"] > 0.5
