"""Train PSENet. With no options it trains on demo data; --help lists the options."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses
from collections.abc import Sequence

from mszoo.common.events import Callback
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.launch import launch
from mszoo.toolkit.options import Argv, entry_point
from mszoo.toolkit.text import TextValidation, find_data
from mszoo.toolkit.training import Validation, build_optimizer, fit, parse_training, start_run

from .src.config import Config
from .src.dataset import Crops
from .src.demo import write_demo_data
from .src.detect import Detector
from .src.loss import DiceLoss
from .src.lr import build_schedule
from .src.network import PSENet
from .src.presets import PRESETS
from .src.weights import load_pre_trained


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        data_dir = config.data_dir or demo_folder(write_demo_data)
        pages, held_out, origin = find_data(data_dir, config)
        dataset = Crops(pages, config)

        architecture, decoding = config.architecture(), config.decoding()
        network = PSENet(architecture)
        if config.pre_trained and run.needs_first_weights:
            load_pre_trained(network, config.pre_trained)

        loss = DiceLoss(network, inside_true_text=config.kernel_mask == "true", pooled=config.text_loss == "both")
        num_steps = run.count_steps(steps_per_epoch=len(dataset) / run.global_batch_size)
        schedule = build_schedule(config, num_steps)
        optimizer = build_optimizer(network.trainable_params(), config, [network.backbone])

        tunes = config.tune and bool(origin.val_fraction)  # any other validation data may be a test split
        detector = Detector(network, decoding)
        judge = TextValidation(detector, held_out, config.protocol, run.ranks, tunes, config.fixed_thresholds)
        validation = Validation(
            score=judge.score,
            key="hmean",
            pictures=judge.pictures,
            files=[page.image_path for page in held_out],
            truth=held_out,
            origin=origin,
            thresholds=judge.thresholds,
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
            network_settings=dataclasses.asdict(architecture) | dataclasses.asdict(decoding),
            extras=["text_loss", "kernel_loss"],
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
