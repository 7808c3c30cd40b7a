"""COCO's average precision by pycocotools, and CrowdHuman's scores by the authors' rules."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment

from mszoo.common.errors import UserError
from mszoo.common.progress import status_line
from mszoo.toolkit.labels import ANY_CLASS

from .architecture import PERSON
from .boxes import iou, share_inside, to_xywh
from .detect import Found
from .samples import BoxSample

MATCH_IOU = IGNORED_SHARE = 0.5
FPPI_POINTS = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)  # false positives per image (FPPI)
JI_THRESHOLDS = np.arange(10) / 10


@dataclass(frozen=True)
class Result:
    """The ground truth and the detections of one class in one image. The detections are sorted by score, best first."""

    objects: np.ndarray
    ignored: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray


ImageResults = Mapping[str, Result]  # by class, for the classes that have an object or a detection in the image


def results_of(sample: BoxSample, found: Found, size: Sequence[int] | None) -> ImageResults:
    """Sort the detections. Clip them and the ground truth to `size` (height, width), if that is known."""

    def clipped(boxes: np.ndarray) -> np.ndarray:
        return boxes.clip(0, [size[1] - 1, size[0] - 1, size[1], size[0]]) if size else boxes

    results = {}
    for name, rows in found.items():
        if len(objects := sample.objects_of(name)) or len(rows):
            ignored = sample.boxes[sample.is_ignored & np.isin(sample.labels, [name, ANY_CLASS])]
            rows = rows[np.argsort(-rows[:, 4], kind="stable")]
            results[name] = Result(clipped(objects), clipped(ignored), clipped(rows[:, :4]), rows[:, 4])
    return results


def score(images: Sequence[ImageResults], classes: Sequence[str]) -> dict[str, object]:
    """Return the keys of eval.py --json. CrowdHuman's `ap` and `mr` are defined for one class only."""
    results = [result for image in images for result in image.values()]
    if not (objects := sum(len(result.objects) for result in results)):
        raise UserError("the images to be scored have no labelled box, so there is nothing to score")
    with status_line("computing the scores"):
        coco = _coco_scores(images, classes)
        jaccard = [_mean_jaccard(images, threshold) for threshold in JI_THRESHOLDS]
    best_ji = {"ji": max(jaccard), "ji_threshold": float(JI_THRESHOLDS[np.argmax(jaccard)])}
    counts = {"persons" if [name.casefold() for name in classes] == [PERSON] else "objects": objects}
    counts["images"] = len(images)
    if len(classes) > 1:
        return {**coco, **best_ji, **counts}
    return {**_crowdhuman_scores(results, objects, len(images)), **best_ji, "ap50": coco["map50"], **coco, **counts}


def best_threshold(images: Sequence[ImageResults]) -> float | None:
    """Return the score threshold with the best Jaccard index, or None if no box is correct at any threshold.

    On a few images many thresholds tie. The one nearest to 0.5 is chosen, as the lowest would keep false boxes.
    """
    jaccard = np.array([_mean_jaccard(images, threshold) for threshold in JI_THRESHOLDS])
    tied = JI_THRESHOLDS[jaccard == jaccard.max()]
    return float(tied[np.abs(tied - 0.5).argmin()]) if jaccard.any() else None


def _crowdhuman_scores(results: Sequence[Result], objects: int, num_images: int) -> dict[str, float]:
    hits, scores = np.hstack([_match(result) for result in results])
    hits = hits[np.argsort(-scores, kind="stable")]
    recall, precision = hits.cumsum() / objects, hits.cumsum() / np.arange(1, len(hits) + 1)
    return {
        "ap": float(np.sum(np.diff(recall) * (precision[1:] + precision[:-1]) / 2)),
        "mr": _miss_rate(recall, (1 - hits).cumsum() / num_images),
    }


def _match(result: Result) -> np.ndarray:
    """Return two rows for the detections that are not ignored: 1 for each true positive, and the scores."""
    overlaps, hits = iou(result.boxes, result.objects), np.zeros(len(result.boxes), bool)
    for index in np.flatnonzero(overlaps.max(axis=1, initial=0) > MATCH_IOU):
        if overlaps[index].max() > MATCH_IOU:
            hits[index] = True
            overlaps[:, overlaps[index].argmax()] = 0
    counts = hits | (share_inside(result.boxes, result.ignored) <= IGNORED_SHARE)
    return np.array([hits[counts], result.scores[counts]], float)


def _miss_rate(recall: np.ndarray, fppi: np.ndarray) -> float:
    if not len(recall):
        return 1.0
    places = np.searchsorted(fppi, FPPI_POINTS).clip(max=len(recall) - 1)
    return float(np.prod(1 - recall[places]) ** (1 / len(places)))


def _mean_jaccard(images: Sequence[ImageResults], threshold: float) -> float:
    indices = []
    for image in images:
        counts = [_count_matches(result, threshold) for result in image.values()]
        if union := sum(matched + unmatched for matched, unmatched in counts):
            indices.append(sum(matched for matched, _ in counts) / union)
    return float(np.mean(indices)) if indices else 0.0


def _count_matches(result: Result, threshold: float) -> tuple[int, int]:
    """Count the matches, and the unmatched detections and objects outside the ignore regions."""
    boxes = result.boxes[result.scores > threshold]
    overlaps = iou(boxes, result.objects)
    rows, columns = linear_sum_assignment(overlaps * (overlaps > MATCH_IOU), maximize=True)
    close = overlaps[rows, columns] > MATCH_IOU
    unmatched = np.vstack([np.delete(boxes, rows[close], 0), np.delete(result.objects, columns[close], 0)])
    return close.sum(), (share_inside(unmatched, result.ignored) <= IGNORED_SHARE).sum()


def _coco_scores(images: Sequence[ImageResults], classes: Sequence[str]) -> dict[str, float]:
    """Return COCO's scores. Ignore regions count as crowds, and there is no limit of 100 detections per image."""
    ground_truth, found = [], []
    for image_id, image in enumerate(images):
        for name, result in image.items():
            ids = {"image_id": image_id, "category_id": classes.index(name)}
            ground_truth += [_coco_record(box, **ids, iscrowd=0) for box in to_xywh(result.objects)]
            ground_truth += [_coco_record(box, **ids, iscrowd=1) for box in to_xywh(result.ignored)]
            detections = zip(to_xywh(result.boxes), result.scores, strict=True)
            found += [_coco_record(box, **ids, score=score) for box, score in detections]
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(*(_coco_set(each, len(images), len(classes)) for each in (ground_truth, found)), "bbox")
        scorer.params.maxDets = [max(len(found), 1)]
        scorer.params.areaRng, scorer.params.areaRngLbl = [[0, np.inf]], ["all"]
        scorer.evaluate()
        scorer.accumulate()
    by_class = scorer.eval["precision"][..., 0, 0].mean(axis=1).T  # at each IoU from 0.5; -1 without ground truth
    scored = {name: precisions for name, precisions in zip(classes, by_class, strict=True) if precisions[0] >= 0}
    ap50 = {f"ap50/{name}": float(precisions[0]) for name, precisions in scored.items()}
    return {"map": float(np.mean(list(scored.values()))), "map50": float(np.mean(list(ap50.values()))), **ap50}


def _coco_record(box: np.ndarray, **fields: float) -> dict[str, object]:
    return {"bbox": box.tolist(), "area": box[2] * box[3], **fields}


def _coco_set(records: list[dict[str, object]], num_images: int, num_classes: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(num_images)],
        "categories": [{"id": number} for number in range(num_classes)],
        "annotations": [{"id": number, **record} for number, record in enumerate(records, 1)],
    }
    coco.createIndex()
    return coco
