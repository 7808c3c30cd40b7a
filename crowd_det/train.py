"""Train CrowdDet. With no options it trains on demo data; --help lists the options."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

import dataclasses
from collections.abc import Sequence

from mszoo.common.events import Callback
from mszoo.toolkit.demo.photos import demo_folder
from mszoo.toolkit.launch.launcher import launch
from mszoo.toolkit.options.entry_point import Argv, entry_point
from mszoo.toolkit.training.configure import parse_training
from mszoo.toolkit.training.loop import fit
from mszoo.toolkit.training.optimizers import build_optimizer
from mszoo.toolkit.training.run import start_run
from mszoo.toolkit.training.validation import Validation

from .src.config import PRESETS, Config
from .src.dataset import Crops
from .src.demo import write_demo_data
from .src.detect import Detector
from .src.evaluate import best_threshold, evaluate, sample_pictures
from .src.layouts import training_scenes
from .src.legacy import spell_out_short_flags, translate_train_flags
from .src.loss import PARTS, DetectionLoss
from .src.lr import build_schedule
from .src.network import CrowdDet
from .src.weights import fine_tuning_options, load_pre_trained, options_of_weights


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        scenes, held_out, origin = training_scenes(config.data_dir or demo_folder(write_demo_data), config)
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
            files=[scene.picture for scene in held_out],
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
    words = spell_out_short_flags(argv)
    return parse_training(
        Config,
        PRESETS,
        words,
        translate_train_flags,
        options_of_weights,
        keywords=options,
        fine_tuning_options=fine_tuning_options,
    )


@entry_point
def main(argv: Argv) -> None:
    launch(train, configure(argv))


if __name__ == "__main__":
    main()
