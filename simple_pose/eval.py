"""Score keypoints by COCO's average precision: a checkpoint's, or results that exist already."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from pathlib import Path

from mszoo.common.errors import UserError
from mszoo.toolkit.data import warn_of_overlap
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.device import use_device
from mszoo.toolkit.options import Argv, entry_point, print_scores
from mszoo.toolkit.predict import is_exported, load_keywords
from mszoo.toolkit.training import parse_evaluation

from .src.coco import read_results
from .src.config import EvalConfig, LoadOptions
from .src.demo import write_demo_data
from .src.estimate import Estimator
from .src.evaluate import as_held_out, check_joints, evaluate, scored_truth, warn_of_sigmas
from .src.metrics import coco_scores
from .src.predictor import load
from .src.weights import load_network, shipped_weights


def score_predictions(config: EvalConfig) -> dict[str, object]:
    assert config.predictions
    if not (config.data_dir or config.labels):
        raise UserError("--predictions needs the ground truth to score against; give --labels")
    truth = warn_of_sigmas(scored_truth(config.data_dir or Path(), config))
    results = read_results(config.predictions, truth)
    return {**coco_scores(truth, results), "boxes": f"those behind {config.predictions.name}", "persons": len(results)}


def score(config: EvalConfig) -> dict[str, object]:
    if config.predictions:
        return score_predictions(config)
    data_dir = config.data_dir or demo_folder(write_demo_data)
    held_out = as_held_out(data_dir, scored_truth(data_dir, config), config.boxes)
    path = config.ckpt_path or shipped_weights()
    if is_exported(path):
        estimator = load(path, **load_keywords(config, LoadOptions)).estimator
        check_joints(estimator.skeleton, held_out, named=True)
        return evaluate(estimator, held_out, results_file=config.results)
    use_device(config)
    network, weights = load_network(path, image_size=config.image_size, strided_conv=config.strided_conv)
    warn_of_overlap(weights.header, [person.image_path for person in held_out.persons])
    check_joints(weights.skeleton, held_out, named=weights.is_ours)
    skeleton = weights.skeleton if weights.is_ours else held_out.truth.skeleton
    estimator = Estimator(network, weights.architecture, skeleton, config.flip_test)
    return evaluate(estimator, held_out, results_file=config.results)


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
