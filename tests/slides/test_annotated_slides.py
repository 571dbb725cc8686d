import numpy as np
import pytest
from inference.toy_models import toy_file
from slides.slide_files import annotations, svs

import nestseg
from nestseg.datasets import open_dataset
from nestseg.errors import InputError
from nestseg.scans.slide import Slide

SHAPES = [("cell", 20, 30, 30, 42), ("cell", 50, 50, 58, 60), ("cell", 310, 210, 320, 220)]
REGIONS = [("Region*", 10, 20, 90, 80), ("Region*", 70, 60, 120, 100), ("Region*", 300, 200, 360, 250)]


@pytest.fixture
def data(tmp_path):
    for seed, name in enumerate(["left", "right"]):
        picture = np.random.default_rng(seed).integers(0, 60, (300, 400), np.uint8)
        for _, left, top, right, bottom in [*SHAPES, ("not outlined", 200, 150, 210, 160)]:
            picture[top:bottom, left:right] = 200
        svs(tmp_path / f"data/images/{name}.svs", picture)
        annotations(tmp_path / f"data/masks/{name}.geojson", SHAPES + REGIONS)
    return tmp_path / "data"


def test_only_annotated_regions_are_read_and_a_slide_is_one_group(data, monkeypatch):
    boxes, pixels = [], Slide.pixels
    monkeypatch.setattr(
        Slide, "pixels", lambda slide, box, step: boxes.append(box) or pixels(slide, box, step)
    )
    dataset = open_dataset(data)
    assert [case.name for case in dataset.cases[:2]] == ["left_x10_y20", "left_x300_y200"]
    assert [case.group for case in dataset.cases] == [0, 0, 1, 1]
    assert sum((b[0].stop - b[0].start) * (b[1].stop - b[1].start) for b in boxes) == 2 * (110 * 80 + 60 * 50)
    image, mask = dataset.read(dataset.cases[0])
    assert np.array_equal(mask.labels > 0, image.array == 200)
    assert np.count_nonzero(~mask.unlabelled) == 80 * 60 + 50 * 40 - 20 * 20


def test_one_class_without_a_region_has_no_background(data):
    annotations(data / "masks/left.geojson", SHAPES)
    with pytest.raises(InputError, match=r"left\.geojson.*Region\*"):
        open_dataset(data)


@pytest.mark.parametrize("kind", ["as-input", "tiff"])
def test_predictions_are_scored_in_the_regions_and_measured_all_over(cli, data, tmp_path, kind):
    nestseg.predict(
        toy_file(tmp_path / "m.onnx", tile=512), data / "images", out := tmp_path / "out", format=kind
    )
    scored = cli("evaluate", out, data, "--json")
    assert scored.status == 0, scored.err
    assert '"dice":1.0' in "".join(scored.out.split()).replace('{"mean":', "")
    assert [row["count"] for row in nestseg.measure(data / "images", out).cases] == [4, 4]


def test_annotations_are_measured_in_the_slides_coordinates(data):
    found = nestseg.measure(data / "images/left.svs", data / "masks/left.geojson")
    last = max(found.objects, key=lambda row: row["x"])
    assert (last["x"], last["y"], last["area"], last["mean_intensity"]) == (157.25, 107.25, 25, 200)
    assert [row["count"] for row in found.regions] == [3, 2, 0, 1]
