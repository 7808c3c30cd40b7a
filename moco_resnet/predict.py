"""Turn images into embeddings.npz, and give their nearest neighbours in neighbours.json and neighbours.png."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

import numpy as np

from mszoo.common.errors import UserError, listing
from mszoo.common.files import result_file, write_json
from mszoo.common.log import log
from mszoo.toolkit.images import is_video, read_reduced, write_png
from mszoo.toolkit.options import Argv, entry_point, parse
from mszoo.toolkit.predict import find_inputs, finish_good_files, is_exported, load_keywords, refuse_foreign_files

from .src.config import KnnOptions, LoadOptions, PredictConfig
from .src.gallery import gallery_rows, list_neighbours
from .src.images import Images, training_images
from .src.neighbours import sheet
from .src.predictor import Embedder, load


def predict(config: PredictConfig) -> None:
    sheet_file, embeddings_file = config.output / "neighbours.png", config.output / "embeddings.npz"
    files = [file for file in find_inputs(config.inputs, config.output) if file.resolve() != sheet_file.resolve()]
    if videos := {file for file in files if is_video(file)}:
        files = [file for file in files if file not in videos]
        message = f"MoCo embeds images, and not the videos {listing(sorted(map(str, videos)))}"
        if not files:
            raise UserError(f"{message}; save their frames as images")
        log.warning("%s", message)
    refuse_foreign_files([sheet_file, sheet_file.with_suffix(".json"), embeddings_file], files)
    embedder, good, failure = load(config.ckpt_path, **load_keywords(config, LoadOptions)), [], None

    def try_reading(file: Path) -> None:
        read_reduced(file, shrink=8)
        good.append(file)

    try:
        finish_good_files(try_reading, files)
    except UserError as error:
        failure = error
    if good:
        pictures = Images(config.inputs[0], good)
        bank = training_images(config.data_dir).at_most(KnnOptions.bank_size) if config.data_dir else pictures
        rows = embedder.rows(pictures)
        bank_rows = rows if bank is pictures else gallery_rows(bank, embedder, config)
        write_png(sheet_file, sheet(pictures, rows, bank, bank_rows))
        records = list(list_neighbours(pictures, rows, bank, bank_rows, config.neighbours))
        _name_classes(records, config, embedder, pictures, rows)
        write_json(sheet_file.with_suffix(".json"), records)
        with result_file(embeddings_file) as draft:
            np.savez(draft, embeddings=rows, paths=[str(file) for file in good])
        log.info("wrote %d embeddings of length %d to %s, and %s and .json", *rows.shape, embeddings_file, sheet_file)
    if failure:
        raise failure


def _name_classes(
    records: list[dict[str, object]], config: PredictConfig, embedder: Embedder, pictures: Images, rows: np.ndarray
) -> None:
    """Add each image's likeliest classes to its record, if the weights come with a probe."""
    if is_exported(config.ckpt_path):
        return
    from .src.classifier import stored_probe  # imports MindSpore, which an ONNX file does not need

    if probe := stored_probe(config.ckpt_path):
        rows = rows if embedder.layer == "backbone" else Embedder(embedder.encoder, "backbone").rows(pictures)
        for record, features in zip(records, rows, strict=True):
            record["classes"] = classes = probe.name(features)
            log.info("%s: %s (%.2f)", record["file"], *classes[0].values())


@entry_point
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
