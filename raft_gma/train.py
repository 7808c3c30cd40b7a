"""Train GMA or RAFT. With no options it trains on demo data; --help lists the options."""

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
from .src.dataset import Pool
from .src.demo import write_demo_data
from .src.estimate import Estimator
from .src.evaluate import check_sizes, evaluate, files_in, find_data, sample_pictures
from .src.layers import Layers
from .src.loss import SequenceLoss
from .src.lr import build_schedule
from .src.network import RAFT
from .src.presets import PRESETS
from .src.weights import load_pre_trained


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        data_dir = config.data_dir or demo_folder(write_demo_data)
        sources, held_out, origin = find_data(data_dir, config)
        dataset = Layers.of_folder(data_dir, config) if config.from_photos else Pool(sources, config)

        architecture = config.architecture()
        network = RAFT(architecture, config.freeze_bn)
        if config.pre_trained and run.needs_first_weights:
            load_pre_trained(network, config.pre_trained)

        loss = SequenceLoss(network, config.gamma, dropout=config.dropout > 0, matching=config.correlation == "softmax")
        num_steps = run.count_steps(steps_per_epoch=len(dataset) / run.global_batch_size)
        schedule = build_schedule(config, num_steps)
        optimizer = build_optimizer(network.trainable_params(), config, [network.fnet, network.cnet])

        estimator = Estimator(network, config.val_iters)
        check_sizes(estimator, held_out)
        validation = Validation(
            score=lambda: evaluate(estimator, held_out, run.ranks),
            key="epe",
            higher_is_better=False,
            pictures=lambda: sample_pictures(estimator, held_out[0]),
            files=files_in(held_out),
            truth=held_out,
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
            validation=validation if held_out else None,
            network_settings=dataclasses.asdict(architecture),
            extras=["train_epe"],
            callbacks=callbacks,
        )


def configure(argv: Argv = (), **options: object) -> Config:
    """Make a run's options from a command line, or from keywords such as `preset="cpu"`."""
    return parse_training(Config, PRESETS, argv, options)


@entry_point
def main(argv: Argv) -> None:
    launch(train, configure(argv))


if __name__ == "__main__":
    main()
