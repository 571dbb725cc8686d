import numpy as np
import pytest
from PIL import Image

from nestseg.labels import UNLABELLED, MaskClass, Segmentation
from nestseg.report.contact_sheet import contact_sheet
from nestseg.report.error_maps import OPACITIES, VERDICTS, error_pictures
from nestseg.report.fonts import legible
from nestseg.report.overlays import SIDE, UNLABELLED_COLOUR, class_key, overlay
from nestseg.scans import Scan

CLASSES = MaskClass(value=0), MaskClass(value=1, name="liver"), MaskClass(value=2, name="tumour")
KEY = class_key(CLASSES)


def colours(picture):
    return {colour for _, colour in picture.getcolors(1 << 24)}


def labelled(labels, affine=None, objects=None, **grid):
    return Segmentation.from_labels(Scan(0 * labels, affine, **grid), CLASSES, labels, objects)


def verdict_at(picture, row, column, side):
    """On a black image of `side` pixels."""
    seen = np.array(picture)[int((row + 0.5) * SIDE / side), int((column + 0.5) * SIDE / side)]
    drawn = zip(VERDICTS.items(), OPACITIES[1:], strict=True)
    return next(
        (name for (name, own), share in drawn if np.allclose(seen, np.multiply(own, share), atol=1)), None
    )


def test_a_volume_is_shown_where_its_small_tumour_lies_and_not_where_the_organ_is_widest():
    labels = np.zeros((40, 40, 9), np.uint8)
    labels[10:30, 10:30, 1:8], labels[5:35, 5:35, 2], labels[18:21, 18:21, 6] = 1, 1, 2
    volume = labelled(labels, np.eye(4))
    assert set(KEY.values()) <= colours(overlay(volume.grid, volume))


@pytest.mark.parametrize("shape", [(12, 12, 5), (12, 12, 3, 5)])
def test_a_film_is_shown_at_a_time_that_has_something(shape):
    labels = np.zeros(shape, np.uint8)
    labels[3:8, 3:8, ..., 4] = 2
    film = labelled(labels, np.eye(4), time_axis=len(shape) - 1)
    assert KEY["tumour"] in colours(overlay(film.grid, film))
    assert verdict_at(error_pictures(film.grid, [film], film, True)[1], 5, 5, 12) == "Right"


def test_one_pixel_of_a_large_picture_is_still_shown():
    labels = np.zeros((2000, 1500), np.uint8)
    labels[1001, 703] = 2
    assert KEY["tumour"] in colours(overlay(Scan(0 * labels), labelled(labels)))


def test_a_class_beneath_another_is_outlined_and_judged_whole():
    lower, upper = np.zeros((2, 32, 32), np.uint8)
    lower[4:16, 4:16], upper[10:28, 2:30] = 1, 2
    whole = Segmentation(grid := Scan(0 * lower), CLASSES, (lower, upper))
    assert tuple(np.array(overlay(grid, whole))[255, 160]) == KEY["liver"]
    errors = error_pictures(grid, [whole.flattened()], whole)[1]
    assert [verdict_at(errors, row, 8, 32) for row in (6, 12, 20)] == ["Right", "Missed", "Right"]


def test_touching_objects_have_their_own_outlines():
    objects = np.repeat([[1, 2]], 16, axis=1).repeat(32, axis=0)
    cells = labelled(np.ones((32, 32), np.uint8), objects=objects)
    assert KEY["liver"] in colours(overlay(cells.grid, cells))
    assert KEY["liver"] not in colours(overlay(cells.grid, cells.unnumbered()))


def test_each_kind_of_wrong_object_has_its_colour():
    true = np.array([1, 0, 2, 3, 0, 4, 4, 4, 0, 5, 0, 0, 0, 6, 0, 0])
    guessed = np.array([9, 0, 1, 1, 0, 2, 3, 4, 0, 0, 0, 5, 0, 6, 0, 0])
    sides = [np.tile(each, (16, 1)) for each in (guessed, true)]
    classes = (sides[0] > 0).astype(np.uint8) + (sides[0] == 6), (sides[1] > 0).astype(np.uint8)
    predicted, reference = (labelled(c, objects=o) for c, o in zip(classes, sides, strict=True))
    errors = error_pictures(reference.grid, [predicted], reference, by_objects=True)[1]
    verdicts = [verdict_at(errors, 8, column, 16) for column in (0, 2, 3, 6, 9, 11, 13, 15)]
    assert verdicts == ["Right", "Merged", "Merged", "Split", "Missed", "Extra", "Wrong class", None]


def test_a_prediction_in_unlabelled_pixels_is_not_drawn_as_an_error():
    reference = labelled(np.full((32, 32), UNLABELLED, np.uint8))
    drawn = error_pictures(reference.grid, [labelled(np.ones((32, 32), np.uint8))], reference)[1]
    assert colours(drawn) == {(0, 0, 0), UNLABELLED_COLOUR}


@pytest.mark.parametrize("affine", [np.eye(4), np.diag([-1, 2, -3, 1])[:, [2, 0, 1, 3]]])
def test_an_error_map_lies_on_the_image(affine):
    labels = np.zeros((16, 16, 16), np.uint8)
    labels[1:5, 2:7, 9:15] = 1
    pictures = error_pictures(
        Scan(labels * 200, affine), [labelled(0 * labels, affine)], labelled(labels, affine)
    )
    outlines, errors = map(np.asarray, pictures)
    missed = errors[..., 2].astype(int) - errors[..., 0] > 190
    assert missed.any()
    assert (outlines[missed].max(axis=1) > 100).mean() > 0.99  # the enlarged image has rounded corners


def test_every_variant_shows_the_same_slice_of_a_volume():
    labels = np.zeros((16, 16, 6), np.uint8)
    labels[4:8, 4:8, 1] = 1
    stray = labels.copy()
    stray[:, :, 4] = 1
    reference = labelled(labels, np.eye(4))
    _, right, strayed = error_pictures(reference.grid, [reference, labelled(stray, np.eye(4))], reference)
    assert right == strayed


def test_the_sheet_has_a_key_and_shows_the_end_of_a_long_name():
    first, second = (contact_sheet([("case " * 30 + end, Image.new("RGB", (9, 9)))], KEY) for end in "17")
    assert first != second
    assert set(KEY.values()) <= colours(first)


@pytest.mark.parametrize("letter", "ü中Ж")
def test_no_letter_is_drawn_as_a_box(letter):
    text, font = legible(letter)
    assert text in (letter, f"[U+{ord(letter):04X}]")
    assert all(bytes(font.getmask(each)) != bytes(font.getmask("\U0010ffff")) for each in text)
