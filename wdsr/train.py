"""Train WDSR. With no options it trains on demo data; --help lists the options."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses

from mszoo.common.callbacks.validation import Validation
from mszoo.common.demo import demo_folder
from mszoo.common.distributed.launch import launch
from mszoo.common.loop import fit
from mszoo.common.optim import build_optimizer
from mszoo.common.program import Argv, program
from mszoo.common.run import start_run
from mszoo.common.train_flags import parse_training

from .src.config import PRESETS, Config
from .src.dataset import Patches
from .src.demo import write_demo_data
from .src.evaluate import check_readable, evaluate, sample_pictures
from .src.layouts import training_pairs, validation_sets
from .src.legacy import translate_train_flags
from .src.loss import L1Loss
from .src.lr import build_schedule
from .src.network import WDSR
from .src.upscale import Upscaler
from .src.weights import load_pre_trained, options_of_weights


def train(config: Config) -> None:
    with start_run(config, __file__) as run:
        data_dir = config.data_dir or demo_folder(write_demo_data)
        held_out = validation_sets(
            config.eval_data_dir or data_dir, config, config.scale, whole=config.eval_data_dir is not None
        )
        check_readable(held_out, run.ranks)
        dataset = Patches(training_pairs(data_dir, config, held_out), config, run.ranks)

        architecture = config.architecture()
        network = WDSR(architecture)
        if config.pre_trained and not run.resuming:
            load_pre_trained(network, config.pre_trained)

        loss = L1Loss(network, config.rgb_range)
        num_steps = run.count_steps(steps_per_epoch=config.test_every)
        schedule = build_schedule(config, num_steps)
        optimizer = build_optimizer(network.trainable_params(), config)

        upscale = Upscaler(network)
        validation = Validation(
            score=lambda: evaluate(upscale, held_out, run.ranks, config.save_dir),
            key="psnr",
            pictures=lambda: sample_pictures(upscale, held_out),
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
        )


@program
def main(argv: Argv) -> None:
    launch(train, parse_training(Config, PRESETS, argv, translate_train_flags, options_of_weights))


if __name__ == "__main__":
    main()
