"""Pre-train a ResNet by MoCo or AVA. With no options it trains on demo data; --help lists the options."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses
from collections.abc import Sequence

from mszoo.common.events import Callback
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.launch import launch
from mszoo.toolkit.options import Argv, entry_point
from mszoo.toolkit.training import Validation, build_optimizer, fit, parse_training, start_run

from .src.config import Config
from .src.dataset import Views
from .src.demo import write_demo_data
from .src.evaluate import find_data, knn_scores, sample_pictures
from .src.legacy import link_log
from .src.lr import build_schedule
from .src.methods import build_ava, build_moco, collapse_check, queue_check
from .src.presets import PRESETS
from .src.weights import load_pre_trained, regroup_for_resume


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        if config.log_path and run.folder:
            link_log(run.folder.log, config.log_path)
        data_dir = config.data_dir or demo_folder(write_demo_data)
        pictures, task, origin = find_data(data_dir, config)
        dataset = Views(pictures, config)

        network, loss = build_ava(config, run) if config.method == "ava" else build_moco(config, run, len(dataset))
        if run.checkpoint:
            regroup_for_resume(run.checkpoint[1], network)
        if config.pre_trained and run.needs_first_weights:
            load_pre_trained(network, config.pre_trained)

        steps_per_epoch = len(dataset) / run.global_batch_size
        num_steps = run.count_steps(steps_per_epoch)
        schedule = build_schedule(config, num_steps, steps_per_epoch)
        optimizer = build_optimizer(network.trainable_params(), config, [network.backbone])

        validation = None
        if task:
            validation = Validation(
                score=lambda: knn_scores(network, task, config, run.ranks),
                key="knn_top1",
                pictures=lambda: sample_pictures(network, task, config),
                files=task.test.files(),
                truth=task.test.labels,
                origin=origin,
            )
        fit(
            run,
            network,
            loss,
            dataset,
            optimizer,
            schedule,
            num_steps,
            validation=validation,
            network_settings=dataclasses.asdict(config.architecture()),
            extras=["keys_found"] if config.method == "moco" else [],
            callbacks=[collapse_check(network, pictures, run), *queue_check(network, run), *callbacks],
        )


def configure(argv: Argv = (), **options: object) -> Config:
    """Make a run's options from a command line, or from keywords such as `preset="cpu"`."""
    return parse_training(Config, PRESETS, argv, options)


@entry_point
def main(argv: Argv) -> None:
    launch(train, configure(argv))


if __name__ == "__main__":
    main()
