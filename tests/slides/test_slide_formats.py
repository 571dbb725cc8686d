import sys
from functools import partial

import numpy as np
import pytest
import tifffile
from slides.slide_files import dicom_slide, halved, ome_tiff, ome_zarr, svs

from nestseg.errors import InputError
from nestseg.formats import find_scans, read
from nestseg.formats.reading import open_slide

PIXELS = np.random.default_rng(0).integers(0, 256, (200, 280, 3), np.uint8)
WRITERS = {
    "a.svs": svs,
    "a.ome.tif": ome_tiff,
    "a.ome.zarr": ome_zarr,
    "a.zarr": partial(ome_zarr, version=3),
    "a": dicom_slide,
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_slide_is_one_scan_without_its_label_and_is_read_by_region_at_any_step(tmp_path, name):
    path = WRITERS[name](tmp_path / name, PIXELS)
    (source,) = find_scans([tmp_path])
    slide = source.slide()
    assert (source.name, slide.shape, len(slide.levels)) == ("a", (200, 280), 2)
    assert np.array_equal(read(path).array, PIXELS)
    assert np.array_equal(slide.region(np.s_[50:199, 63:130]).array, PIXELS[50:199, 63:130])
    coarse = slide.region(np.s_[10:90, 60:140], 2)
    assert np.array_equal(coarse.array, halved(PIXELS)[10:90, 60:140])
    assert coarse.pixel_spacing == pytest.approx((0.001, 0.001))
    means = halved(PIXELS).reshape(50, 2, 70, 2, 3).mean((1, 3))
    assert abs(slide.region(None, 4).array - means).max() <= 1


def test_a_zarr_volume_has_its_axes_and_voxel_size(tmp_path):
    scan = read(ome_zarr(tmp_path / "v.zarr", volume := PIXELS.T.copy(), "zyx"))
    assert np.array_equal(scan.array, volume.T)
    assert scan.spacing == pytest.approx((0.0005, 0.0005, 0.001))


@pytest.mark.parametrize(
    "options", [{}, {"compression": "zlib", "rowsperstrip": 7, "planarconfig": "separate"}]
)
def test_a_large_tiff_without_tiles_is_read_by_region_and_never_whole(tmp_path, monkeypatch, options):
    for module in ("scans.slide", "formats.tiff", "formats.slides"):
        monkeypatch.setattr(f"nestseg.{module}.MAX_PIXELS", 50_000)
    stored = np.moveaxis(PIXELS, 2, 0) if options else PIXELS
    tifffile.imwrite(path := tmp_path / "a.tif", stored, photometric="rgb", **options)
    assert np.array_equal(open_slide(path).region(np.s_[5:199, 9:80]).array, PIXELS[5:199, 9:80])
    with pytest.raises(InputError, match=r"slide of 280×200 pixels.*nestseg predict"):
        read(path)


def test_a_truncated_slide_is_refused(tmp_path):
    path = svs(tmp_path / "a.svs", PIXELS)
    path.write_bytes(path.read_bytes()[:90_000])
    with pytest.raises(InputError, match=r"a\.svs.*cut short"):
        open_slide(path)


@pytest.mark.parametrize(("name", "package"), [("a.zarr", "zarr"), ("a", "wsidicom")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, package):
    path = WRITERS[name](tmp_path / name, PIXELS)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf"{package}.*nestseg\[slides\]"):
        read(path)
