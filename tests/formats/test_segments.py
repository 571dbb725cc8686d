"""Masks with names, colours and overlaps: 3D Slicer, TIFF and one-hot channels."""

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
import tifffile
from mask_files import write_mask
from PIL import Image, ImageSequence
from scipy.spatial.transform import Rotation

from nestseg.errors import InputError
from nestseg.formats import read, read_labels, read_mask
from nestseg.labels import MaskClass, aligned
from nestseg.scans import Scan, align, shared_grid
from nestseg.scans.scan import LPS_TO_RAS, from_frames

CLASSES = [
    MaskClass(value=0),
    MaskClass(value=255, name="Läsion: a=b \\n\n中", colour=(1, 128, 254)),
    MaskClass(value=7, name="vein", colour=(9, 0, 0)),
]
ORGAN, TUMOUR, VEIN = REGIONS = np.zeros((3, 8, 9, 6), np.uint8)
ORGAN[1:7, 1:8, 1:5], TUMOUR[2:4, 2:4, 2:4], VEIN[3, 3:, 3] = 1, 1, 1
IMAGE = Scan(ORGAN, LPS_TO_RAS @ np.diag([1.0, 1, 2, 1]))


def random_scan(random, kind):
    shape, sizes = random.integers(5, 12, 3), 10 ** random.uniform(-6, 1) * random.uniform(1, 4, 3)
    if kind == "volume":
        affine = np.eye(4)
        affine[:3, :3] = (
            Rotation.from_rotvec(random.normal(size=3)).as_matrix() * sizes * random.choice([-1, 1], 3)
        )
        affine[:3, 3] = random.normal(0, 50, 3) * sizes
        return Scan(np.zeros(shape), affine)
    frames = np.zeros(shape if kind == "stack" else (1, *shape[1:]))
    return from_frames(frames, None if kind == "uncalibrated" else tuple(sizes[:2]), sizes[2])


def opened_elsewhere(path):
    """The voxels as (slices, rows, columns), and their size across and down."""
    if path.suffix == ".nrrd":
        image = SimpleITK.ReadImage(path)
        return SimpleITK.GetArrayFromImage(image), image.GetSpacing()[:2]
    with Image.open(path) as image:
        fields = dict(line.split("=") for line in image.tag_v2[270].split())
        unit = {"mm": 1, "micron": 1e-3, "nm": 1e-6}[fields.get("unit", "mm")]
        sizes = [unit / float(image.tag_v2[tag]) for tag in (282, 283)]
        return np.array([np.array(page) for page in ImageSequence.Iterator(image)]), sizes


@pytest.mark.parametrize("ending", ["seg.nrrd", "tif"])
@pytest.mark.parametrize("kind", ["picture", "uncalibrated", "stack", "volume"])
def test_any_mask_comes_back_with_its_names_colours_and_calibration(tmp_path, ending, kind):
    for seed in range(12):
        random = np.random.default_rng(seed)
        scan = random_scan(random, kind)
        labels = (random.integers(1, 3, scan.shape) * (random.random(scan.shape) < seed / 11)).astype(
            np.uint8
        )
        expected = np.array([0, 255, 7])[labels]
        mask = read_mask(write_mask(tmp_path / f"x.{ending}", labels, scan, CLASSES))
        np.testing.assert_array_equal(align(mask, scan), expected)
        assert list(read_labels(mask.source).classes) == CLASSES
        assert mask.spacing == (scan.spacing and pytest.approx(scan.spacing, rel=1e-6, abs=0))
        voxels, sizes = opened_elsewhere(mask.source)
        np.testing.assert_array_equal(voxels, expected.T if scan.is_volume else expected[None])
        np.testing.assert_allclose(
            sizes, scan.spacing[:2] if scan.is_volume else (scan.spacing or (1, 1))[::-1], 1e-6
        )


@pytest.mark.parametrize(("ending", "side"), [("seg.nrrd", 20), ("tif", 20)])
def test_touching_objects_keep_their_numbers_and_classes(tmp_path, ending, side):
    objects = np.arange(side * side).reshape(side, side)
    labels = np.where(objects, 1 + objects % 2, 0).astype(np.uint8)
    mask = read_mask(write_mask(tmp_path / f"x.{ending}", labels, Scan(labels), CLASSES, objects))
    np.testing.assert_array_equal(mask.array, objects)
    np.testing.assert_array_equal(opened_elsewhere(mask.source)[0][0], objects)
    np.testing.assert_array_equal(read_labels(mask.source).labels, labels)


def test_slicer_gets_0_for_a_white_background_and_nestseg_gets_it_back(tmp_path):
    classes, labels = [MaskClass(value=value) for value in (255, 128, 0)], ORGAN + TUMOUR
    path = write_mask(tmp_path / "x.seg.nrrd", labels, IMAGE, classes)
    np.testing.assert_array_equal(nrrd.read(str(path))[0] > 0, ORGAN)
    np.testing.assert_array_equal(align(read_mask(path), IMAGE), np.array([255, 128, 0])[labels])


def test_imagej_finds_the_colours_and_the_step(tmp_path):
    with tifffile.TiffFile(write_mask(tmp_path / "x.tif", ORGAN, IMAGE, CLASSES)) as tiff:
        assert (tiff.pages[0].colormap[:, 255] >> 8).tolist() == [1, 128, 254]
        assert (tiff.series[0].axes, tiff.imagej_metadata["spacing"]) == ("ZYX", 2)


def slicer(path, voxels, segments, origin=(0, 0, 0)):
    steps = np.vstack([np.full((voxels.ndim - 3, 3), np.nan), np.diag([1, 1, 2])])
    header = {"space": "LPS", "space directions": steps, "space origin": np.array(origin, float)}
    header |= {f"Segment{n}_{key}": text for n, each in enumerate(segments) for key, text in each.items()}
    nrrd.write(str(path), voxels, header)
    return read_mask(path)


@pytest.mark.parametrize("is_old", [False, True])
def test_cropped_layers_are_whole_segments(tmp_path, is_old):
    described = [
        {"Name": name} | ({} if is_old else {"Layer": n, "LabelValue": 1}) for n, name in enumerate("abc")
    ]
    mask = slicer(tmp_path / "x.seg.nrrd", REGIONS[:, 1:7, 1:, 1:5], described, (1, 1, 2))
    found = aligned(read_labels(mask.source), IMAGE)
    assert [each.name for each in found.classes[1:]] == ["a", "b", "c"]
    np.testing.assert_array_equal([found.mask(index) for index in (1, 2, 3)], REGIONS)
    np.testing.assert_array_equal(found.values, np.select([VEIN > 0, TUMOUR > 0], [3, 2], ORGAN.astype(int)))


def test_crops_of_one_slice_or_one_voxel_are_placed_and_strays_are_refused(tmp_path):
    path, described = tmp_path / "x.seg.nrrd", [{"Name": "a", "LabelValue": 1}]
    np.testing.assert_array_equal(align(slicer(path, VEIN[3:4, 3:, 3:4], described, (3, 3, 6)), IMAGE), VEIN)
    assert not align(slicer(path, VEIN[:1, :1, :1], described, (0.5, 99, 0)), IMAGE).any()
    for origin, cause in (((0.5, 0, 0), "shifted"), ((3, 0, 0), "outside"), ((-50, 0, 0), "outside")):
        with pytest.raises(InputError, match=cause):
            align(slicer(path, ORGAN, described, origin), IMAGE)


def test_two_crops_share_a_grid_that_holds_both(tmp_path):
    one = slicer(tmp_path / "a.seg.nrrd", TUMOUR[2:4, 2:4, 2:4], [], (2, 2, 4))
    other = slicer(tmp_path / "b.seg.nrrd", VEIN[3:4, 3:, 3:4], [], (3, 3, 6))
    for grid in (shared_grid(one, other), shared_grid(other, one)):
        placed = align(one, grid), align(other, grid)
        assert (placed[0].sum(), placed[1].sum(), (placed[0] & placed[1]).sum()) == (8, 6, 1)


@pytest.mark.parametrize("on", [1, 255])
@pytest.mark.parametrize("has_background", [False, True])
def test_one_hot_channels_cannot_be_taken_for_colours(tmp_path, on, has_background):
    channels = np.stack([~REGIONS.any(axis=0)] * has_background + [*REGIONS], -1) * np.uint8(on)
    nibabel.Nifti1Image(channels, IMAGE.affine).to_filename(tmp_path / "x.nii")
    tifffile.imwrite(
        tmp_path / "x.tif", channels.transpose(2, 3, 1, 0), imagej=True, metadata={"axes": "ZCYX"}
    )
    for name in ("x.nii", "x.tif"):
        np.testing.assert_array_equal(
            read_labels(tmp_path / name).array, channels if has_background else channels > 0
        )


def test_more_one_hot_channels_than_an_image_may_have(tmp_path):
    labels = np.arange(60).reshape(3, 4, 5) % 30
    nibabel.Nifti1Image(np.eye(30, dtype=np.float32)[labels], np.eye(4)).to_filename(tmp_path / "x.nii")
    np.testing.assert_array_equal(read_mask(tmp_path / "x.nii").array.argmax(-1), labels)


def test_a_segment_that_was_added_or_renamed_in_slicer_counts(tmp_path):
    path = write_mask(
        tmp_path / "x.seg.nrrd", ORGAN + TUMOUR, IMAGE, [MaskClass(value=0), MaskClass(value=4), CLASSES[2]]
    )
    voxels, header = nrrd.read(str(path))
    header |= {"Segment1_Name": "artery", "Segment2_Name": "duct", "Segment2_LabelValue": 9}
    voxels[0, 0, 0] = 9
    nrrd.write(str(path), voxels, header)
    found = read_labels(path)
    assert [(each.value, each.name) for each in found.classes[1:]] == [(4, None), (7, "artery"), (9, "duct")]
    np.testing.assert_array_equal(found.values, voxels)


def test_a_huge_value_is_refused_before_a_table_is_made_for_it(tmp_path):
    with pytest.raises(InputError, match="values from 0 to 2,000,000,000"):
        slicer(tmp_path / "x.seg.nrrd", ORGAN * np.int32(2e9), [])


def test_the_label_table_in_a_nifti_names_its_values(tmp_path):
    image = nibabel.Nifti1Image(ORGAN * 5, IMAGE.affine)
    entries = "".join(
        f'<Label Key="{key}" Red="1.0" Green="0.5" Blue="0" Alpha="1"><![CDATA[{name}]]></Label>'
        for key, name in ((0, "???"), (1, "spleen"), (5, "liver & duct"))
    )
    table = f"<CaretExtension><LabelTable>{entries}</LabelTable></CaretExtension>"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, table.encode()))
    image.to_filename(tmp_path / "x.nii.gz")
    found = read_labels(tmp_path / "x.nii.gz")
    assert [each.name for each in found.classes] == [None, "spleen", "liver & duct"]
    assert found.classes[2].colour == (255, 128, 0) and np.array_equal(found.values, ORGAN * 5)


def test_slicers_own_layers_agree_with_itk(real_data):
    folder = real_data / "formats/slicer-seg-nrrd"
    image, itk = (
        read(folder / "CTChest4.nrrd"),
        SimpleITK.ReadImage(folder / "SegmentationOverlapping.seg.nrrd"),
    )
    layers = SimpleITK.GetArrayFromImage(itk).T
    found = aligned(read_labels(folder / "SegmentationOverlapping.seg.nrrd"), image)
    index_of = {each.name: index for index, each in enumerate(found.classes) if index}
    ribs = found.classes[index_of["ribs"]]
    assert len(index_of) == 8 and ribs.colour == (253, 232, 158) and "SCT^113197003^Rib" in ribs.code
    for number in range(8):
        name, layer, value = (
            itk.GetMetaData(f"Segment{number}_{key}") for key in ("Name", "Layer", "LabelValue")
        )
        np.testing.assert_array_equal(found.mask(index_of[name]), layers[int(layer)] == int(value))
