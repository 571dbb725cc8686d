import pytest

from nestseg.datasets.synthetic import write_synthetic
from nestseg.report.sections import Paragraph


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    """Synthetic `train` and `test` folders."""
    folder = tmp_path_factory.mktemp("pictures")
    write_synthetic(folder / "train", cases=6, seed=0, size=32)
    write_synthetic(folder / "test", cases=3, seed=1, size=32)
    return folder


@pytest.fixture(scope="session")
def tiny():
    """Plan fields for a run of a fraction of a second."""
    return {"width": 8, "depth": 1, "patch": (32, 32), "batch": 2, "steps": 2, "tune_finish": False}


@pytest.fixture
def no_run_reports(monkeypatch):
    """Each run's own page takes longer than its training, and is tested elsewhere."""
    monkeypatch.setattr("nestseg.report.run.evaluation_sections", lambda *_: [Paragraph("", "")])
