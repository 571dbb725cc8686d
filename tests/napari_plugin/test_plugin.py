"""The plugin in a real napari, on a virtual screen."""

import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from inference.toy_models import THREE_BANDS, save, square, toy_file

import nestseg
from nestseg.datasets import open_dataset
from nestseg.formats.registry import SCAN_ENDINGS

MANIFEST = Path(nestseg.__file__).parent / "napari_plugin" / "napari.yaml"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Xvfb is Linux's")


@pytest.fixture(scope="module")
def window(tmp_path_factory):
    assert shutil.which("Xvfb"), "Install xvfb: napari needs OpenGL, which Qt's offscreen platform lacks"
    # Qt ends the process if it loses its screen, so the screen stays until this process has left it.
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-terminate", "5"]
    screen = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISPLAY", f":{screen.stdout.readline().strip()}")
        patch.setenv("QT_QPA_PLATFORM", "xcb")
        for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("napari")))
        import napari

        yield (viewer := napari.Viewer(show=False))
        viewer.close()


@pytest.fixture
def viewer(window):
    window.layers.clear()
    return window


def predict(viewer, model):
    from qtpy.QtWidgets import QApplication

    widget = viewer.window.add_plugin_dock_widget("nestseg", "Predict")[1]
    widget.model.value = model
    widget.button.native.click()
    deadline = time.monotonic() + 60
    while not widget.button.enabled and time.monotonic() < deadline:
        QApplication.processEvents()
        time.sleep(0.01)
    return widget.status.value


def learned(folder):
    dataset = open_dataset(folder)
    return dataset.read(dataset.cases[0])[1]


def test_the_manifest_is_valid_and_names_every_format(window):
    from npe2 import PluginManifest

    manifest = PluginManifest.from_file(MANIFEST)
    manifest.validate_imports()
    assert set(manifest.contributions.readers[0].filename_patterns) == {f"*{each}" for each in SCAN_ENDINGS}


def test_a_volume_is_opened_to_scale_predicted_corrected_and_learned_from(viewer, tmp_path, monkeypatch):
    import nibabel

    array = np.repeat(square()[..., None], 6, 2)
    (tmp_path / "images").mkdir()
    nibabel.save(
        nibabel.Nifti1Image(array, np.diag([-0.5, 0.75, 3, 1])), file := tmp_path / "images" / "a.nii.gz"
    )
    (image,) = viewer.open(file, plugin="nestseg")
    assert image.data.shape == (6, 30, 20) and list(image.scale) == [3, 0.75, 0.5]

    threads, analyse = [], nestseg.Model.analyse
    monkeypatch.setattr(
        nestseg.Model,
        "analyse",
        lambda *a, **k: threads.append(threading.current_thread()) or analyse(*a, **k),
    )
    assert predict(viewer, toy_file(tmp_path / "toy.onnx", volume=True)) == "Done."
    assert threads and threading.main_thread() not in threads
    mask = viewer.layers["a mask"]
    assert np.array_equal(mask.data, image.data > 0) and list(mask.scale) == [3, 0.75, 0.5]

    mask.data[1, 20:25, 10:12], array[10:12, 20:25, 1] = 1, 200
    viewer.layers.save(str(tmp_path / "masks" / "a.nii.gz"), selected=True, plugin="nestseg")
    assert np.array_equal(learned(tmp_path).labels, array > 0)


@pytest.mark.parametrize("kind", ["overlapping", "objects"])
def test_a_predicted_folder_opens_whole_and_keeps_its_corrections(viewer, kind, tmp_path):
    array = square() + square(at=(12, 20)) // 2
    options = {"lines": [(0, 0), (10, 10), (10, -10)], "overlapping": [[1], [2]]}
    if kind == "objects":
        options = {"lines": [*THREE_BANDS, (0, -99), (0, -99)], "separates_objects": True}
    model = toy_file(tmp_path / "toy.onnx", (0, 1, 2), **options)
    nestseg.predict(model, save(tmp_path / "images" / "a.png", array), tmp_path / "masks")
    first, second = viewer.open(tmp_path / "masks", plugin="nestseg")
    assert np.array_equal(first.data > 0, array > 0 if kind == "overlapping" else array == 100)
    assert np.array_equal(second.data > 0, array == 200)

    second.data[:] = 0
    second.data[:3, 25:] = first.data.max()
    viewer.layers.selection = {first}
    with pytest.raises(nestseg.InputError, match="Select all"):
        viewer.layers.save(str(tmp_path / "masks" / "a.png"), selected=True, plugin="nestseg")
    viewer.layers.save(str(tmp_path / "masks" / "a.png"), plugin="nestseg")
    found = learned(tmp_path)
    assert np.array_equal(found.mask(1), first.data > 0) and np.array_equal(found.mask(2), second.data > 0)
    assert found.has_objects == (kind == "objects")


def test_channels_are_layers_and_a_drawn_layer_is_saved(viewer, tmp_path):
    (tmp_path / "images").mkdir()
    stack, facts = np.tile(square(), (4, 2, 1, 1)), {"axes": "ZCYX", "unit": "um", "spacing": 2}
    tifffile.imwrite(
        file := tmp_path / "images" / "a.tif", stack, imagej=True, resolution=(4, 4), metadata=facts
    )
    layers = viewer.open(file, plugin="nestseg")
    assert len(layers) == 2 and np.allclose(layers[0].scale, [2e-3, 25e-5, 25e-5])
    viewer.add_labels((stack[:, 0] > 0).astype(np.uint8))
    viewer.layers.save(str(tmp_path / "masks" / "a.tif"), selected=True, plugin="nestseg")
    assert np.array_equal(learned(tmp_path).labels.T, stack[:, 0] > 0)


def test_the_widget_predicts_on_any_image_and_shows_what_is_wrong(viewer, tmp_path):
    assert "Select" in predict(viewer, "nuclei")
    viewer.add_image(square(), name="a", scale=(2, 3), translate=(5, 0))
    assert "does not exist" in predict(viewer, tmp_path / "none.zip")
    assert predict(viewer, toy_file(tmp_path / "toy.onnx")) == "Done."
    assert np.array_equal(viewer.layers["a mask"].extent.world, viewer.layers["a"].extent.world)
    assert np.array_equal(viewer.layers["a mask"].data, square() > 0)
