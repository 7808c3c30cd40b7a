"""What a checkpoint records: the network's architecture, its input size, and its classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from mszoo.toolkit.options import Rare, ResNetOptions

Head = Literal["baseline", "emd", "refine"]
BoxKind = Literal["full", "visible", "head"]
SHOWN_SCORE = 0.5  # the default of --min_score
PERSON = "person"
CategoryId = int | str  # as COCO labels write it


@dataclass(frozen=True, kw_only=True)
class Architecture(ResNetOptions):
    ALIASES: ClassVar[Mapping[str, str]] = {"frozen_norms": "freeze_bn", "frozen_stages": "freeze_stages"}

    head: Head = "refine"
    """The R-CNN head. 'baseline' predicts one box for each proposal, and 'emd' predicts two. 'refine' is 'emd' with the
    refinement module."""
    neck_width: Rare[int] = 256
    """Channels in the feature pyramid and the RPN."""
    head_width: Rare[int] = 1024
    """Features in the head's hidden layers."""
    anchor_size: Rare[int] = 32
    """The side of the smallest square anchor. Each level of the pyramid doubles it."""
    test_proposals: Rare[int] = 1000
    """Proposals for each image at test time. NMS chooses them from six times as many."""
    freeze_stages: Rare[Literal[0, 1, 2, 3, 4, 5]] = 2
    """How many stages of the ResNet are frozen: 1 is the stem, 2 is the stem and layer1, and so on."""
    freeze_bn: Rare[bool] = True
    """Freeze the weights and statistics of the ResNet's batch norms. This is better for small batches."""

    @property
    def predictions(self) -> int:
        return 1 if self.head == "baseline" else 2


@dataclass(frozen=True, kw_only=True)
class Task:
    test_size: int = 800
    """Scale images to this short side, but to a long side of at most 1.75 times this. 0 does not scale."""
    box: Rare[BoxKind] = "full"
    """Which of a person's three boxes to read from an .odgt file."""
    category: str | None = None
    """Train on only this class of the labels. Default: all classes."""


@dataclass(frozen=True, kw_only=True)
class DetectorOptions(Task, Architecture):
    """The options of train.py that a checkpoint needs in order to predict."""

    min_score: float = SHOWN_SCORE
    """The score threshold: predict.py and `load` keep only boxes with a higher score."""


@dataclass(frozen=True, kw_only=True)
class Settings(DetectorOptions):
    """What a file's header records: those options, and the classes that the run found in its labels."""

    classes: tuple[str, ...] = ()  # in the order of the network's scores; older files and the authors' name none
    category_ids: tuple[CategoryId, ...] = ()  # of each class, if the labels were COCO's

    @property
    def class_numbers(self) -> dict[str, int]:
        """The index of each class in the network's scores. A file without class names has one class."""
        return {name: number for number, name in enumerate(self.classes or [self.category or PERSON])}
