"""The BioImage.IO packages that `export` writes, as bioimageio.core and nestseg run them."""

import zipfile

import numpy as np
import onnx
import pytest
from export.packages import foreign_package, through_core
from inference.toy_models import disc, toy_file
from scipy import ndimage

import nestseg
from nestseg.inference.exported import MODEL_KEY
from nestseg.labels.numbering import shared_pixels
from nestseg.model.description import ModelDescription, Window
from nestseg.scans.orientation import TURNS, axis_codes

KINDS = {
    "shrunk": {"recipe": {"scale": 0.4, "windows": [None]}, "tiling": {"averages_flips": True}},
    "of a fixed size": {"recipe": {"size": (24, 0), "channels": 3, "windows": [None] * 3}},
    "overlapping": {
        "values": (0, 1, 2, 3),
        "overlapping": [[3], [1, 2]],
        "finish": {"offsets": [0, 0.2, 0, -0.2]},
    },
    "objects": {"separates_objects": True},
    "slices": {
        "volume": True,
        "recipe": {"neighbours": 1, "axes": (1, 2, 0), "stored_as": "PIR", "windows": [None]},
        "tiling": {"skips_blank": True},
    },
    "3-D": {
        "volume": True,
        "dims": 3,
        "recipe": {"channels": 2, "windows": [Window(low=0, high=200), None], "stored_as": "PIR"}
        | {"spacing": (2, 1.5, 1), "pixel_size": (1, 1, 1)},
    },
}


def lopsided_file(path, tiling=None, **options):
    """A random 3-wide convolution, so that a wrong turn or shift of the image shows."""
    proto = onnx.load(toy_file(path, tile=256, **options))
    note = next(each for each in proto.metadata_props if each.key == MODEL_KEY)
    model = ModelDescription.parse(note.value, path)
    note.value = model.model_copy(update={"tiling": model.tiling.model_copy(update=tiling)}).model_dump_json()
    dims, channels = model.preprocessing.dims, model.preprocessing.network_channels
    weights = np.random.default_rng(0).standard_normal((model.outputs, channels, *[3] * dims), "f4")
    for old, new in zip(proto.graph.initializer, (weights, np.zeros(model.outputs, "f4")), strict=True):
        old.CopyFrom(onnx.numpy_helper.from_array(new, old.name))
    proto.graph.node[0].attribute.append(onnx.helper.make_attribute("pads", [1] * 2 * dims))
    onnx.save(proto, path)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_a_package_passes_its_test_and_gives_the_masks_of_predict(kind, tmp_path):
    from bioimageio.core import test_model as check

    file = lopsided_file(tmp_path / "model.onnx", **KINDS[kind])
    package, model = nestseg.export(file, tmp_path / "model.zip").path, nestseg.load(file)
    summary = check(package)
    assert summary.status == "passed", summary.format()

    recipe = model.description.preprocessing
    shape = (21, 30, 26) if recipe.volume else (67, 90)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((*shape, recipe.channels)), 1)
    array = (100 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    array[:7] = 0
    array = array if recipe.channels > 1 else array[..., 0]
    backwards_down_right = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    scan = nestseg.Scan(array, backwards_down_right if recipe.volume else None)
    expected = model.analyse(scan).segmentation
    found = through_core(package, array, ("xyz" if recipe.volume else "yx") + "c" * (recipe.channels > 1))
    for index in range(1, len(found)):
        mask = found[index] > 0.5
        assert 0.02 < mask.mean() < 0.98 and np.mean(mask == expected.mask(index)) > 0.997
    assert np.array_equal(nestseg.load(package).predict(scan), model.predict(scan))


def test_the_graph_separates_objects_drops_specks_and_votes_on_classes(tmp_path):
    array = np.zeros((64, 96), np.uint8)
    for centre, radius in (((20, 20), 12), ((20, 42), 12), ((45, 70), 12), ((50, 10), 1), ((0, 80), 2)):
        cone = 200 - 100 * np.linalg.norm(np.indices(array.shape).T - centre, axis=-1).T / radius
        array = np.maximum(array, cone * (cone >= 100)).astype(np.uint8)
    array[disc(array.shape, (45, 70), 10)] = 200
    lines, finish = [(0, 0), (10, 5), (20, -10), (10, -20)], {"speck_share": 0.25}
    options = {"tile": 128, "finish": finish, "separates_objects": True, "has_rims": False}
    file = toy_file(tmp_path / "model.onnx", (0, 1, 2), lines, **options)
    expected = nestseg.load(file).analyse(array).segmentation
    package = nestseg.export(file, tmp_path / "a.zip").path
    assert np.array_equal(through_core(package, array, "yx").argmax(0), expected.labels)
    assert expected.object_classes.tolist() == [0, 1, 1, 2]
    objects = through_core(package, array, "yx", output=1)[0].astype(int)
    shared = shared_pixels(objects, expected.objects)[2]
    assert objects.max() == 3 and np.sort(shared)[-3:].sum() > 0.98 * np.count_nonzero(objects)


def test_a_model_that_finds_nothing_and_one_of_a_fixed_tile_pass_too(tmp_path):
    from bioimageio.core import test_model as check

    blind = toy_file(tmp_path / "blind.onnx", lines=[(0, 9), (0, 0), (0, 0)], separates_objects=True)
    fixed = lopsided_file(tmp_path / "fixed.onnx", {"multiple": (256, 256)}, recipe={"scale": 0.7})
    for size in (proto := onnx.load(fixed)).graph.input[0].type.tensor_type.shape.dim[2:]:
        size.dim_value = 256
    onnx.save(proto, fixed)
    for file in (blind, fixed):
        summary = check(nestseg.export(file, file.with_suffix(".zip")).path)
        assert summary.status == "passed", summary.format()


def test_tiles_with_their_halo_leave_no_seams(tmp_path):
    file = lopsided_file(tmp_path / "model.onnx")
    array = np.random.default_rng(0).integers(200, size=(400, 300), dtype=np.uint8)
    found = through_core(nestseg.export(file, tmp_path / "a.zip").path, array, "yx", blocksize_parameter=1)
    assert np.mean((found.argmax(0) * 255 == nestseg.load(file).predict(array))[1:-1, 1:-1]) > 0.999


def test_the_card_has_the_scores_and_nothing_names_a_case_or_a_path(nested_run, squares, tmp_path):
    package = nestseg.export(nested_run, tmp_path / "model.zip").path
    with zipfile.ZipFile(package) as archive:
        card, everything = archive.read("README.md").decode(), b"".join(map(archive.read, archive.namelist()))
    assert "Dice 0." in card and "3 validation cases" in card and "not a medical device" in card
    assert not [
        word for word in ("patient1", squares.name, str(tmp_path.parent)) if word.encode() in everything
    ]
    image = squares / "images" / "patient1.png"
    assert np.array_equal(nestseg.load(package).predict(image), nestseg.load(nested_run.path).predict(image))


def test_only_our_own_package_is_overwritten_or_exported(tmp_path):
    file, theirs = toy_file(tmp_path / "toy.onnx"), foreign_package(tmp_path / "theirs.zip")
    ours = nestseg.export(lopsided_file(file), tmp_path / "ours.zip").path
    nestseg.export(file, ours, overwrite=True)
    assert (
        nestseg.load(nestseg.export(ours, tmp_path / "again.onnx")).description
        == nestseg.load(file).description
    )
    with pytest.raises(nestseg.InputError, match="did not write it"):
        nestseg.export(file, theirs, overwrite=True)
    with pytest.raises(nestseg.InputError, match="another program's"):
        nestseg.export(theirs, tmp_path / "new.zip")


def test_axis_codes_are_nibabel_s():
    from nibabel.orientations import aff2axcodes

    for turn in TURNS:
        affine = np.eye(4)
        affine[:3, :3] = turn * [1, 2, 3]
        assert axis_codes(affine) == "".join(aff2axcodes(affine))
