"""Choosing among a text detector's thresholds."""

import pytest

from mszoo.toolkit.text.tuning import best_of

CHOICES = [{"min_area": area, "min_score": score} for area, score in ((150, 0.95), (16, 0.6), (16, 0.95), (150, 0.9))]


@pytest.mark.parametrize(("hmeans", "best"), [((1, 1, 1, 1), 0), ((0.9, 1, 1, 1), 3), ((0.8, 1, 0.9, 0.9), 1)])
def test_a_tie_goes_to_the_thresholds_that_change_least(hmeans, best):
    scored = [(choice, {"hmean": hmean, "words": 100}) for choice, hmean in zip(CHOICES, hmeans, strict=True)]
    assert best_of(scored) == scored[best]


@pytest.mark.parametrize(("words", "best"), [(7, 0), (70, 1)])
def test_one_corrected_error_changes_no_threshold_but_ten_do(words, best):
    scored = [(CHOICES[0], {"hmean": 14 / 15, "words": words}), (CHOICES[1], {"hmean": 1.0, "words": words})]
    assert best_of(scored) == scored[best]
