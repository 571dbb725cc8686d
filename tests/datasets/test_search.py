"""Every command finds the same cases, under names that let its tables be joined."""

import json

import numpy as np
import pytest
from PIL import Image
from scans.synthetic_dicom import series

from nestseg.datasets import DataOptions, open_dataset, open_masks, open_predictions, write_legend
from nestseg.datasets.layouts.finding import list_dataset
from nestseg.errors import InputError
from nestseg.formats import find_scans
from nestseg.labels import MaskClass


def names(dataset):
    return [case.name for case in dataset.cases]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.png", "{}_cp_masks.png"),
        ("{}/ct.png", "{}/label.png"),
        ("{}/ct.png", "{}/segmentations/liver.png"),
        ("train_images/{}.png", "train_masks/{}.png"),
        ("site/{}/visit/images/a.png", "site/{}/visit/masks/a.png"),
    ],
)
def test_measurements_and_scores_are_named_as_predictions_are(put, tmp_path, square, image, mask):
    for case in ("patient-0", "patient-1"):
        put(f"data/{image.format(case)}")
        put(f"data/{mask.format(case)}", square)
    data, out = tmp_path / "data", tmp_path / "out"
    predicted = [source.name for source in find_scans([data])]
    for name in predicted:
        put(f"out/{name}.png", square)
    write_legend(out, [MaskClass(value=0), MaskClass(value=255)], False)
    assert len(predicted) == len(open_dataset(data).cases) == 2
    assert names(open_masks(data, data)) == names(open_masks(data, out)) == predicted
    assert names(open_predictions(out, data).dataset) == predicted


def test_another_tools_objects_are_read_beside_their_pictures(put, tmp_path, objects):
    for count in (4, 5, 6):
        put(f"well{count}.tif")
        put(f"well{count}_cp_masks.png", objects(count))
    dataset = open_masks(tmp_path, tmp_path)
    assert [dataset.read(case)[1].objects.max() for case in dataset.cases] == [4, 5, 6]


def test_a_series_with_a_folder_of_structures_does_not_state_a_patient(put, tmp_path):
    for number, name in enumerate(("patient1_ED", "patient1_ES", "patient2_ED")):
        series(
            tmp_path / "images" / name,
            [0, 1 + number],
            PatientID="anonymous",
            SeriesInstanceUID=f"1.{number}",
        )
        put(f"masks/{name}/liver.nii", shape=(7, 5, 2))
    assert [case.patient for case in list_dataset(tmp_path, DataOptions()).cases] == [None] * 3


@pytest.mark.parametrize("has_palette", [False, True])
def test_cvats_label_map_names_the_classes(put, tmp_path, labels, has_palette):
    colours = np.uint8([(0, 0, 0), (250, 50, 83), (52, 209, 183)])
    mask = Image.fromarray(labels if has_palette else colours[labels])
    if has_palette:
        mask.putpalette(colours.tobytes())
    put("JPEGImages/a.jpg")
    put("SegmentationClass/a.png", mask)
    put("SegmentationObject/a.png", mask)
    put(
        "labelmap.txt",
        "# label:color_rgb:parts:actions\r\nbackground:0,0,0::\r\nleft lung:250,50,83::\r\ncœur:52,209,183::",
    )
    for dataset in (
        open_dataset(tmp_path),
        open_masks(tmp_path / "JPEGImages", tmp_path / "SegmentationClass"),
    ):
        sizes = dict(zip([item.name for item in dataset.classes], dataset.cases[0].class_counts, strict=True))
        assert sizes == {"background": 1606, "left lung": 460, "cœur": 238}


def test_a_format_that_is_not_read_is_named(put, tmp_path):
    put("images/a.mp4", "a film")
    for search in (open_dataset, lambda path: find_scans([path])):
        with pytest.raises(InputError, match=r"a\.mp4: is a video"):
            search(tmp_path)


def test_the_fingerprints_that_stopped_runs_keep_do_not_change(put, tmp_path, labels):
    """These are what nestseg gave at format version 3."""
    for at, name in enumerate("ab"):
        for data in ("values", "files"):
            put(f"{data}/images/{name}.png", labels * 50 + at)
        put(f"values/masks/{name}.png", labels)
        put(f"files/masks/{name}/organ.png", labels > 0)
    put("files/masks/a/lesion.png", labels == 2)
    put("values/dataset.json", json.dumps({"labels": {"background": 0, "liver's": 1, "ignore": 2}}))
    found = [open_dataset(tmp_path / data, DataOptions(unlabelled="missing")) for data in ("values", "files")]
    assert [dataset.earlier_fingerprint([0, 1]) for dataset in found] == [
        "1fe83259f91269cdf15a71acd35b0c1b",
        "735ac649332f6d1f2b98173a0cea7f89",
    ]
