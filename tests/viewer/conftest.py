import nibabel
import numpy as np
import pytest
from PIL import Image
from safetensors.torch import save

from nestseg.inference.torch_engine import untrained_network
from nestseg.labels import MaskClass
from nestseg.model.description import Familiar, Finish, ModelDescription, Preprocessing, Tiling, Window
from nestseg.model.digests import DIGEST_METADATA, with_digest
from nestseg.model.run_folder import RunFolder, write_record
from nestseg.workflows.export import export


def blobs(rows=48, columns=80):
    """Two soft spots: a large one at the upper left, and a small one at the lower right."""
    y, x = np.mgrid[:rows, :columns]
    spots = (np.exp(-((y - cy) ** 2 + (x - cx) ** 2) / r**2) for cy, cx, r in ((16, 20, 11), (36, 62, 6)))
    return (255 * np.maximum(*spots)).astype(np.uint8)


def description(volume=False, **changes):
    return ModelDescription(
        network="ra-unet++",
        settings={"width": 4, "depth": 2, "stride": 1, "dropout": 0.0},
        classes=(MaskClass(value=0), MaskClass(value=255, name="<b>spot</b>")),
        preprocessing=Preprocessing(volume=volume, channels=1, windows=(Window(low=0, high=255),)),
        tiling=Tiling(size=(64, 64), multiple=(8, 8)),
        finish=Finish(offsets=(0.0, 0.4), temperature=1.5),
    ).model_copy(update=changes)


def bright_is_inside(model):
    """A network whose logits, and whose first gate, follow each pixel's own brightness."""
    network = untrained_network(model)
    weights = network.state_dict()
    for name, tensor in weights.items():
        if tensor.ndim == 4 or name.endswith("bias"):
            tensor.zero_()
    first_gate = ("rows.0.0.gates.0.from_skip", "rows.0.0.gates.0.attention")
    for layer in ("encoder.units.0.shortcut", "rows.0.1.unit.shortcut", *first_gate):
        weights[f"{layer}.0.weight"][0, 0] = 1
    weights["encoder.units.0.shortcut.1.bias"][0] = 3
    weights["heads.2.scores.weight"][1:, 0] = 4
    weights["heads.2.scores.bias"][1:] = -10  # a second class takes only the brightest
    weights["heads.2.scores.bias"][1] = -6
    return network


@pytest.fixture(scope="session")
def make_run(tmp_path_factory):
    """A run folder. A network with other settings has random weights."""

    def make(**changes):
        model, run = description(**changes), RunFolder(tmp_path_factory.mktemp("run"))
        network = untrained_network(model) if "settings" in changes else bright_is_inside(model)
        run.weights.write_bytes(with_digest(save(network.state_dict(), DIGEST_METADATA)))
        write_record(run.description, model)
        return run.path

    return make


@pytest.fixture(scope="session")
def picture_run(make_run):
    return make_run(familiar=Familiar(low=(50.0,) * 5, high=(60.0,) * 5))


@pytest.fixture(scope="session")
def exported(picture_run, tmp_path_factory):
    file = tmp_path_factory.mktemp("exported") / "spots.onnx"
    export(picture_run, file)
    return file


@pytest.fixture(scope="session")
def volume_run(make_run):
    return make_run(volume=True)


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(blobs()).save(tmp_path / "=1+1 <i>é.png")
    return tmp_path / "=1+1 <i>é.png"


@pytest.fixture
def volume(tmp_path):
    """The spots lie in two of nine thick slices. The large one is at the patient's right and front."""
    voxels = np.zeros((80, 48, 9), np.uint8)
    voxels[:, :, 6:8] = blobs().T[..., None]
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1.0, -2.0, 5.0, 1.0])), tmp_path / "head.nii.gz")
    return tmp_path / "head.nii.gz"
