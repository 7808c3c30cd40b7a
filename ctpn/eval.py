"""Score text detection, from a checkpoint or from saved predictions."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, print_scores
from mszoo.toolkit.text import evaluate, find_scored_samples, score_results

from .src.config import EvalConfig
from .src.demo import write_demo_data
from .src.predictor import load_detector, shipped_weights


def score(config: EvalConfig) -> dict[str, object]:
    data_dir = config.data_dir if config.data_dir or config.labels else demo_folder(write_demo_data)
    samples = find_scored_samples(data_dir, config)
    if config.predictions:
        return score_results(config.predictions, samples, config.protocol)

    path = config.ckpt_path or shipped_weights()
    detector = load_detector(dataclasses.replace(config, ckpt_path=path))
    check_overlap(path, [each.image_path for each in samples], config)
    return evaluate(detector, samples, config.protocol, submission=config.submission)


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
