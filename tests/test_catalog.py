"""The catalogs of shipped and published weights, and `mszoo weights`. Nothing here downloads a file."""

import importlib
import re
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT
from mszoo import crowd_det, ctpn
from mszoo.toolkit.options.command_line import parse
from mszoo.toolkit.sources.catalog import all_entries

ENTRIES = all_entries()
PUBLISHED = [name for name in ENTRIES if name.startswith("published:")]
SHIPPED = [name for name in ENTRIES if name.startswith("shipped:")]


def test_the_listing_has_every_file_and_imports_no_mindspore():
    program = "import sys; from mszoo.toolkit.cli.main import main; main(); assert 'mindspore' not in sys.modules"
    listing = subprocess.run([sys.executable, "-c", program, "weights"], capture_output=True, text=True, check=True)
    shipped = [f"shipped:{file.stem}" for file in ROOT.glob("*/weights/*.ckpt")]
    listed = re.findall(r"^(\S+) \(\w+, .+\)\n  score +\S.+\n  licence +\S", listing.stdout, re.MULTILINE)
    assert sorted(listed) == sorted(shipped + PUBLISHED)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_files_score_is_that_of_its_readme(name):
    entry = ENTRIES[name]
    scores, readme = re.findall(r"\d+\.\d+", entry.score), (entry.folder / "README.md").read_text()
    assert scores and [score for score in scores if score not in readme] == []


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_file_has_a_checksum_a_row_in_the_docs_and_a_valid_check(name):
    entry = ENTRIES[name]
    assert entry.url.startswith("https://") and re.fullmatch(r"(sha256|md5)=([0-9a-f]{8}|[0-9a-f]{64})", entry.checksum)
    assert f"| `{name.removeprefix('published:')}` |" in (ROOT / "docs/weights.md").read_text()
    options = importlib.import_module(f"mszoo.{entry.folder.parent.name}.src.config").EvalConfig
    assert parse(options, ["--ckpt_path", "any.ckpt", *entry.check.split()]).data_dir


def test_fine_tuning_starts_from_the_thresholds_that_prediction_uses(tmp_path):
    configure = importlib.import_module("mszoo.psenet.train").configure
    config = configure(pre_trained="shipped:scenes", data_dir=tmp_path)
    assert (config.preset, config.threshold, config.min_area, config.min_score) == ("finetune", 1.5, 150, 0.95)
    configure = importlib.import_module("mszoo.crowd_det.train").configure
    assert configure(pre_trained="shipped:people", data_dir=tmp_path).min_score == 0.5  # its classes may be new


def test_a_shipped_file_has_its_catalogs_thresholds_unless_others_are_given(tmp_path):
    assert crowd_det.load().min_score == 0.9
    decoding = ctpn.load("shipped:receipts", min_score=0.5).detect.decoding
    assert (decoding.max_gap, decoding.strip_score, decoding.min_score) == (16, 0.9, 0.5)
    copy = shutil.copy(ENTRIES["shipped:people"].path, tmp_path)
    assert crowd_det.load(copy).min_score == 0.9
    entry = "{score: any, licence: any, thresholds: {min_score: 0.6}}"
    (tmp_path / "zoo_catalog.yaml").write_text(f"shipped:deleted: {entry}\nshipped:people: {entry}")
    assert crowd_det.load(copy).min_score == 0.6
