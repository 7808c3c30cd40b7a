"""Score optical flow by end-point error and Fl-all, or write a Sintel or KITTI submission."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.common.checkpoints.importing import warn_if_trained_on
from mszoo.common.datasets.demo import demo_folder
from mszoo.common.device import use_device
from mszoo.common.scripts.entry_point import Argv, entry_point, print_scores
from mszoo.common.scripts.flags import parse

from .src.config import EvalConfig
from .src.demo import write_demo_data
from .src.estimate import Estimator
from .src.evaluate import evaluate, files_in, scored_sets, write_submission
from .src.legacy import translate_eval_flags
from .src.weights import load_network, shipped_weights


def score(config: EvalConfig) -> dict[str, object]:
    path = config.ckpt_path or shipped_weights()
    use_device(config)
    estimator = Estimator(load_network(path, config), config.iters, config.max_memory)
    data_dir = config.data_dir or demo_folder(write_demo_data)
    if config.submission:
        return write_submission(estimator, data_dir, config.validation, config.submission, config.warm_start)
    sets = scored_sets(data_dir, config)
    warn_if_trained_on(path, files_in(sets))
    return evaluate(estimator, sets, warm_start=config.warm_start)


@entry_point
def main(argv: Argv) -> None:
    config = parse(EvalConfig, argv, translate_eval_flags)
    print_scores(score(config), config.json)


if __name__ == "__main__":
    main()
