"""Score keypoints by COCO's average precision: a checkpoint's, or results that exist already."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

from mszoo.common.datasets.demo import demo_folder
from mszoo.common.datasets.overlap import warn_of_overlap
from mszoo.common.device import use_device
from mszoo.common.errors import UserError
from mszoo.common.inference.loading import is_exported, load_keywords
from mszoo.common.scripts.entry_point import Argv, entry_point, print_scores
from mszoo.common.scripts.flags import parse

from .src.coco import Annotations, read_results
from .src.config import EvalConfig, LoadOptions
from .src.demo import write_demo_data
from .src.estimate import Estimator
from .src.evaluate import as_held_out, check_joints, evaluate, find_held_out, read_truth
from .src.layouts import divide, find_annotations, training_annotations
from .src.legacy import translate_eval_flags
from .src.metrics import coco_scores
from .src.predictor import load
from .src.weights import load_network, shipped_weights


def held_out_share(config: EvalConfig, data_dir: Path) -> Annotations:
    assert config.val_fraction
    (annotations,) = training_annotations(data_dir, [config.annotations] if config.annotations else [])
    return divide(annotations, config.val_fraction)[1]


def score_predictions(config: EvalConfig) -> dict[str, object]:
    assert config.predictions
    split = "train" if config.val_fraction else "val"
    path = find_annotations(config.data_dir, split, config.annotations) if config.data_dir else config.annotations
    if path is None:
        raise UserError("--predictions needs the truth to score against; give --annotations")
    truth = held_out_share(config, config.data_dir or Path()) if config.val_fraction else read_truth(path)
    results = read_results(config.predictions, truth)
    return {**coco_scores(truth, results), "boxes": f"those behind {config.predictions.name}", "persons": len(results)}


def score(config: EvalConfig) -> dict[str, object]:
    if config.predictions:
        return score_predictions(config)
    data_dir = config.data_dir or demo_folder(write_demo_data)
    held_out = (
        as_held_out(data_dir, held_out_share(config, data_dir), config.boxes)
        if config.val_fraction
        else find_held_out(data_dir, config.annotations, config.boxes, required=True)
    )
    assert held_out
    path = config.ckpt_path or shipped_weights()
    if is_exported(path):
        estimator = load(path, **load_keywords(config, LoadOptions)).estimator
        check_joints(estimator.skeleton, held_out, named=True)
        return evaluate(estimator, held_out, results_file=config.results)
    use_device(config)
    network, weights = load_network(path, image_size=config.image_size, strided_conv=config.strided_conv)
    warn_of_overlap(weights.header, [person.picture for person in held_out.persons])
    check_joints(weights.skeleton, held_out, named=weights.is_ours)
    skeleton = weights.skeleton if weights.is_ours else held_out.truth.skeleton
    estimator = Estimator(network, weights.architecture, skeleton, config.flip_test)
    return evaluate(estimator, held_out, results_file=config.results)


@entry_point
def main(argv: Argv) -> None:
    config = parse(EvalConfig, argv, translate_eval_flags)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
