"""Score a text recognizer by its accuracy on whole lines, and by its character error rate."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.common.distributed import Ranks
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, print_scores

from .src.config import EvalConfig
from .src.data import find_scored_lines
from .src.demo import write_demo_data
from .src.evaluate import Evaluation, score_list
from .src.predictor import Predictor, open_network, weights_of


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    if config.predictions:
        scores = score_list(config.predictions, config.data_dir, config)
    else:
        predictor = Predictor(open_network(config, path := weights_of(config)))
        lines = find_scored_lines(config.data_dir or demo_folder(write_demo_data), config)
        check_overlap(path, [line.path for line in lines], config)
        scores = Evaluation(predictor, lines, config.ignore, Ranks()).score()
    print_scores(scores, config.json)


if __name__ == "__main__":
    main()
