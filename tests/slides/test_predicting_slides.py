import csv
import json

import numpy as np
import pytest
import tifffile
from inference.toy_models import CORES_AND_RIMS, toy_file
from scipy import ndimage
from skimage.draw import disk
from slides.slide_files import annotations, ome_zarr, svs

import nestseg
from nestseg.errors import InputError
from nestseg.formats import read, read_outlines
from nestseg.labels.numbering import shared_pixels, sizes_of
from nestseg.outlines.limits import LIMITS
from nestseg.slides import segmenting
from nestseg.slides.blocks import Layout


def cells(shape=(330, 410), seed=0, count=90, has_ring=True):
    """Bright cores with rims, some touching, and a ring that is wider than any block."""
    random, grid = np.random.default_rng(seed), np.indices(shape).T
    distances = [
        np.linalg.norm(grid - centre, axis=-1).T for centre in random.random((count, len(shape))) * shape
    ]
    nearest = np.min(distances, 0)
    ring = abs(np.linalg.norm(grid - np.divide(shape, 2), axis=-1).T - max(shape) / 3) < 3
    return np.where((nearest < 5) | (ring & has_ring), 200, np.where(nearest < 7, 100, 0)).astype(np.uint8)


def rows(file):
    return list(csv.DictReader(file.open()))


def object_f1(one, other):
    first, second, counts = shared_pixels(one, other)
    matched = np.count_nonzero(3 * counts > sizes_of(one)[first] + sizes_of(other)[second])
    return 2 * matched / (np.count_nonzero(sizes_of(one)) + np.count_nonzero(sizes_of(other)))


@pytest.fixture
def model(tmp_path):
    return toy_file(tmp_path / "m.onnx", lines=CORES_AND_RIMS, separates_objects=True, tile=512)


@pytest.fixture
def blocks(monkeypatch):
    def of(side, margin=16):
        monkeypatch.setattr(segmenting, "_layout", lambda f: Layout([side] * len(f), [margin] * len(f)))

    monkeypatch.setattr(segmenting, "ONE_BLOCK", 0)
    of(96)
    return of


@pytest.mark.parametrize("side", [53, 96, 200])
@pytest.mark.parametrize("finds_objects", [True, False])
def test_each_object_is_counted_once_and_whole_wherever_the_seams_fall(
    tmp_path, model, blocks, side, finds_objects
):
    blocks(side)
    model = model if finds_objects else toy_file(tmp_path / "classes.onnx", tile=512)
    slide, out = svs(tmp_path / "in/a.svs", cells(seed=side)), tmp_path / "out"
    nestseg.predict(model, slide, out, format="tiff")
    whole = nestseg.load(model).analyse(scan := read(slide)).segmentation
    drawn = read_outlines(out / "a.geojson")[0].segmentation(scan)
    assert np.array_equal(drawn.labels, whole.labels)
    assert object_f1(drawn.numbered().objects, whole.numbered().objects) >= 0.99
    with tifffile.TiffFile(out / "a.ome.tif") as tiff:
        assert np.array_equal(tiff.asarray(), drawn.objects if finds_objects else whole.values)
        assert np.array_equal(tiff.asarray(level=1), tiff.asarray()[::4, ::4])
    columns = ("area", "x", "y", "perimeter", "diameter", "mean_intensity")
    found = rows(out / "objects.csv")
    expected = nestseg.measure(scan, drawn).objects
    assert np.allclose(
        *(sorted([float(row[c]) for c in columns] for row in each) for each in (found, expected)), atol=1e-3
    )
    assert sum(row["on_border"] == "yes" for row in found) == sum(
        row["on_border"] == "yes" for row in expected
    )


def test_an_object_too_large_to_hold_keeps_its_exact_area(tmp_path, blocks, monkeypatch):
    monkeypatch.setattr("nestseg.slides.run.LARGEST_OBJECT", 150**2)
    picture = cells(count=1)
    nestseg.predict(
        toy_file(tmp_path / "m.onnx", tile=512), svs(tmp_path / "in/a.svs", picture), tmp_path / "out"
    )
    ring = max(rows(tmp_path / "out/objects.csv"), key=lambda row: float(row["area"]))
    assert float(rows(tmp_path / "out/cases.csv")[0]["area"]) == np.count_nonzero(picture > 100) / 4
    assert (float(ring["x"]), float(ring["y"])) == pytest.approx((410 / 4, 330 / 4), abs=1)


def test_glass_is_skipped_and_the_density_is_that_of_the_tissue(tmp_path, blocks, monkeypatch):
    picture = np.full((800, 960, 3), 240, np.uint8)
    picture[:160, :240] = 180
    picture[40:50, 40:50] = picture[100:110, 200:210] = 20
    seen, labels = [], segmenting.SlideSegmenter.labels
    monkeypatch.setattr(segmenting.SlideSegmenter, "labels", lambda *given: seen.append(1) or labels(*given))
    dark = toy_file(tmp_path / "m.onnx", lines=((0, 0), (-10, 0)), tile=512)
    nestseg.predict(dark, svs(tmp_path / "in/a.svs", picture), tmp_path / "out")
    (row,) = rows(tmp_path / "out/regions.csv")
    assert len(seen) == 6
    assert (row["region"], row["count"], float(row["region_area"])) == ("tissue", "2", 80 * 120)
    assert float(row["density"]) == pytest.approx(2 / (0.08 * 0.12))


def test_regions_keep_the_objects_whose_centres_they_hold(cli, tmp_path, model, blocks):
    slide = svs(tmp_path / "in/a.svs", cells(has_ring=False))
    nestseg.predict(model, slide, tmp_path / "all")
    region = annotations(tmp_path / "r.geojson", [("Tumor", 0, 0, 120, 100), ("Stroma", 300, 200, 400, 330)])
    assert cli("predict", model, slide, "--out", tmp_path / "out", "--region", region).status == 0
    every = [(float(row["x"]), float(row["y"]), row["area"]) for row in rows(tmp_path / "all/objects.csv")]
    tumour = [area for x, y, area in every if x < 59.75 and y < 49.75]
    found = {row["region"]: row for row in rows(tmp_path / "out/regions.csv")}
    assert sorted(
        row["area"] for row in rows(tmp_path / "out/objects.csv") if row["region"] == "Tumor"
    ) == sorted(tumour)
    assert float(found["Tumor"]["density"]) == pytest.approx(len(tumour) / (0.06 * 0.05))
    assert int(found["tissue"]["count"]) == len(tumour) + int(found["Stroma"]["count"]) < len(every)


def test_a_damaged_tile_is_named_and_the_work_before_it_is_kept(tmp_path, model, blocks, monkeypatch):
    good, bad = (svs(tmp_path / f"in/{name}.svs", cells()) for name in "ab")
    with tifffile.TiffFile(bad) as tiff, bad.open("r+b") as stream:
        stream.seek(tiff.pages[0].dataoffsets[-3])
        stream.write(bytes(9))
    monkeypatch.setattr(segmenting, "sample_tissue", lambda slide, *_: [slide.pixels(np.s_[0:64, 0:64])] * 2)
    with pytest.raises(InputError, match=r"b\.svs: has a damaged tile at x=256, y=320"):
        nestseg.predict(model, tmp_path / "in", tmp_path / "out")
    assert [file.name for file in (tmp_path / "out").glob("*.geojson")] == ["a.geojson"]
    bad.write_bytes(good.read_bytes())
    seen, labels = [], segmenting.SlideSegmenter.labels
    monkeypatch.setattr(segmenting.SlideSegmenter, "labels", lambda *given: seen.append(1) or labels(*given))
    first, second = nestseg.predict(model, tmp_path / "in", tmp_path / "out")
    assert 0 < len(seen) <= 4
    assert first.read_bytes() == second.read_bytes()
    count = len(json.loads(first.read_text())["features"])
    assert [row["case"] for row in rows(tmp_path / "out/objects.csv")] == ["a"] * count + ["b"] * count
    assert not list((tmp_path / "out/.nestseg/blocks").iterdir())


def test_the_level_suits_the_model_which_needs_a_pixel_size(tmp_path, blocks):
    model = toy_file(tmp_path / "m.onnx", tile=512, recipe={"pixel_size": (0.001, 0.001)})
    slide = svs(tmp_path / "in/a.svs", picture := cells(), mpp=None)
    with pytest.raises(InputError, match=r"states no pixel size.*--pixel-size"):
        nestseg.predict(model, slide, tmp_path / "out")
    nestseg.predict(model, slide, tmp_path / "out", pixel_size="0.5um", format="tiff")
    coarse = (picture[::2, ::2] > 100).repeat(2, 0).repeat(2, 1)
    assert np.array_equal(tifffile.imread(tmp_path / "out/a.ome.tif") > 0, coarse)
    assert float(rows(tmp_path / "out/cases.csv")[0]["area"]) == np.count_nonzero(coarse) / 4


@pytest.mark.parametrize("options", [{"volume": True, "dims": 3}, {}])
def test_a_volume_is_the_same_in_blocks_as_whole(tmp_path, blocks, monkeypatch, options):
    model = toy_file(tmp_path / "m.onnx", lines=CORES_AND_RIMS, separates_objects=True, tile=96, **options)
    volume = np.zeros((50, 70, 90), np.uint8)
    for z, y, x in np.ndindex(3, 4, 5):
        volume[16 * z + 2 :, 17 * y + 2 :, 17 * x + 2 :][:9, :10, : 6 + x] = 200
    path = ome_zarr(tmp_path / "in/v.zarr", volume, "zyx")
    (whole,) = nestseg.predict(model, path, tmp_path / "whole")
    blocks(20, 4)
    monkeypatch.setattr("nestseg.scans.slide.LARGE_VOLUME", 1000)
    (mask,) = nestseg.predict(model, path, tmp_path / "out")
    assert object_f1(read(mask).array, read(whole).array) == 1
    tables = (rows(tmp_path / name / "objects.csv") for name in ("whole", "out"))
    assert np.allclose(
        *(sorted([float(row[c]) for c in ("volume", *"xyz")] for row in each) for each in tables)
    )


def test_a_small_pyramidal_tiff_also_gets_a_plain_mask(tmp_path, model):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        tiff.write(cells(), subifds=1, tile=(64, 64))
        tiff.write(cells()[::2, ::2], subfiletype=1, tile=(64, 64))
    (mask,) = nestseg.predict(model, path, tmp_path / "out")
    assert object_f1(read(mask).array, nestseg.load(model).predict(path)) == 1
    assert (mask.name, mask.with_suffix(".geojson").exists()) == ("a.png", True)


def stained_nuclei(side=1000):
    """Many are faint, so that the least change to the network's input changes what it finds."""
    random = np.random.default_rng(0)
    darkness = ndimage.gaussian_filter(random.normal(size=(side, side)), 2) * 0.5
    for y, x, radius, shade in random.uniform((0, 0, 6, 0.05), (side, side, 11, 0.6), (700, 4)):
        darkness[disk((y, x), radius, shape=darkness.shape)] += shade
    return (
        (ndimage.gaussian_filter(darkness, 1)[..., None] * (-170, -170, -90) + (205, 165, 195))
        .clip(0, 255)
        .astype("u1")
    )


def test_nuclei_finds_the_same_in_blocks_as_in_the_whole_picture(tmp_path, monkeypatch):
    monkeypatch.setattr("nestseg.slides.settled.STRIDE", 192)
    monkeypatch.setattr(segmenting, "LARGE_PICTURE", 0)
    monkeypatch.setattr(segmenting, "ONE_BLOCK", 0)
    whole = nestseg.load("nuclei").predict(picture := stained_nuclei())
    assert whole.max() > 300
    for tiles in (2, 3):
        monkeypatch.setattr(segmenting, "TILES_IN_BLOCK", tiles)
        slide = svs(tmp_path / "in/a.svs", picture)
        nestseg.predict("nuclei", slide, out := tmp_path / str(tiles), format="tiff")
        assert object_f1(tifffile.imread(out / "a.ome.tif"), whole) >= 0.99


def test_what_predict_wrote_is_measured_past_the_limits_of_outlines(tmp_path, model, blocks, monkeypatch):
    nestseg.predict(model, slide := svs(tmp_path / "in/a.svs", cells()), out := tmp_path / "out")
    monkeypatch.setattr("nestseg.formats.geojson.LINES_AT_ONCE", 7)
    monkeypatch.setitem(LIMITS, "points", 100)
    monkeypatch.setitem(LIMITS, "bytes", 1000)
    areas = [row["area"] for row in nestseg.measure(slide, out).objects]
    assert sorted(areas) == sorted(float(row["area"]) for row in rows(out / "objects.csv"))
    file = out / "a.geojson"
    file.write_bytes(b"".join(file.read_bytes().splitlines(True)[:-3]))
    with pytest.raises(InputError, match="damaged"):
        read_outlines(file)
