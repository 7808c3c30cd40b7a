"""Score an encoder with a weighted k-nearest-neighbour (kNN) classifier, and optionally with a linear probe."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.common.files import write_json
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.evaluation import check_overlap, parse_evaluation
from mszoo.toolkit.options import Argv, entry_point, part_of, print_scores

from .src.config import EvalConfig, LoadOptions
from .src.demo import write_demo_data
from .src.evaluate import knn_scores, probe_scores, scored_task
from .src.predictor import load_with


def score(config: EvalConfig) -> dict[str, object]:
    task = scored_task(config.data_dir or demo_folder(write_demo_data), config)
    encoder = load_with(part_of(config, LoadOptions)).encoder
    check_overlap(config.ckpt_path, task.test.files(), config)
    scores = knn_scores(encoder, task, config)
    probes = config.linear_probe or config.probe_epochs or config.save_probe
    return scores | probe_scores(encoder, task, config) if probes else scores


@entry_point
def main(argv: Argv) -> None:
    config = parse_evaluation(EvalConfig, argv)
    scores = score(config)
    if config.log_path:
        write_json(config.log_path / "scores.json", scores)
    print_scores(scores, config.json)


if __name__ == "__main__":
    main()
