"""Score keypoints by COCO's average precision, from a checkpoint or from saved predictions."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()


from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, part_of, print_scores
from mszoo.toolkit.predict import building_on, is_exported

from .src.coco import read_results
from .src.config import EvalConfig, LoadOptions
from .src.data import as_held_out, find_scored_images, scoring_ground_truth
from .src.demo import write_demo_data
from .src.estimate import Estimator
from .src.evaluate import evaluate
from .src.metrics import coco_scores
from .src.predictor import load_with, shipped_weights


def score(config: EvalConfig) -> dict[str, object]:
    data_dir = config.data_dir if config.data_dir or config.predictions else demo_folder(write_demo_data)
    labelled = find_scored_images(data_dir, config)
    if config.predictions:
        ground_truth = scoring_ground_truth(labelled)
        joints = len(ground_truth.skeleton.names)
        results = read_results(config.predictions, joints, ground_truth.images, ground_truth.category_ids)
        source = {"boxes": f"those behind {config.predictions.name}", "persons": len(results)}
        return {**coco_scores(ground_truth, results), **source}

    path = config.ckpt_path or shipped_weights()
    if is_exported(path):
        estimator = load_with(part_of(config, LoadOptions, ckpt_path=path)).estimator
        held_out = as_held_out(labelled, estimator.skeleton, config.boxes)
    else:
        with building_on(config):
            from .src.weights import load_network  # an ONNX file needs no MindSpore

            network, weights = load_network(path, image_size=config.image_size, strided_conv=config.strided_conv)
        settings, names_joints = weights.architecture, bool(weights.header)
        held_out = as_held_out(labelled, settings.skeleton, config.boxes, named=names_joints)
        skeleton = settings.skeleton if names_joints else held_out.ground_truth.skeleton
        estimator = Estimator(network, settings, skeleton, config.flip_test)
    check_overlap(path, [person.image_path for person in held_out.persons], config)
    return evaluate(estimator, held_out, results_file=config.results)


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
