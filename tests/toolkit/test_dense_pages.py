import tracemalloc

import numpy as np
import pytest
import shapely

from mszoo.toolkit.text.labels import Word
from mszoo.toolkit.text.scoring import count_matches, score

BOX = np.array([[0, 0], [30, 0], [30, 10], [0, 10]])


def by_all_pairs(ground_truth, polygons):
    words, ignored = ([shapely.Polygon(w.points) for w in ground_truth if w.ignored == kind] for kind in (False, True))
    found = [f for f in map(shapely.Polygon, polygons) if not any((f & each).area > f.area / 2 for each in ignored)]
    free = list(found)
    for word in words:
        if close := [f for f in free if (f & word).area > (f | word).area / 2]:
            free.remove(close[0])
    return len(found) - len(free), len(words), len(found)


@pytest.mark.parametrize("seed", range(12))
def test_iou_matches_are_those_of_the_all_pairs_rule(seed):
    rng = np.random.default_rng(seed)
    ground_truth = [Word(BOX + rng.uniform(0, 40, 2), ignored=rng.random() < 0.1) for _ in range(3 * seed)]
    polygons = [BOX + rng.uniform(0, 40, 2) + rng.uniform(-2, 2, (4, 2)) for _ in range(rng.integers(40))]
    assert count_matches(ground_truth, polygons) == by_all_pairs(ground_truth, polygons)


@pytest.mark.parametrize("protocol", ["iou", "deteval"])
def test_a_dense_page_needs_no_table_of_all_pairs(protocol):
    ground_truth = [Word(BOX + np.array([40 * x, 20 * y])) for x in range(30) for y in range(100)]
    tracemalloc.start()
    hmean = score([ground_truth], [[word.points + 1 for word in ground_truth]], protocol)["hmean"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert hmean == 1 and peak < len(ground_truth) ** 2
