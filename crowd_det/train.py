"""Train CrowdDet. With no options it trains on demo data; --help lists the options."""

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
from .src.data import find_data
from .src.dataset import Crops
from .src.demo import write_demo_data
from .src.detect import Detector
from .src.evaluate import best_threshold, evaluate, sample_pictures
from .src.loss import PARTS, DetectionLoss
from .src.lr import build_schedule
from .src.network import CrowdDet
from .src.presets import PRESETS
from .src.weights import load_pre_trained


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        scenes, held_out, origin = find_data(config.data_dir or demo_folder(write_demo_data), config)
        dataset = Crops(scenes, config)

        settings = config.settings()
        network = CrowdDet(settings)
        if config.pre_trained and run.needs_first_weights:
            load_pre_trained(network, config.pre_trained)

        loss = DetectionLoss(network, config.proposals, config.rois)
        num_steps = run.count_steps(steps_per_epoch=len(dataset) / run.global_batch_size)
        schedule = build_schedule(config, num_steps)
        optimizer = build_optimizer(network.trainable_params(), config, [network.backbone])

        detector = Detector(network, config.test_size)
        tunes = config.tune and origin.val_fraction and "min_score" not in config.fixed_thresholds
        validation = Validation(
            score=lambda: evaluate(detector, held_out, run.ranks),
            key="ap",
            pictures=lambda: sample_pictures(detector, held_out),
            files=[scene.image_path for scene in held_out],
            truth=held_out,
            origin=origin,
            thresholds=best_threshold if tunes else None,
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
            network_settings=dataclasses.asdict(settings),
            extras=PARTS,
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
