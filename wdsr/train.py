"""Train WDSR. With no options it trains on demo data; --help lists the options."""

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
from .src.dataset import Patches
from .src.demo import write_demo_data
from .src.evaluate import check_readable, evaluate, sample_pictures
from .src.layouts import files_in, find_data
from .src.loss import L1Loss
from .src.lr import build_schedule
from .src.network import WDSR
from .src.presets import PRESETS
from .src.upscale import Upscaler
from .src.weights import load_pre_trained


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        data_dir = config.data_dir or demo_folder(write_demo_data)
        pairs, held_out, origin = find_data(data_dir, config)
        check_readable(held_out, run.ranks)
        dataset = Patches(pairs, config, run.ranks)

        architecture = config.architecture()
        network = WDSR(architecture)
        if config.pre_trained and run.needs_first_weights:
            load_pre_trained(network, config.pre_trained)

        loss = L1Loss(network, config.rgb_range)
        num_steps = run.count_steps(steps_per_epoch=config.test_every)
        schedule = build_schedule(config, num_steps)
        optimizer = build_optimizer(network.trainable_params(), config, [network.head, network.body])

        upscale = Upscaler(network)
        validation = Validation(
            score=lambda: evaluate(upscale, held_out, run.ranks, config.save_dir, degradation=config),
            key="psnr",
            pictures=lambda: sample_pictures(upscale, held_out, degradation=config),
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
