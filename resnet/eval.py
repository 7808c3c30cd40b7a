"""Score a classifier by its top-1 and top-5 accuracy, and show its confusion matrix."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.common.distributed import Ranks
from mszoo.common.log import log
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, print_scores

from .src.config import EvalConfig
from .src.dataset import find_scored_data
from .src.demo import write_demo_data
from .src.evaluate import Evaluation
from .src.predictor import open_network


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    network = open_network(config)
    images = find_scored_data(config.data_dir or demo_folder(write_demo_data), config, network.architecture.classes)
    check_overlap(config.ckpt_path, images.files(), config)
    evaluation = Evaluation(network, images, Ranks())
    scores = evaluation.score()
    for line in evaluation.confusion.table():
        log.info("%s", line)
    if config.confusion:
        evaluation.confusion.write_csv(config.confusion)
    print_scores(scores, config.json)


if __name__ == "__main__":
    main()
