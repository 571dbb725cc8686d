import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from scans.synthetic_microscopes import czi, lif

from nestseg.errors import InputError
from nestseg.formats import find_scans, mask_ending, read, read_channels

IMAGES = np.random.default_rng(0).integers(0, 60000, (2, 2, 3, 6, 8), np.uint16)
SPACING = (1e-4, 2e-4, 1e-3)


def ome(path, images):
    sizes = {"PhysicalSizeX": 100, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.2, "PhysicalSizeZ": 1}
    with tifffile.TiffWriter(path) as tiff:
        for image in images:
            metadata = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "Green"]}, **sizes}
            tiff.write(image, photometric="minisblack", metadata=metadata)
    return path


WRITERS = {
    "x.ome.tif": ome,
    "x.lif": lif,
    "x.LIF": lambda path, images: lif(path, [images]),
    "x.czi": czi,
    "x.CZI": partial(czi, compression=5),
    "x.Czi": partial(czi, compression=6),
    "x.cZi": partial(czi, pyramid=True),
    "x.czI": partial(czi, letters="VZ"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_image_of_a_file_is_a_scan_with_its_calibration_and_channels(tmp_path, name):
    path = WRITERS[name](tmp_path / name, IMAGES)
    sources = find_scans([tmp_path])
    assert [(source.name, mask_ending(source)) for source in sources] == [
        ("x_1", ".nii.gz"),
        ("x_2", ".nii.gz"),
    ]
    for source, image in zip(sources, IMAGES, strict=True):
        scan = source.read()
        np.testing.assert_array_equal(scan.array, image.T)
        assert scan.spacing == pytest.approx(SPACING) and scan.channel_names == ("DAPI", "Green")
        np.testing.assert_array_equal(source.read(channels="dapi").array, image[0].T)
    with pytest.raises(InputError, match="2 separate images"):
        read(path)


@pytest.mark.parametrize("name", ["x.ome.tif", "x.lif", "x.czi"])
def test_one_plane_is_a_picture_and_a_cut_file_is_refused(tmp_path, name):
    path = WRITERS[name](tmp_path / name, IMAGES[:1, :, :1].copy())
    (source,) = find_scans([tmp_path])
    assert (source.name, mask_ending(source), read(path).array.shape) == ("x", ".png", (6, 8, 2))
    assert read(path).pixel_spacing == pytest.approx((2e-4, 1e-4))
    content = path.read_bytes()
    for kept in (0.1, 0.5, 0.97):
        path.write_bytes(content[: int(kept * len(content))])
        with pytest.raises(InputError, match=name):
            find_scans([tmp_path])[0].read()


@pytest.mark.parametrize(
    ("known", "spacing"), [((True,) * 3, 3), ((True, True, False), 2), ((False,) * 3, 0)]
)
def test_nd2_positions_are_scans_and_its_default_size_is_no_calibration(
    tmp_path, monkeypatch, known, spacing
):
    """No free library writes ND2, so this stands in for the reader."""
    volume = SimpleNamespace(axesCalibrated=known)
    channels = [
        SimpleNamespace(volume=volume, channel=SimpleNamespace(name=name)) for name in ("DAPI", "GFP")
    ]
    file = SimpleNamespace(
        sizes={"P": 2, "Z": 3, "C": 2, "Y": 6, "X": 8},
        metadata=SimpleNamespace(channels=channels),
        voxel_size=lambda: (0.1, 0.2, 1.0),
        asarray=lambda position: IMAGES[position].swapaxes(0, 1)[None],
        is_rgb=False,
    )
    monkeypatch.setattr("nd2.ND2File", lambda path: nullcontext(file))
    (tmp_path / "x.nd2").touch()
    scan = find_scans([tmp_path])[1].read(channels="GFP")
    np.testing.assert_array_equal(scan.array, IMAGES[1, 1].T)
    assert scan.known_sizes == spacing and scan.spacing[:spacing] == pytest.approx(SPACING[:spacing])


def test_a_missing_reader_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "liffile", None)
    monkeypatch.delitem(sys.modules, "nestseg.formats.microscopes.leica", raising=False)
    lif(tmp_path / "x.lif", IMAGES)
    with pytest.raises(InputError, match=r"nestseg\[microscopy\]"):
        find_scans([tmp_path])[0].read()


def test_channels_are_chosen_by_number_or_name_among_many(tmp_path):
    values = np.arange(40, dtype=np.uint8)[:, None, None] * np.ones((6, 8), np.uint8)
    metadata = {"axes": "CYX", "Labels": [f"CD{n}" for n in range(40)]}
    tifffile.imwrite(path := tmp_path / "x.tif", values, imagej=True, metadata=metadata)
    scan = read_channels([path], channels="cd31, 2")
    assert (scan.array[0, 0].tolist(), scan.channel_names) == ([31, 1], ("CD31", "CD1"))
    for wrong in ("0", "41", "DAPI", ""):
        with pytest.raises(InputError, match=r"no channel.*2 \(CD1\)"):
            read_channels([path], channels=wrong)


def test_a_colour_table_in_imagej_only_tints_the_values(tmp_path):
    green = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    values = IMAGES[0, 0, 0].astype(np.uint8)
    tifffile.imwrite(tmp_path / "x.tif", values, imagej=True, colormap=green)
    np.testing.assert_array_equal(read(tmp_path / "x.tif").array, values)


@pytest.mark.parametrize(
    ("shape", "grid", "channels"),
    [
        ((64, 80, 2), (64, 80), 2),
        ((64, 80, 7), (64, 80), 7),
        ((5, 32, 40, 2), (40, 32, 5), 2),
        ((29, 21, 14), (14, 21, 29), 1),
    ],
)
def test_a_short_last_axis_of_a_plain_tiff_holds_channels(tmp_path, shape, grid, channels):
    values = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    tifffile.imwrite(tmp_path / "x.tif", values)
    scan = read(tmp_path / "x.tif")
    assert (scan.shape, scan.channels) == (grid, channels)
    np.testing.assert_array_equal(scan.array.swapaxes(0, 2) if scan.is_volume else scan.array, values)
