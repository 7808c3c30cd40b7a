"""Train SimpleBaseline or MSPN. With no options it trains on demo data; --help lists the options."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from collections.abc import Sequence

from mszoo.common.events import Callback
from mszoo.toolkit.demo import demo_folder
from mszoo.toolkit.launch import launch
from mszoo.toolkit.options import Argv, entry_point
from mszoo.toolkit.training import Validation, build_optimizer, fit, parse_training, start_run

from .src.architecture import settings_for_checkpoint
from .src.config import Config
from .src.data import find_data
from .src.dataset import Crops
from .src.demo import write_demo_data
from .src.estimate import Estimator
from .src.evaluate import check_joints, evaluate, sample_pictures
from .src.loss import build_loss
from .src.lr import build_schedule
from .src.network import backbone_of, build_network
from .src.presets import PRESETS
from .src.weights import load_pre_trained


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        data_dir = config.data_dir or demo_folder(write_demo_data)
        (persons, skeleton), held_out, origin = find_data(data_dir, config)
        dataset = Crops(persons, skeleton, config)

        architecture = config.architecture()
        network = build_network(architecture, len(skeleton.names))
        if config.pre_trained and run.needs_first_weights:
            load_pre_trained(network, skeleton, config.pre_trained)

        loss = build_loss(network, architecture)
        steps_per_epoch = len(dataset) / run.global_batch_size
        num_steps = run.count_steps(steps_per_epoch)
        schedule = build_schedule(config, num_steps, steps_per_epoch)
        optimizer = build_optimizer(network.trainable_params(), config, backbone_of(network))

        validation = None
        if held_out:
            check_joints(skeleton, held_out)
            estimator = Estimator(network, architecture, skeleton, config.flip_test)
            validation = Validation(
                score=lambda: evaluate(estimator, held_out, run.ranks),
                key="ap" if config.boxes else "pck",
                pictures=lambda: sample_pictures(estimator, held_out),
                files=[person.image_path for person in held_out.persons],
                truth=held_out.persons,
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
            network_settings=settings_for_checkpoint(architecture, skeleton),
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
