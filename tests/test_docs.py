"""The API reference matches the source, and each Chinese page matches its English one."""

import ast
import re
import runpy
from collections import Counter

import pytest

from helpers import MODELS, ROOT

API = runpy.run_path(str(ROOT / "docs/make_api.py"))
TRANSLATIONS = sorted([*ROOT.glob("*.zh-CN.md"), *ROOT.glob("[!.]*/*.zh-CN.md")])
CODE_BLOCK = re.compile(r"^ *```.*?\n(.*?)^ *```", re.S | re.M)


@pytest.fixture(scope="module")
def parts():
    return API["load_parts"]()


def test_the_api_reference_is_up_to_date(parts):
    is_current = API["PAGE"].read_text(encoding="utf-8") == API["render"](parts)
    assert is_current, "docs/api.md is stale; run `make api`"


def test_every_exported_name_has_a_docstring(parts):
    exports = (item for part in parts for item in API["exports_of"](part).items())
    assert [name for name, thing in exports if not thing.docstring] == []


def test_the_api_reference_has_every_name_that_a_model_imports():
    sections = re.findall(r"^## `(.*?)`(.*?)(?=^## |\Z)", API["PAGE"].read_text(encoding="utf-8"), re.S | re.M)
    listed = {(part, name) for part, text in sections for name in re.findall(r"^### `(\w+)`", text, re.M)}
    imported = {
        (node.module, alias.name)
        for model in MODELS
        for path in (ROOT / model).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(("mszoo.common", "mszoo.toolkit"))
        for alias in node.names
    }
    assert ("mszoo.toolkit.training", "fit") in imported
    assert imported - listed == set()


def facts_of(page):
    """Return what a translation must keep. Code keeps its order, but a sentence may reorder its words."""
    lines = [line for block in CODE_BLOCK.findall(page) for line in block.splitlines()]
    commands = [re.sub(r"(^|\s)#.*", "", line).strip() for line in lines]
    prose = CODE_BLOCK.sub("", page)
    inline_code = [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", prose)]
    prose = re.sub(r"`[^`]+`|\]\([^)]*\)", " ", prose)  # a link may lead to a translated page or heading
    figures = re.findall(r"[0-9]+(?:[.,][0-9]+)*%?", prose)
    return {"commands": list(filter(None, commands)), "inline code": Counter(inline_code), "figures": Counter(figures)}


@pytest.mark.parametrize("translation", TRANSLATIONS, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_translation_has_the_same_commands_and_figures(translation):
    english = translation.with_name(translation.name.replace(".zh-CN", ""))
    assert facts_of(translation.read_text(encoding="utf-8")) == facts_of(english.read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("demo data", "演示数据", True),
        ("Up to", "最多", True),
        ("8", "4", False),
        ("lr", "ema", False),
        ("1.5", "1.6", False),
    ],
)
def test_only_words_may_be_translated(old, new, is_same):
    page = "1. Train.\n\n   ```bash\n   bash train.sh 8  # demo data\n   ```\n\nUp to 1.5% with `--lr`.\n"
    assert (facts_of(page.replace(old, new)) == facts_of(page)) == is_same
