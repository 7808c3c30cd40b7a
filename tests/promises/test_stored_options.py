"""The options that a release stored, in config.yaml and in a checkpoint, are read as they were meant."""

import shutil

import pytest
import yaml
from promises.documented import STORED_RUNS, changes, options_from_keywords

# These say where a run is placed. A checkpoint does not pass them on.
PLACEMENT = {"config", "continue_from", "mode", "num_workers", "output", "resume"}
# Names that no page shows may get other names and values. test_stored_runs.py checks their effect.
UNDOCUMENTED_CHOICES = {"lr_schedule", "lr_mode"}


@pytest.mark.parametrize(("release", "model"), STORED_RUNS)
def test_config_yaml_gives_its_values(release, model, shared):
    path = shared / "released" / release / model / "config.yaml"
    stored, options = yaml.safe_load(path.read_text()), options_from_keywords(model, config=path)
    kept = stored.keys() & options.keys() - UNDOCUMENTED_CHOICES
    assert kept >= {"preset", "num_steps", "global_batch_size", "lr", "optimizer", "seed", "save_freq"}
    assert {name: options[name] for name in kept} == {name: stored[name] for name in kept}


@pytest.mark.parametrize(("release", "model"), STORED_RUNS)
def test_a_checkpoint_gives_the_same_options_to_resume_and_continue_from(release, model, shared, tmp_path):
    stored = shared / "released" / release / model
    checkpoint = shutil.copyfile(stored / "step_00000002.ckpt", tmp_path / "step_00000002.ckpt")
    replayed = options_from_keywords(model, config=stored / "config.yaml")
    resumed = options_from_keywords(model, resume=True, output=tmp_path)
    continued = options_from_keywords(model, continue_from=checkpoint, num_steps=9)
    assert changes(replayed, resumed).keys() <= PLACEMENT
    assert changes(replayed, continued).keys() - PLACEMENT == {"num_steps"}


@pytest.mark.parametrize(
    ("model", "later_options"),
    [
        ("ctpn", {"reduced_decoding": False, "tune": False}),
        ("moco_resnet", {"reduced_decoding": False}),
        ("psenet", {"reduced_decoding": False, "tune": False}),
        ("simple_pose", {"reduced_decoding": False}),
    ],
)
def test_a_run_from_before_an_option_existed_keeps_its_behaviour(model, later_options, shared):
    path = shared / "released/bb1b5a6" / model / "config.yaml"
    assert options_from_keywords(model, config=path) == options_from_keywords(model, config=path, **later_options)
