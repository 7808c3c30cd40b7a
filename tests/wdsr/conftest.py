import pytest

from helpers import words
from mszoo.wdsr import train


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The run folder of a tiny network that has learnt a little from the demo data."""
    folder = tmp_path_factory.mktemp("wdsr")
    train.main(words("--n_resblocks", 1, "--n_feats", 8, "--patch_size", 12, "--num_steps", 200, "--output", folder))
    return folder
