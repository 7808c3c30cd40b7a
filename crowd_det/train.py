"""Train CrowdDet. With no options it trains on demo data; --help lists the options."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from collections.abc import Sequence
from dataclasses import asdict

from mszoo.common.events import Callback
from mszoo.toolkit.launch import train_script
from mszoo.toolkit.training import Validation, build_optimizer, fit, inspect_data, start_run

from .src.config import Config
from .src.data import find_data
from .src.dataset import Crops
from .src.detect import Detector
from .src.evaluate import BoxValidation, draw_predictions
from .src.loss import DetectionLoss
from .src.lr import build_schedule
from .src.network import CrowdDet
from .src.presets import PRESETS
from .src.samples import category_ids_of
from .src.weights import load_pre_trained


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        data = find_data(config)
        dataset = Crops(data.training, config)
        if config.only_inspects_data:  # --check_data or --time_data
            inspect_data(run, dataset, data)
            return

        classes = dataset.classes
        settings = config.settings(classes, category_ids_of(data.training, classes))
        network = CrowdDet(settings, len(classes))
        if config.pre_trained and not run.resuming:
            load_pre_trained(network, classes, config.pre_trained)
        loss = DetectionLoss(network, config.proposals, config.rois)

        num_steps = run.count_steps(steps_per_epoch=len(dataset) / run.global_batch_size)
        schedule = build_schedule(config, num_steps)
        optimizer = build_optimizer(network.trainable_params(), config, backbone=[network.backbone])

        detector = Detector(network, config.test_size, settings.class_numbers)
        scorer = BoxValidation(detector, data.validation, run.ranks)
        tunes = config.tune and data.origin.val_fraction and "min_score" not in config.fixed_thresholds
        validation = Validation(
            data,
            key="ap" if len(classes) == 1 else "map",
            higher_is_better=True,
            score=scorer.score,
            draw=lambda: draw_predictions(detector, data.validation),
            thresholds=scorer.thresholds if tunes else None,
        )
        fit(run, network, loss, dataset, optimizer, schedule, num_steps, validation, asdict(settings), callbacks)


configure, main = train_script(train, Config, PRESETS)

if __name__ == "__main__":
    main()
