"""The widget that predicts on the selected image."""

from dataclasses import replace
from pathlib import Path

import napari
from magicgui.widgets import Container, FileEdit, Label, LineEdit, PushButton
from napari.qt.threading import create_worker

from nestseg.inference.loading import ready_made
from nestseg.napari_plugin.layers import LayerData, labels_layers, scan_of
from nestseg.workflows.load import load

PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")


def predicted_layers(model: str, image: LayerData, channels: str) -> tuple[list[LayerData], str]:
    """They lie where the image does. The words say whether to trust them."""
    scan, settings = scan_of(image), image[1]
    found = load(model).analyse(scan, channels=channels or None)
    placement = {key: settings[key] for key in PLACEMENT}
    layers = labels_layers(replace(found.segmentation, grid=scan), settings["name"])
    unlike = f"Check it, as it is unlike the training data: {'; '.join(found.differences)}."
    return [
        (data, own | placement, kind) for data, own, kind in layers
    ], unlike if found.differences else "Done."


class PredictWidget(Container):
    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        kinds = (
            f"A run's or project's folder, an exported file, a package, or one of: {', '.join(ready_made())}"
        )
        self.model = FileEdit(label="Model", value=Path("nuclei"), tooltip=kinds)
        self.channels = LineEdit(
            label="Channels", tooltip="As --channels. Leave it empty for the model's own."
        )
        self.button, self.status = PushButton(text="Predict on the selected image"), Label()
        self.status.native.setWordWrap(True)
        self.button.clicked.connect(self._predict)
        super().__init__(widgets=[self.model, self.channels, self.button, self.status])

    def _predict(self) -> None:
        if not isinstance(layer := self._viewer.layers.selection.active, napari.layers.Image):
            self.status.value = "Select one image layer first."
            return
        self.button.enabled, self.status.value = False, "Predicting…"
        arguments = str(self.model.value), layer.as_layer_data_tuple(), self.channels.value.strip()
        create_worker(predicted_layers, *arguments, _connect={"returned": self._show, "errored": self._fail})

    def _show(self, result: tuple[list[LayerData], str]) -> None:
        self.button.enabled, self.status.value = True, result[1]
        added = [self._viewer.add_labels(data, **settings) for data, settings, _ in result[0]]
        self._viewer.layers.selection = set(added)

    def _fail(self, error: Exception) -> None:
        self.button.enabled, self.status.value = True, str(error)
