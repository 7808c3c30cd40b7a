"""Score optical flow by end-point error and Fl-all, or write a Sintel or KITTI submission."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, part_of, print_scores

from .src.config import EvalConfig, LoadOptions
from .src.data import files_in, scored_sets
from .src.demo import write_demo_data
from .src.evaluate import evaluate, write_submission
from .src.predictor import load_with, shipped_weights


def score(config: EvalConfig) -> dict[str, object]:
    path = config.ckpt_path or shipped_weights()
    estimator = load_with(part_of(config, LoadOptions, ckpt_path=path)).estimator
    data_dir = config.data_dir or demo_folder(write_demo_data)
    if config.submission:
        return write_submission(estimator, data_dir, config.validation, config.submission, config.warm_start)
    sets = scored_sets(data_dir, config)
    check_overlap(path, files_in(sets), config)
    return evaluate(estimator, sets, warm_start=config.warm_start)


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
