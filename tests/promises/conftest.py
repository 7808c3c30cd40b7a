import json

import pytest
import skimage.data
from PIL import Image
from promises.documented import run


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in a new folder that holds person.png, next.png (the same, moved by 2 pixels) and page.png."""
    monkeypatch.chdir(tmp_path)
    person = skimage.data.astronaut()[::4, ::4]
    Image.fromarray(person[:, 2:]).save("person.png")
    Image.fromarray(person[:, :-2]).save("next.png")
    Image.fromarray(skimage.data.page()).save("page.png")
    return tmp_path


@pytest.fixture
def scores(capsys):
    """Give a function that returns what `eval.py LINE --json` prints."""

    def evaluate(model, line):
        capsys.readouterr()
        run(model, "eval", f"{line} --json")
        return json.loads(capsys.readouterr().out)

    return evaluate
