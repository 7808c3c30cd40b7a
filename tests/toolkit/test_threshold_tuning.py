"""Choosing among a text detector's thresholds."""

import pytest

from mszoo.toolkit.text.scoring import Counts, summarise
from mszoo.toolkit.text.tuning import best_of

CHOICES = [{"min_area": area, "min_score": score} for area, score in ((150, 0.95), (16, 0.6), (16, 0.95), (150, 0.9))]


@pytest.mark.parametrize(("hmeans", "best"), [((1, 1, 1, 1), 0), ((0.9, 1, 1, 1), 3), ((0.8, 1, 0.9, 0.9), 1)])
def test_a_tie_goes_to_the_thresholds_that_change_least(hmeans, best):
    scored = [
        (choice, {"hmean": hmean, "words": 100, "detections": 100})
        for choice, hmean in zip(CHOICES, hmeans, strict=True)
    ]
    assert best_of(scored) == scored[best]


@pytest.mark.parametrize(("words", "false_detections", "best"), [(7, 1, 0), (70, 1, 0), (70, 10, 1), (1, 20, 1)])
def test_thresholds_change_only_if_that_corrects_several_errors(words, false_detections, best):
    current, perfect = Counts(words, words, words + false_detections), Counts(words, words, words)
    scored = [(CHOICES[0], summarise([current])), (CHOICES[1], summarise([perfect]))]
    assert best_of(scored) == scored[best]
