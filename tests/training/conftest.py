import shutil

import pytest
import torch
from training.tiny_runs import signal_at, train

from nestseg.datasets.synthetic import write_synthetic


@pytest.fixture(autouse=True)
def other_processes_take_the_processor(monkeypatch):
    torch.cuda.is_available()  # this process must find its card first
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    write_synthetic(folder := tmp_path_factory.mktemp("data"), cases=5, seed=0, size=24)
    return folder


@pytest.fixture(scope="session")
def unbroken(data, tmp_path_factory):
    """A finished run, which must be left as it is."""
    return train(data, tmp_path_factory.mktemp("unbroken")).path


@pytest.fixture
def finished(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "finished")


@pytest.fixture
def stopped(data, tmp_path):
    """A run that Ctrl-C stopped at step 3."""
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "stopped", callback=signal_at(3))
    return tmp_path / "stopped"


@pytest.fixture
def other_data(data, tmp_path):
    """The same, but for one mask."""
    masks = sorted((shutil.copytree(data, tmp_path / "other") / "masks").iterdir())
    shutil.copy(masks[0], masks[1])
    return tmp_path / "other"
