"""NRRD and MetaImage, against ITK's own reading of the same files."""

import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from nestseg import read
from nestseg.formats import ScanSource, mask_ending, read_labels, read_mask, write_array
from nestseg.scans import align

VALUES = np.arange(60, dtype=np.int16).reshape(5, 4, 3)


def assert_as_in_itk(path):
    scan, image = read(path), SimpleITK.ReadImage(path)
    np.testing.assert_array_equal(scan.array.swapaxes(0, 2), SimpleITK.GetArrayFromImage(image))
    for index in ((0, 0, 0), (1, 2, 3)):
        place = (scan.affine @ [*index, 1])[:3] * [-1, -1, 1]
        np.testing.assert_allclose(place, image.TransformIndexToPhysicalPoint(index), atol=1e-6)
    return scan


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint32, np.int64, np.float64])
@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd"])
@pytest.mark.parametrize(("channels", "compress"), [((), True), ((2,), False)])
def test_oblique_volumes_go_both_ways(tmp_path, ending, kind, channels, compress):
    random = np.random.default_rng(0)
    image = SimpleITK.GetImageFromArray(
        random.integers(99, size=(5, 4, 3, *channels)).astype(kind), bool(channels)
    )
    image.SetDirection(Rotation.from_rotvec(random.normal(size=3)).as_matrix().ravel())
    image.SetSpacing(random.uniform(0.5, 3, 3))
    image.SetOrigin(random.normal(0, 100, 3))
    SimpleITK.WriteImage(image, tmp_path / f"x.{ending}", compress)
    scan = assert_as_in_itk(tmp_path / f"x.{ending}")
    for target in (tmp_path / "out.nrrd", tmp_path / "out.mha"):
        write_array(target, scan.array, scan)
        written = assert_as_in_itk(target)
        np.testing.assert_array_equal(written.array, scan.array)
        np.testing.assert_allclose(written.affine, scan.affine, atol=1e-9)


@pytest.mark.parametrize(
    "geometry",
    [
        *(
            f"space: {space}\nspace directions: (0,2,0) (1,0,0) (0,0,-3)\nspace origin: (4,5,6)"
            for space in ("RAS", "left-anterior-superior", "LPS", "scanner-xyz")
        ),
        "spacings: 1 2 3",
        "content: no geometry",
    ],
)
def test_nrrd_as_other_programs_write_it(tmp_path, geometry):
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 3 4 5\nendian: big\nencoding: raw\n{geometry}\n\n"
    (tmp_path / "x.nrrd").write_bytes(header.encode() + VALUES.astype(">i2").tobytes())
    assert_as_in_itk(tmp_path / "x.nrrd")


@pytest.mark.parametrize(
    ("fields", "content"),
    [
        ("ElementByteOrderMSB = True\nElementSize = 1 2 3", VALUES.astype(">i2").tobytes()),
        ("Position = 4 5 6\nOrientation = 0 1 0 -1 0 0 0 0 1", VALUES.tobytes()),
        ("HeaderSize = -1", b"another header" + VALUES.tobytes()),
        ("HeaderSize = 3", b"abc" + VALUES.tobytes()),
        ("BinaryData = False", " ".join(map(str, VALUES.flat)).encode() + b"\n"),
    ],
)
def test_metaimage_as_other_programs_write_it(tmp_path, fields, content):
    header = f"NDims = 3\nDimSize = 3 4 5\n{fields}\nElementType = MET_SHORT\nElementDataFile = x.raw\n"
    (tmp_path / "x.mhd").write_text(header, newline="\r\n")
    (tmp_path / "x.raw").write_bytes(content)
    assert_as_in_itk(tmp_path / "x.mhd")


@pytest.mark.parametrize("ending", ["nrrd", "mha"])
def test_a_fourth_axis_is_channels_and_a_colour_picture_keeps_its_rows(tmp_path, ending):
    SimpleITK.WriteImage(
        SimpleITK.GetImageFromArray(np.stack([VALUES, -VALUES]), False), tmp_path / f"4.{ending}"
    )
    np.testing.assert_array_equal(read(tmp_path / f"4.{ending}").array, np.stack([VALUES.T, -VALUES.T], -1))
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VALUES, True), tmp_path / f"2.{ending}")
    np.testing.assert_array_equal(read(tmp_path / f"2.{ending}").array, VALUES)


def test_segments_keep_their_accents(tmp_path):
    start = "NRRD0004\ntype: uchar\nencoding: raw\n"
    names = "Segment0_LabelValue:=1\nSegment0_Name:=Lésion"
    (tmp_path / "x.nrrd").write_bytes(f"{start}dimension: 3\nsizes: 2 2 2\n{names}\n\n".encode() + bytes(8))
    assert read_labels(tmp_path / "x.nrrd").classes[1].name == "Lésion"


@pytest.mark.parametrize(
    ("sizes", "field", "axes"),
    [
        ((3, 4, 5, 6), "kinds: time domain domain domain", "XYZT"),
        ((4, 5, 6, 3), 'kinds: domain domain domain list\nlabels: "" "" "" "time"', "XYZT"),
        ((4, 5, 3), "kinds: space space time", "XYT"),
    ],
)
def test_an_axis_of_time_is_time(tmp_path, sizes, field, axes):
    array, path = np.arange(np.prod(sizes), dtype=np.uint8).reshape(sizes), tmp_path / "x.nrrd"
    header = (
        f"NRRD0004\ntype: uchar\nencoding: raw\ndimension: {len(sizes)}\nsizes: {' '.join(map(str, sizes))}"
    )
    path.write_bytes(f"{header}\n{field}\n\n".encode() + array.tobytes("F"))
    scan = read(path)
    assert scan.axes == axes
    np.testing.assert_array_equal(scan.array, np.moveaxis(array, sizes.index(3), -1))
    mask = read_mask(write_array(tmp_path / f"mask{mask_ending(ScanSource('x', (path,)))}", scan.array, scan))
    assert mask.axes == axes
    np.testing.assert_array_equal(align(mask, scan), scan.array)
