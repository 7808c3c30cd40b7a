"""CrowdHuman's scores by the authors' rules, and COCO's AP at an IoU of 0.5."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment

from mszoo.common.errors import UserError

from .boxes import iou, share_inside, to_xywh
from .samples import BoxSample

MATCH_IOU = IGNORED_SHARE = 0.5
FPPI_POINTS = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)  # false positives per image (FPPI)
JI_THRESHOLDS = np.arange(10) / 10


@dataclass(frozen=True)
class Result:
    """One image's ground truth and detections. The detections are in falling order of score."""

    persons: np.ndarray
    ignored: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray


def result_of(sample: BoxSample, found: np.ndarray, size: Sequence[int] | None) -> Result:
    """Sort (n, 5) detections. Clip them and the ground truth to `size` (height, width), if that is known."""

    def clipped(boxes: np.ndarray) -> np.ndarray:
        return boxes.clip(0, [size[1] - 1, size[0] - 1, size[1], size[0]]) if size else boxes

    found = found[np.argsort(-found[:, 4], kind="stable")]
    return Result(clipped(sample.persons), clipped(sample.ignored), clipped(found[:, :4]), found[:, 4])


def score(results: Sequence[Result]) -> dict[str, object]:
    persons = sum(len(result.persons) for result in results)
    if not persons:
        raise UserError("the images to be scored have no labelled box, so there is nothing to score")
    hits, scores = np.hstack([_match(result) for result in results])
    hits = hits[np.argsort(-scores, kind="stable")]
    recall, precision = hits.cumsum() / persons, hits.cumsum() / np.arange(1, len(hits) + 1)
    jaccard = [_mean_jaccard(results, threshold) for threshold in JI_THRESHOLDS]
    return {
        "ap": float(np.sum(np.diff(recall) * (precision[1:] + precision[:-1]) / 2)),
        "mr": _miss_rate(recall, (1 - hits).cumsum() / len(results)),
        "ji": max(jaccard),
        "ap50": _coco_ap50(results),
        "ji_threshold": float(JI_THRESHOLDS[np.argmax(jaccard)]),
        "persons": persons,
        "pictures": len(results),
    }


def _match(result: Result) -> np.ndarray:
    """Return two rows for the detections that count: 1 if each found a person of its own, and its score."""
    overlaps, hits = iou(result.boxes, result.persons), np.zeros(len(result.boxes), bool)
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


def _mean_jaccard(results: Sequence[Result], threshold: float) -> float:
    indices = []
    for result in results:
        boxes = result.boxes[result.scores > threshold]
        overlaps = iou(boxes, result.persons)
        rows, columns = linear_sum_assignment(overlaps * (overlaps > MATCH_IOU), maximize=True)
        close = overlaps[rows, columns] > MATCH_IOU
        unmatched = np.vstack([np.delete(boxes, rows[close], 0), np.delete(result.persons, columns[close], 0)])
        if union := close.sum() + (share_inside(unmatched, result.ignored) <= IGNORED_SHARE).sum():
            indices.append(close.sum() / union)
    return float(np.mean(indices)) if indices else 0.0


def _coco_ap50(results: Sequence[Result]) -> float:
    """Ignore regions count as COCO's crowds. Its cap of 100 detections per image is lifted, as it would lose people."""
    ground_truth, found = [], []
    for number, result in enumerate(results):
        ground_truth += [_coco_record(number, box, iscrowd=0) for box in to_xywh(result.persons)]
        ground_truth += [_coco_record(number, box, iscrowd=1) for box in to_xywh(result.ignored)]
        found += [_coco_record(number, b, score=s) for b, s in zip(to_xywh(result.boxes), result.scores, strict=True)]
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = COCOeval(_coco_set(ground_truth, len(results)), _coco_set(found, len(results)), "bbox")
        scorer.params.iouThrs, scorer.params.maxDets = np.array([MATCH_IOU]), [max(len(found), 1)]
        scorer.params.areaRng, scorer.params.areaRngLbl = [[0, np.inf]], ["all"]
        scorer.evaluate()
        scorer.accumulate()
    return float(scorer.eval["precision"].mean())


def _coco_record(image_id: int, box: np.ndarray, **fields: float) -> dict[str, object]:
    return {"image_id": image_id, "category_id": 1, "bbox": box.tolist(), "area": box[2] * box[3], **fields}


def _coco_set(records: list[dict[str, object]], num_images: int) -> COCO:
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(num_images)],
        "categories": [{"id": 1}],
        "annotations": [{"id": number, **record} for number, record in enumerate(records, 1)],
    }
    coco.createIndex()
    return coco
