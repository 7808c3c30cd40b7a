"""Turn pictures into embeddings.npz, and show their nearest neighbours in neighbours.png."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import numpy as np

from mszoo.common.device import use_device
from mszoo.common.files import atomic
from mszoo.common.flags import parse
from mszoo.common.images import find_inputs, write_png
from mszoo.common.log import log
from mszoo.common.program import Argv, program

from .src.config import KnnOptions, PredictConfig
from .src.embed import embed
from .src.layouts import Pictures, training_pictures
from .src.neighbours import sheet
from .src.weights import load_network


def predict(config: PredictConfig) -> None:
    use_device(config)
    sheet_file, embeddings_file = config.output / "neighbours.png", config.output / "embeddings.npz"
    files = [file for file in find_inputs(config.inputs, config.output) if file.resolve() != sheet_file.resolve()]
    pictures = Pictures(config.inputs[0], files)
    bank = training_pictures(config.data_dir).at_most(KnnOptions.bank_size) if config.data_dir else pictures
    encoder = load_network(config.ckpt_path, config.backbone, config.use_MLP)
    rows = embed(encoder, pictures, config.features)
    write_png(
        sheet_file, sheet(pictures, rows, bank, rows if bank is pictures else embed(encoder, bank, config.features))
    )
    with atomic(embeddings_file) as draft:
        np.savez(draft, embeddings=rows, paths=[str(file) for file in files])
    log.info("wrote %d embeddings of length %d to %s, and %s", *rows.shape, embeddings_file, sheet_file)


@program
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
