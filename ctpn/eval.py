"""Score text detection: a checkpoint's, or results that exist already."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.options import Argv, entry_point, print_scores
from mszoo.toolkit.text import evaluate, score_results
from mszoo.toolkit.training import parse_evaluation
from mszoo.toolkit.weights import warn_if_trained_on

from .src.config import EvalConfig
from .src.demo import write_demo_data
from .src.predictor import load_detector
from .src.weights import shipped_weights


def score(config: EvalConfig) -> dict[str, object]:
    if config.predictions:
        truth = config.data_dir or config.labels or demo_folder(write_demo_data)
        return score_results(config.predictions, config.find_truth(truth), config.protocol)

    path = config.ckpt_path or shipped_weights()
    data_dir = config.data_dir or demo_folder(write_demo_data)
    pages = config.find_pages(data_dir)
    detector = load_detector(dataclasses.replace(config, ckpt_path=path))
    warn_if_trained_on(path, [page.image_path for page in pages])
    return evaluate(detector, pages, config.protocol, submission=config.submission)


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
