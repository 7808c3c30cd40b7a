"""Train GMA or RAFT. With no options it trains on demo data; --help lists the options."""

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
from .src.estimate import Estimator
from .src.evaluate import check_sizes, draw_samples, evaluate
from .src.loss import SequenceLoss
from .src.lr import build_schedule
from .src.network import RAFT
from .src.presets import PRESETS
from .src.weights import load_pre_trained


def train(config: Config, callbacks: Sequence[Callback] = ()) -> None:
    with start_run(config, __file__) as run:
        data = find_data(config)
        dataset = data.training
        if config.only_inspects_data:  # --check_data or --time_data
            inspect_data(run, dataset, data)
            return

        architecture = config.architecture()
        network = RAFT(architecture, config.freeze_bn)
        if config.pre_trained and not run.resuming:
            load_pre_trained(network, config.pre_trained)
        loss = SequenceLoss(network, config.gamma, dropout=config.dropout > 0, matching=config.correlation == "softmax")

        num_steps = run.count_steps(steps_per_epoch=len(dataset) / run.global_batch_size)
        schedule = build_schedule(config, num_steps)
        optimizer = build_optimizer(network.trainable_params(), config, backbone=[network.fnet, network.cnet])

        estimator = Estimator(network, config.val_iters)
        check_sizes(estimator, data.validation)
        validation = Validation(
            data,
            key="epe",
            higher_is_better=False,
            score=lambda: evaluate(estimator, data.validation, run.ranks),
            draw=lambda: draw_samples(estimator, data.validation[0]),
        )
        fit(run, network, loss, dataset, optimizer, schedule, num_steps, validation, asdict(architecture), callbacks)


configure, main = train_script(train, Config, PRESETS)

if __name__ == "__main__":
    main()
