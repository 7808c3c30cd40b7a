"""The options that the text detectors share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..labels.formats import Format
from ..labels.options import LabelledEvalOptions, LabelledTrainOptions
from ..options.fields import Rare
from ..predict.media import MediaOptions
from .formats import text_formats
from .labels import LabelFormat
from .scoring import Protocol


@dataclass(frozen=True, kw_only=True)
class TextLabelOptions:
    """How the label files of text datasets are read."""

    label_format: Rare[LabelFormat] = "auto"
    """What a line of a label file holds. auto goes by all lines of the split."""
    labels_upright: Rare[bool] = False
    """ICDAR-style labels refer to the images after their EXIF rotation. Needed only if no label's position shows it."""

    def formats(self) -> tuple[Format, ...]:
        """Return the label formats to look for, with these options applied."""
        return text_formats(self.label_format, self.labels_upright)


@dataclass(frozen=True, kw_only=True)
class _TextOptions(TextLabelOptions):
    protocol: Protocol = "iou"
    """How to score: iou is ICDAR 2015's way; deteval is ICDAR 2013's, which accepts one line for several words."""


@dataclass(frozen=True, kw_only=True)
class TextTrainOptions(_TextOptions, LabelledTrainOptions):
    """The options of a text detector's train.py."""


@dataclass(frozen=True, kw_only=True)
class TextEvalOptions(_TextOptions, LabelledEvalOptions):
    """The options of a text detector's eval.py."""

    submission: Path | None = None
    """Also write the detections to this zip, as the --protocol's server wants them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_with_predictions("submission")

    @staticmethod
    def scoring_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return {"protocol": run.get("protocol")}

    @staticmethod
    def data_of(run: Mapping[str, Any]) -> dict[str, Any]:
        return LabelledEvalOptions.data_of(run) | {name: run.get(name) for name in ("label_format", "labels_upright")}


@dataclass(frozen=True, kw_only=True)
class TextPredictOptions(MediaOptions):
    """The options of a text detector's predict.py."""

    crops: bool = False
    """Also write each polygon as a straight crop for an OCR engine: STEM_crops/0001.png and on, in reading order."""
