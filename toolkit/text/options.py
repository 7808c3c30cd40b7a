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
    """The format of the lines in the label files. 'auto' detects it from all lines of the split."""
    labels_upright: Rare[bool] = False
    """Give this flag if your ICDAR-style labels were drawn on the images after EXIF rotation. You need it only if the
    zoo cannot tell that from the coordinates."""

    def formats(self) -> tuple[Format, ...]:
        """Return the label formats to look for, with these options applied."""
        return text_formats(self.label_format, self.labels_upright)


@dataclass(frozen=True, kw_only=True)
class _TextOptions(TextLabelOptions):
    protocol: Protocol = "iou"
    """The scoring protocol. 'iou' is the protocol of ICDAR 2015. 'deteval' is the protocol of ICDAR 2013, in which one
    detected line can match several words."""


@dataclass(frozen=True, kw_only=True)
class TextTrainOptions(_TextOptions, LabelledTrainOptions):
    """The options of a text detector's train.py."""


@dataclass(frozen=True, kw_only=True)
class TextEvalOptions(_TextOptions, LabelledEvalOptions):
    """The options of a text detector's eval.py."""

    submission: Path | None = None
    """Also write the detections to this zip, in the format of the ICDAR server for --protocol."""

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
    """Also save each detection as an upright crop for OCR, in reading order. The crops of photo.jpg are
    photo_crops/0001.png, photo_crops/0002.png, and so on."""
