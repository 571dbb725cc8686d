"""All that a format can hold of a segmentation comes back, and what it cannot hold is named."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from random_segmentations import contents, random_segmentation
from scans.synthetic_dicom import ct_slice, enhanced, radiograph, save

from nestseg.errors import InputError
from nestseg.formats import (
    MASK_FORMATS,
    ScanSource,
    is_outline_file,
    read,
    read_labels,
    read_outlines,
    write_array,
)
from nestseg.labels import MaskClass, Segmentation, aligned
from nestseg.scans import Scan, align
from nestseg.scans.scan import from_pages

PLAIN = {
    "picture": ".png",
    "stack": ".tif",
    "nifti": ".nii.gz",
    "nrrd": ".nrrd",
    "metaimage": ".mha",
    "numpy": ".npy",
}
DICOM = ("series", "slice", "enhanced")
WITHOUT_UNDRAWN_SEGMENTS = ("slicer", "dicom-seg", "rtstruct")


def scan_of(kind, folder):
    if kind == "enhanced":
        return read(enhanced(folder / "scan.dcm", [2, 0, 4]))
    if kind == "radiograph":
        return read(radiograph(folder / "scan.dcm", np.zeros((11, 13), np.uint16)))
    if kind in DICOM:
        for k in range(4 if kind == "series" else 1):
            last = save(
                ct_slice(np.zeros((11, 13), np.int16), (5, -9, 2 * k), InstanceNumber=9 - k),
                folder / "ct" / f"{k}.dcm",
            )
        return read(folder / "ct" if kind == "series" else last)
    times, slices = {"picture": (1, 1), "film": (3, 1), "volumes in time": (2, 5)}.get(kind, (1, 5))
    pages = np.zeros((times, slices, 11, 13), np.uint8)
    scan = from_pages(pages, (0.5, 0.75), 2.0, None)
    return read(write_array(folder / f"scan{PLAIN.get(kind, '.tif')}", scan.array, scan))


def written(name, segmentation, folder):
    form, source = MASK_FORMATS[name], ScanSource("mask", (segmentation.grid.source,))
    return form.write(form.path(folder / "out", source), segmentation)


def read_back(path, scan):
    if is_outline_file(path):
        return read_outlines(path)[0].segmentation(scan)
    return aligned(read_labels(path), scan)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        (name, kind)
        for name in ("slicer", "tiff", "imagej", "geojson")
        for kind in ("picture", "stack", "film", "nifti", "series")
    ]
    + [(name, kind) for name in ("dicom-seg", "rtstruct") for kind in DICOM]
    + [("dicom-seg", "radiograph"), ("tiff", "volumes in time")],
)
def test_formats_of_segments(tmp_path, name, kind):
    scan = scan_of(kind, tmp_path)
    for seed in range(10):
        made = random_segmentation([seed, *(name + kind).encode()], scan)
        lost = MASK_FORMATS[name].cannot_hold(made)
        assert set(lost) == ({"overlaps"} if name == "tiff" and made.has_overlaps else set())
        expected = contents(made.flattened() if lost else made)
        if name in WITHOUT_UNDRAWN_SEGMENTS:  # they say so by having no segment for it
            expected["undrawn"] = set()
        assert contents(read_back(written(name, made, tmp_path), scan)) == expected


@pytest.mark.parametrize("kind", [*PLAIN, "series", "film", "volumes in time"])
def test_a_bare_mask_loses_exactly_what_it_names(tmp_path, kind):
    scan = scan_of(kind, tmp_path)
    for seed in range(25):
        made = random_segmentation(seed, scan)
        path = written("as-input", made, tmp_path)
        lost, mask = MASK_FORMATS["as-input"].cannot_hold(made, path), read_labels(path)
        array, classes = align(mask, scan), made.classes[1:]
        is_numbered = made.has_objects and len(classes) == 1
        assert np.array_equal(array, made.objects if is_numbered else made.values)
        has_colours = mask.palette is not None and all(mask.palette[c.value] == c.colour for c in classes)
        differs = {
            "overlaps": contents(made) != contents(made.flattened()),
            "objects": made.has_objects and not is_numbered,
            "unlabelled": made.unlabelled is not None,
            "undrawn": made.undrawn,
            "values": is_numbered and classes[0].value != 1,
            "names": classes[0].name,
            "colours": classes[0].colour and not has_colours,
            "codes": classes[0].code,
        }
        assert set(lost) == {part for part, is_lost in differs.items() if is_lost}


@pytest.mark.parametrize(
    "values", [(255, 128, 0), ((255, 255, 255), (255, 0, 0), (0, 0, 0)), (0, 300, 70_000)]
)
@pytest.mark.parametrize("name", [name for name in MASK_FORMATS if name != "as-input"])
def test_unusual_values_come_back(tmp_path, name, values):
    scan = scan_of("slice", tmp_path)
    labels = np.random.default_rng(0).integers(0, 3, scan.shape, np.uint8)
    made = Segmentation.from_labels(scan, [MaskClass(value=value) for value in values], labels)
    assert np.array_equal(read_back(written(name, made, tmp_path), scan).values, made.values)


@pytest.mark.parametrize("name", [name for name in MASK_FORMATS if name != "as-input"])
def test_a_scan_without_objects_still_has_its_classes(tmp_path, name):
    scan = scan_of("slice", tmp_path)
    classes, nothing = [MaskClass(value=0), MaskClass(value=4, name="cell")], np.zeros(scan.shape, np.uint8)
    found = read_back(
        written(name, Segmentation.from_labels(scan, classes, nothing, nothing), tmp_path), scan
    )
    assert found.has_objects and not found.objects.any()
    assert [(each.value, each.name) for each in found.classes] == [(0, None), (4, "cell")]


@pytest.mark.parametrize("name", ["slicer", "tiff", "imagej", "geojson"])
def test_a_thousand_classes_come_back_in_their_own_colours(tmp_path, name):
    labels = np.arange(1024, dtype=np.uint16).reshape(32, 32)
    scan = Scan(labels, source=tmp_path / "scan.png")
    made = Segmentation.from_labels(scan, [MaskClass(value=n) for n in range(1024)], labels)
    found = read_back(written(name, made, tmp_path), scan)
    assert np.array_equal(found.values, labels) and len({each.colour for each in found.classes}) == 1024


@pytest.mark.parametrize("name", ["slicer", "imagej", "geojson"])
def test_a_volume_in_time_is_refused_where_it_cannot_be_held(tmp_path, name):
    with pytest.raises(InputError, match=r"volume in time.*--format tiff"):
        written(name, random_segmentation(0, scan_of("volumes in time", tmp_path)), tmp_path)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dicom3tools")
@pytest.mark.parametrize(
    ("name", "kind"),
    [*((name, kind) for name in ("dicom-seg", "rtstruct") for kind in DICOM), ("dicom-seg", "radiograph")],
)
def test_dciodvfy_finds_no_error(tmp_path, name, kind):
    scan = scan_of(kind, tmp_path)
    full = random_segmentation(1, scan, overlaps=True, codes=True, names=True, objects=False)
    empty = replace(full, layers=(np.zeros(scan.shape, np.uint8),), unlabelled=None)
    for made in (full, random_segmentation(2, scan, objects=True, unlabelled=True, codes=False), empty):
        said = subprocess.run(["dciodvfy", written(name, made, tmp_path)], capture_output=True, check=False)
        lines = said.stderr.decode(errors="replace").splitlines()
        assert {"Segmentation", "RTStructureSet"} & set(lines)
        assert [line for line in lines if "Error" in line] == []
