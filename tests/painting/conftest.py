import nibabel
import numpy as np
import pytest
from painting.quick_learning import NearestBrightness
from PIL import Image

from nestseg.painting import model, snapshots
from nestseg.painting.project import Project


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(model, "new_trainer", lambda *_: NearestBrightness())
    monkeypatch.setattr(snapshots.SavedModel, "write", lambda *_: None)


@pytest.fixture
def picture():
    """A bright bar, a bright square and a dim square, on a dark ground of 40 × 60."""
    pixels = np.full((40, 60), 20, np.uint8)
    pixels[5:15, 5:35] = pixels[25:35, 5:15] = 220
    pixels[25:35, 40:50] = 150
    return pixels


@pytest.fixture
def pictures(tmp_path, picture):
    """In c, the shapes' grey lies halfway between the ground's and the bar's."""
    (folder := tmp_path / "images").mkdir()
    unclear = np.where(picture > 20, 120, picture)
    for name, pixels in {"a": picture, "b": picture[::-1], "c": unclear, "d": picture[:, ::-1]}.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


@pytest.fixture
def volumes(tmp_path, picture):
    """The picture lies in slices 2 to 5 of 9."""
    (folder := tmp_path / "volumes").mkdir()
    voxels = np.full((60, 40, 9), 20, np.uint8)
    voxels[:, :, 2:6] = picture.T[..., None]
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1.0, -1.0, 4.0, 1.0])), folder / "v.nii.gz")
    return folder


@pytest.fixture
def project(quick, pictures, tmp_path):
    return Project(pictures, tmp_path / "project", ["spot"])


@pytest.fixture
def strokes():
    """One on the bar, and one on the ground."""
    painted = np.full((40, 60), 255, np.uint8)
    painted[9:11, 8:30], painted[19:21, 8:30] = 1, 0
    return painted


@pytest.fixture
def taught(project, strokes):
    project.paint("a", strokes)
    project.learn(1)
    return project
