"""Score an encoder by a weighted vote of nearest neighbours, and by a linear classifier."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.common.checkpoints.importing import warn_if_trained_on
from mszoo.common.datasets.demo import demo_folder
from mszoo.common.errors import UserError
from mszoo.common.files import write_json
from mszoo.common.inference.loading import load_keywords
from mszoo.common.scripts.entry_point import Argv, entry_point, print_scores
from mszoo.common.scripts.flags import parse

from .src.config import EvalConfig, LoadOptions
from .src.demo import write_demo_data
from .src.evaluate import Task, knn_scores, probe_scores
from .src.layouts import held_out_pictures, training_pictures
from .src.legacy import translate_eval_flags
from .src.predictor import load


def score(config: EvalConfig) -> dict[str, object]:
    data_dir = config.data_dir or demo_folder(write_demo_data)
    bank = training_pictures(data_dir)
    if config.val_fraction:
        bank, test = bank.divide(config.val_fraction)
    elif (found := held_out_pictures(data_dir, config.eval_data_dir)) is None:
        raise UserError(
            f"{data_dir} has no test split, such as val/; give --eval_data_dir, or the run's --val_fraction"
        )
    else:
        test = found
    task = Task(bank, test)
    encoder = load(config.ckpt_path, **load_keywords(config, LoadOptions)).encoder
    warn_if_trained_on(config.ckpt_path, test.files())
    scores = knn_scores(encoder, task, config)
    probes = config.linear_probe or config.probe_epochs or config.save_probe
    return scores | probe_scores(encoder, task, config) if probes else scores


@entry_point
def main(argv: Argv) -> None:
    config = parse(EvalConfig, argv, translate_eval_flags)
    scores = score(config)
    if config.log_path:
        write_json(config.log_path / "scores.json", scores)
    print_scores(scores, config.json)


if __name__ == "__main__":
    main()
