"""`mszoo compare`: a table and a plot that compare several runs."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro
from tqdm import tqdm

from mszoo.common.callbacks.reports import plot_curves, read_records
from mszoo.common.errors import DamagedFile, UserError
from mszoo.common.events import Record
from mszoo.common.files import result_file
from mszoo.common.log import log, printable

from ..options.command_line import parse
from ..options.script import Argv, entry_point
from ..options.training import PLACEMENT, REPORTING
from ..options.values import as_flags
from ..training.run_folder import RunFolder
from ..weights.format import load_checkpoint


@dataclass(frozen=True, kw_only=True)
class CompareOptions:
    """Print each run's scores, steps and time, with the options in which the runs differ, and draw their curves."""

    inputs: tyro.conf.Positional[tuple[Path, ...]]
    """Run folders, finished or not."""
    output: Path = Path("compare.png")
    """The PNG file for the curves."""
    json: bool = False
    """Print the rows as one JSON list."""


@dataclass(frozen=True)
class StoredRun:
    path: Path
    header: dict[str, Any]
    records: list[Record]

    @property
    def key(self) -> str | None:
        """The name of the score that chose best.ckpt. For a checkpoint that lacks it, it is found by the best value."""
        best = self.header["progress"]["best_score"]
        scores = (pair for record in self.records if "lr" not in record for pair in record.items())
        return self.header.get("score") or next((n for n, v in scores if v == best and isinstance(v, float)), None)

    def best(self) -> tuple[float | None, int | None]:
        """Return the score and the step of best.ckpt. The metrics cannot show them, because several steps may tie."""
        try:
            progress = load_checkpoint(RunFolder(self.path).best).header["progress"]
        except (FileNotFoundError, DamagedFile, KeyError):  # KeyError: `mszoo shrink` has dropped the progress
            return self.header["progress"]["best_score"], None
        return progress.get("last_score", progress["best_score"]), progress["step"]

    def summary(self) -> dict[str, Any]:
        progress, key = self.header["progress"], self.key
        lines = [record for record in self.records if "lr" in record]
        steps = [progress.get("start_step", 0), *(line["step"] for line in lines)]
        lengths = [end - start for start, end in itertools.pairwise(steps)]
        seconds = sum(n * (line["step_time"] + line["data_time"]) for n, line in zip(lengths, lines, strict=True))
        best, best_step = self.best()
        return {
            "run": str(self.path),
            "score": key,
            "best": best,
            "best_step": best_step,
            "last": next((record[key] for record in reversed(self.records) if key in record), None),
            "steps": progress["step"],
            "seconds": round(seconds, 1),
        }


def read_runs(paths: Sequence[Path]) -> list[StoredRun]:
    runs = []
    for folder in map(RunFolder, paths):
        if header := folder.stored_header():
            runs.append(StoredRun(folder.path, header, read_records(folder.metrics, header["progress"])))
        else:
            log.warning("%s has no checkpoint of a training run, so it is skipped", folder.path)
    if not runs:
        raise UserError("there is no run to compare; name the folders that train.py wrote, such as runs/*")
    if len({run.header["validation"] for run in runs if "validation" in run.header}) > 1:
        log.warning(
            "the validation files of these runs differ in path or content, so check that the scores are comparable"
        )
    return runs


def differing_options(runs: Sequence[StoredRun]) -> list[dict[str, Any]]:
    """Return each run's values of the options that differ between the runs and that affect the result."""
    options = [run.header["options"] for run in runs]
    without_effect = PLACEMENT | REPORTING | {"val_fraction_is_automatic"}
    names = [name for name in dict.fromkeys(itertools.chain(*options)) if name not in without_effect]
    names = [name for name in names if len({repr(each[name]) for each in options if name in each}) > 1]
    return [{name: each[name] for name in names if name in each} for each in options]


def print_table(rows: Sequence[dict[str, Any]]) -> None:
    lines = [["run", "score", "best", "at step", "last", "steps", "time", "options"]]
    for row in rows:
        best, last = ("-" if row[name] is None else f"{row[name]:.4f}" for name in ("best", "last"))
        options = " ".join(" ".join([f"--{name}", *words]) for name, words in as_flags(row["options"]).items())
        cells = row["run"], row["score"], best, row["best_step"], last, row["steps"]
        time = tqdm.format_interval(row["seconds"])
        lines.append(["-" if cell is None else printable(cell) for cell in (*cells, time, options)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def draw_curves(runs: Sequence[StoredRun], path: Path) -> None:
    names = ["loss", *dict.fromkeys(run.key for run in runs if run.key)]
    figure = plot_curves([run.records for run in runs], names)
    figure.set_layout_engine("constrained")  # makes room for the legend
    legend = figure.legend(figure.axes[0].lines, ["run"] * len(runs), loc="outside lower left", frameon=False)
    for label, run in zip(legend.get_texts(), runs, strict=True):
        label.set(text=printable(run.path), parse_math=False)  # a folder's name is no formula
    with result_file(path) as draft:
        figure.savefig(draft, format="png")


@entry_point
def main(argv: Argv) -> None:
    options = parse(CompareOptions, argv)
    if options.output.suffix.lower() != ".png":
        raise UserError(f"--output is {options.output}; name a .png file")
    runs = read_runs(options.inputs)
    rows = [run.summary() | {"options": own} for run, own in zip(runs, differing_options(runs), strict=True)]
    if options.json:
        print(json.dumps(rows))
    else:
        print_table(rows)
    draw_curves(runs, options.output)
    log.info("the curves are in %s", options.output)
