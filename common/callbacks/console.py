"""Averaging the values of recent steps, and showing them on the console."""

from collections.abc import Mapping

from tqdm import tqdm

from ..events import Event
from ..log import describe, log
from ..progress import progress_bar

_TIMES = ("step_time", "data_time")
_JUDGED_STEPS, _JUDGED_SECONDS, _MUCH_WAITING = 20, 30.0, 0.2


class Meter:
    """A callback that makes a training record every `print_freq` steps, from the means since the last record."""

    def __init__(self, print_freq: int, global_batch_size: int) -> None:
        self.print_freq, self.global_batch_size = print_freq, global_batch_size

    def __call__(self, event: Event) -> None:
        window = event.progress.window
        for name, value in event.values.items():
            window.setdefault(name, [0.0, 0])
            window[name][0] += value
            window[name][1] += 1
        if not window or not event.is_due(self.print_freq):
            return
        means = {name: total / count for name, (total, count) in window.items()}
        window.clear()
        for name in _TIMES:  # the step that compiled is timed only if it is the window's only step
            means[name] = means.pop(name, means.pop(f"first_{name}", 0.0))
        speed = self.global_batch_size / (means["step_time"] + means["data_time"])
        event.training = {"step": event.progress.step, "lr": event.progress.lr, **means, "samples_per_s": speed}


class DataWait:
    """A callback that warns once if the run spends much of its time waiting for data."""

    def __init__(self, num_workers: int) -> None:
        self.num_workers, self.waited, self.total, self.steps = num_workers, 0.0, 0.0, 0

    def __call__(self, event: Event) -> None:
        if "data_time" not in event.values or self.steps < 0:
            return
        self.waited += event.values["data_time"]
        self.total += event.values["data_time"] + event.values["step_time"]
        self.steps += 1
        if self.steps < _JUDGED_STEPS or self.total < _JUDGED_SECONDS:
            return
        if self.waited > _MUCH_WAITING * self.total:
            log.warning(
                "this run waits for data %.0f%% of the time. Raise --num_workers from %d if cores are free, or move "
                "the data to a faster disk; --time_data measures the loader alone",
                *(100 * self.waited / self.total, self.num_workers),
            )
            self.steps = -1
        else:
            self.waited, self.total, self.steps = 0.0, 0.0, 0


class Console:
    """A callback that logs each record, and shows a progress bar where stderr is a terminal."""

    def __init__(self, step: int, num_steps: int, settings: Mapping[str, object] | None = None) -> None:
        self.bar = progress_bar(initial=step, total=num_steps, unit="step")
        self.settings = settings or {}  # the network's, with the thresholds that the run started from

    def close(self) -> None:
        self.bar.close()

    def __call__(self, event: Event) -> None:
        self.bar.update(bool(event.values))
        if event.training:
            line = dict(event.training)
            step, lr, step_time, data_time, speed = map(line.pop, ("step", "lr", *_TIMES, "samples_per_s"))
            left = tqdm.format_interval((event.num_steps - step) * (step_time + data_time))
            log.info(
                "step %d/%d: %s, lr %.2e | %.0f ms compute + %.0f ms data, %.1f samples/s, %s left",
                *(step, event.num_steps, describe(line), lr, 1000 * step_time, 1000 * data_time, speed, left),
            )
        if event.validation:
            scores = dict(event.validation)
            is_start = event.progress.step == event.progress.start_step < event.num_steps
            note = " (best so far)" if event.is_best and not event.is_test else ""
            if is_start:
                note = " (before training)"
            split = "test" if event.is_test else "validation"
            log.info("step %d %s: %s%s", scores.pop("step"), split, describe(scores), note)
            if thresholds := event.progress.thresholds:
                chosen = " ".join(f"--{name} {value:g}" for name, value in thresholds.items())
                initial = {name: self.settings.get(name) for name in thresholds}
                origin = "the initial values" if initial == thresholds else "tuned on the validation images"
                log.info("thresholds for this step: %s (%s)", chosen, origin)
