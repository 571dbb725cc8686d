import pytest
from inference.toy_models import save, square, toy_file


@pytest.fixture
def model(tmp_path):
    return toy_file(tmp_path / "bright.onnx")


@pytest.fixture
def pictures(tmp_path):
    """a.png, b.png and c.png, whose squares have sides 3, 4 and 5."""
    for side, name in enumerate("abc", start=3):
        save(tmp_path / "pictures" / f"{name}.png", square(side=side))
    return tmp_path / "pictures"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
