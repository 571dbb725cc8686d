"""The plugin's reader and writer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import napari
import numpy as np

from nestseg.datasets import companion_paths, open_predictions, write_legend
from nestseg.datasets.masks.declared import LEGEND, Legend
from nestseg.errors import InputError
from nestseg.formats import is_dicom_folder, is_scan_file, mask_format, read, scan_name, write_array
from nestseg.napari_plugin.layers import (
    PART,
    SCAN,
    LayerData,
    image_layers,
    labels_layers,
    scan_of,
    segmentation_of,
    shown,
)
from nestseg.scans import Scan
from nestseg.workflows.case_files import write_companions

MOST_CASES = 100


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    if isinstance(path, list):
        return None
    given = Path(path).absolute()
    folder = given if given.is_dir() else given.parent
    if (folder / LEGEND).is_file() or folder.name == "masks" or given.name.endswith(".seg.nrrd"):
        return _read_masks
    return _read_scan if is_scan_file(given) or (given.is_dir() and is_dicom_folder(given)) else None


def _read_scan(path: str) -> list[LayerData]:
    return image_layers(read(path), scan_name(Path(path)))


def _read_masks(path: str) -> list[LayerData]:
    masks, layers = open_predictions(Path(path), Path(path)), list[LayerData]()
    if len(masks.dataset.cases) > MOST_CASES:
        raise InputError(path, f"holds over {MOST_CASES} masks", "Open the files of those that you need")
    for case in masks.dataset.cases:
        found = masks.read(case)[2]
        if not found.grid.spacing:  # a PNG cannot say what its image does
            found = replace(found, grid=_open_scan(found.grid, case.name))
        own = labels_layers(found, case.name)
        layers += [(data, settings | {"visible": not layers}, kind) for data, settings, kind in own]
    return layers


def _open_scan(grid: Scan, name: str) -> Scan:
    """The scan of this shape that nestseg has opened, or of several the one of this name. Or else `grid`."""
    layers = viewer.layers if (viewer := napari.current_viewer()) else []
    scans = (layer.metadata.get(SCAN) for layer in layers if PART not in layer.metadata)
    alike = list(dict.fromkeys(scan for scan in scans if scan and scan.shape == grid.shape))
    named = [scan for scan in alike if scan.source and scan_name(scan.source) == name]
    return named[0] if named else alike[0] if len(alike) == 1 else grid


def write_masks(path: str, layers: Sequence[LayerData]) -> list[str]:
    """One case's mask, with the files that `predict` writes beside it."""
    target = Path(path)
    if len(layers) == 1 and PART not in layers[0][1]["metadata"]:
        drawn = scan_of(layers[0])
        grid = _open_scan(drawn, scan_name(target))
        return [str(write_array(target, shown(np.asarray(layers[0][0]), grid), grid))]
    mask, folder = segmentation_of(layers), target.parent
    legend = Legend(classes=mask.classes, numbers_objects=mask.has_objects and len(mask.classes) == 2)
    has_others = any(is_scan_file(file) and file != target for file in folder.glob("*"))
    if has_others and (folder / LEGEND).is_file():
        fits = Legend.model_validate_json((folder / LEGEND).read_bytes()) == legend
    else:
        fits = not has_others or (len(layers) == 1 and mask.unlabelled is None)
    if not fits:
        raise InputError(folder, "holds masks of other classes, or in another layout", "Save in a new folder")
    file = mask_format("as-input").write(target, mask)
    written, earlier = (
        write_companions(file, mask, legend.numbers_objects),
        companion_paths(file, mask.classes),
    )
    wholes = (each for own in earlier.classes.values() for each in own.parent.glob(f"{scan_name(own)}.*"))
    for stale in {earlier.instances, earlier.unlabelled, earlier.undrawn, *wholes} - set(written):
        stale.unlink(missing_ok=True)
    if not has_others:
        write_legend(folder, legend.classes, legend.numbers_objects)
    return [str(each) for each in (file, *written)]
