"""Every checkpoint and ONNX file of a release predicts what it did then.

stored_predictions.json holds what `summarize` returned at 97b67a2, the first release with `load`. It leaves out
the joints' positions of an untrained SimplePose, whose heatmaps are flat to within rounding.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from promises.documented import load

from helpers import ROOT

EXPECTED = json.loads(Path(__file__).with_name("stored_predictions.json").read_text())
PERSON = skimage.data.astronaut()[::4, ::4]
PAGE = np.dstack([skimage.data.page()] * 3)
# After two steps, a detector finds nothing at its stored thresholds.
UNTRAINED_OPTIONS = {
    "crowd_det": {"min_score": 0},
    "ctpn": {"strip_score": 0, "min_score": 0},
    "psenet": {"threshold": -100, "min_score": 0},
}


def summarize(model, weights, recorded=None, **options):
    """Return some coordinates or pixels of a prediction, and some of its scores."""
    predict = load(model, weights, **options)
    if model == "wdsr":
        return {"pixels": predict(PERSON[:24, 40:64])[::20, ::20].ravel()}
    if model == "raft_gma":
        return {"values": predict(PERSON[:64, :96], PERSON[2:66, 3:99])[8::24, 8::40].ravel()}
    if model == "moco_resnet":
        return {"values": predict(PERSON)[:12]}
    if model == "simple_pose":
        (pose,) = predict(PERSON)
        return {"pixels": pose.joints[:5, :2].ravel(), "values": pose.joints[:5, 2]}
    found = predict(PERSON if model == "crowd_det" else PAGE)
    if model == "ctpn" and recorded:  # reading order has changed for lines that overlap, as untrained ones do
        quads = np.reshape(recorded["pixels"], (-1, 4, 2))
        found = [min(found, key=lambda each: np.abs(each.points - quad).sum()) for quad in quads]
    found = found[:2]
    places = [each.box if model == "crowd_det" else each.points for each in found]
    return {"pixels": np.ravel(places), "values": [each.score for each in found]}


def assert_predicts(expected, actual):
    for kind, numbers in expected.items():
        tolerance = 1 if kind == "pixels" else 1e-4 * np.abs(numbers).max()
        np.testing.assert_allclose(actual[kind], numbers, rtol=0, atol=tolerance, err_msg=kind)


@pytest.mark.parametrize("name", EXPECTED["stored"])
def test_a_stored_file_predicts_what_it_did(name, shared):
    path = shared / "released" / name
    model = path.parent.name
    recorded = EXPECTED["stored"][name]
    assert_predicts(recorded, summarize(model, path, recorded, **UNTRAINED_OPTIONS.get(model, {})))


@pytest.mark.parametrize("name", EXPECTED["shipped"])
def test_weights_that_a_release_shipped_predict_what_they_did(name, tmp_path):
    shown = subprocess.run(["git", "show", f"97b67a2:{name}"], cwd=ROOT, capture_output=True)
    if shown.returncode:
        pytest.skip(f"this machine has no clone with the history: {shown.stderr.decode()}")
    (tmp_path / "kept.ckpt").write_bytes(shown.stdout)
    assert_predicts(EXPECTED["shipped"][name], summarize(name.split("/")[0], tmp_path / "kept.ckpt"))
