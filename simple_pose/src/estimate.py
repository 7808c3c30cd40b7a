"""Running the network on boxes, scoring the poses, and dropping repeats."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mindspore import Tensor, nn
from tqdm import tqdm

from mszoo.common.distributed.ranks import Ranks

from .architecture import Architecture
from .conventions import CONVENTIONS, Convention
from .crops import Window, clip_box
from .heatmaps import decode, unmirror
from .layouts import Person
from .skeleton import Skeleton

BATCH_SIZE = 16
MIN_CONFIDENCE = 0.2  # a joint under this is left out of the score, and of drawings


@dataclass(frozen=True)
class Pose:
    person: Person
    joints: np.ndarray  # (joints, 3): x and y in the picture, and a confidence
    score: float
    area: float  # of the padded box

    def result(self) -> dict[str, object]:
        """COCO's form. It has no `bbox`, which would change how pycocotools sorts poses by size."""
        ids = {"image_id": self.person.image_id, "category_id": self.person.category_id}
        return {**ids, "keypoints": self.joints.round(3).ravel().tolist(), "score": self.score}


@dataclass(frozen=True)
class Estimator:
    network: nn.Cell
    architecture: Architecture
    skeleton: Skeleton
    flip_test: bool = True

    @property
    def convention(self) -> Convention:
        return CONVENTIONS[self.architecture.convention]

    @property
    def mirrors(self) -> bool:
        return self.flip_test and bool(self.skeleton.mirror)

    def __call__(self, persons: Sequence[Person], ranks: Ranks | None = None) -> list[Pose]:
        """One pose for each person."""
        ranks = ranks or Ranks()
        batches = [persons[start : start + BATCH_SIZE] for start in range(0, len(persons), BATCH_SIZE)]
        with tqdm(total=len(batches), desc="estimating", leave=False, disable=bool(ranks.rank) or None) as bar:
            found = [
                each
                for batch in ranks.map(functools.partial(self._estimate, bar, ranks.size), batches)
                for each in batch
            ]
        return [
            Pose(person, np.array(joints), person.score * rescore(np.array(joints)[:, 2], self.convention), area)
            for person, (joints, area) in zip(persons, found, strict=True)
        ]

    def without_repeats(self, poses: Sequence[Pose]) -> list[Pose]:
        groups: dict[tuple[object, int], list[Pose]] = {}
        for pose in poses:
            groups.setdefault((pose.person.image_id, pose.person.category_id), []).append(pose)
        sigmas, threshold = self.skeleton.sigmas, self.convention.nms_threshold
        return [group[index] for group in groups.values() for index in suppress(group, sigmas, threshold)]

    def _estimate(self, bar: tqdm, stride: int, persons: Sequence[Person]) -> list[tuple[list[list[float]], float]]:
        size, convention = self.architecture.image_size, self.convention
        images = {picture: person.read_image() for picture, person in {p.picture: p for p in persons}.items()}
        windows, crops = [], []
        for person in persons:
            image = images[person.picture]
            box = (
                clip_box(person.box, image.shape)
                if convention.clips_boxes and person.joints is not None
                else person.box
            )
            windows.append(Window.around(box, size, convention.test_padding))
            crops.append(windows[-1].cut(image, size, convention.fill).transpose(2, 0, 1))
        maps = self._heatmaps(np.stack(crops))
        if self.mirrors:
            maps = (maps + unmirror(self._heatmaps(np.stack(crops)[..., ::-1]), self.skeleton.mirror, convention)) / 2
        found = []
        for window, own in zip(windows, maps, strict=True):
            joints = decode(own, convention)
            joints[:, :2] = window.to_picture(joints[:, :2], size)
            found.append((joints.tolist(), float(window.extent.prod())))
        bar.update(stride)
        return found

    def _heatmaps(self, crops: np.ndarray) -> np.ndarray:
        return self.network(Tensor(np.ascontiguousarray(crops))).asnumpy().astype(np.float32)


def rescore(confidences: np.ndarray, convention: Convention) -> float:
    """What a box's score is multiplied by."""
    if convention.centred:
        return float(confidences.mean() + 1)
    found = confidences[confidences > MIN_CONFIDENCE]
    return float(found.mean()) if len(found) else 0.0


def suppress(poses: Sequence[Pose], sigmas: Sequence[float], threshold: float) -> list[int]:
    """Greedy non-maximum suppression by keypoint similarity. Returns the indices that are kept, the best first."""
    points, areas = np.array([pose.joints[:, :2] for pose in poses]), np.array([pose.area for pose in poses])
    left, kept = np.argsort([-pose.score for pose in poses], kind="stable"), []
    while len(left):
        best, left = left[0], left[1:]
        spread = (areas[best] + areas[left, None]) * (2 * np.array(sigmas)) ** 2
        similarity = np.exp(-((points[left] - points[best]) ** 2).sum(axis=2) / spread).mean(axis=1)
        left = left[similarity <= threshold]
        kept.append(int(best))
    return kept
