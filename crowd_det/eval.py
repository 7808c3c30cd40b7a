"""Score object detection, from a checkpoint or from saved predictions."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

from mszoo.common.log import log
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, given_of, part_of, print_scores
from mszoo.toolkit.predict import refuse_foreign_files

from .src import metrics
from .src.architecture import Task
from .src.config import EvalConfig, LoadOptions
from .src.data import find_scored_samples
from .src.demo import write_demo_data
from .src.evaluate import detect_all
from .src.predictor import load_with, shipped_weights
from .src.results import read_results, write_results
from .src.samples import classes_of


def score(config: EvalConfig) -> dict[str, object]:
    data_dir = config.data_dir if config.data_dir or config.labels else demo_folder(write_demo_data)
    if config.predictions:
        samples = find_scored_samples(data_dir, config, Task(**given_of(config, Task)))
        return metrics.score(read_results(config.predictions, samples), classes_of(samples))

    if config.results:
        refuse_foreign_files([config.results], [], "--results")
    path = config.ckpt_path or shipped_weights()
    detector = load_with(part_of(config, LoadOptions, ckpt_path=path)).detector
    task = dataclasses.replace(part_of(detector.network.architecture, Task), **given_of(config, Task))
    if task.category and len(detector.classes) > 1:
        detector = detector.only(task.category)
    samples = find_scored_samples(data_dir, config, task, known=list(detector.classes))
    if len(detector.classes) == 1 and (labelled := classes_of(samples)):
        ((name, number),) = detector.classes.items()
        if name.casefold() != labelled[0].casefold():
            log.warning("the network's class %s is scored as %s, the only class of the labels", name, labelled[0])
        detector = dataclasses.replace(detector, classes={labelled[0]: number})
    check_overlap(path, [each.image_path for each in samples], config)
    images = detect_all(detector, samples)
    if config.results:
        write_results(config.results, samples, images)
    return metrics.score(images, list(detector.classes))


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
