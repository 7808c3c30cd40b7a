import numpy as np
import pytest


@pytest.fixture(scope="session")
def cifar(tmp_path_factory):
    """Stripes that run across or down, in CIFAR-10's format: 96 to train and 20 to test."""
    folder, rng = tmp_path_factory.mktemp("条纹 cifar"), np.random.default_rng(0)
    for name, count in (("data_batch_1.bin", 50), ("data_batch_2.bin", 46), ("test_batch.bin", 20)):
        records = []
        for label in np.arange(count) % 2:
            wave = np.tile(np.sin(np.arange(32) * rng.uniform(0.5, 1.5) + rng.uniform(0, 6)), (32, 1))
            planes = rng.uniform(118, 138, (3, 1, 1)) + 110 * (wave.T if label else wave)
            records.append(bytes([label]) + planes.astype(np.uint8).tobytes())
        (folder / name).write_bytes(b"".join(records))
    return folder
