import numpy as np
import pytest

from mszoo.raft_gma.src.demo import draw_pair
from mszoo.raft_gma.src.flow_files import write_flow
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import write_png


@pytest.fixture(scope="session")
def chairs(tmp_path_factory):
    """Five training pairs and three for validation."""
    folder = tmp_path_factory.mktemp("chairs 椅子")
    for number in range(1, 9):
        first, second, flow = draw_pair([photo("astronaut.png")], np.random.default_rng(number))
        write_png(folder / f"data/{number:05d}_img1.png", first)
        write_png(folder / f"data/{number:05d}_img2.png", second)
        write_flow(folder / f"data/{number:05d}_flow.flo", flow)
    (folder / "chairs_split.txt").write_text("1\n" * 5 + "2\n" * 3)
    return folder


@pytest.fixture(scope="session")
def released_small(shared):
    """The authors' RAFT-small."""
    pytest.importorskip("torch")
    return shared / "data/weights/raft-small.pth"
