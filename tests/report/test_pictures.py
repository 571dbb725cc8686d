import numpy as np
import pytest
from PIL import Image

from nestseg.labels import UNLABELLED, MaskClass
from nestseg.report.contact_sheet import contact_sheet
from nestseg.report.error_maps import error_map
from nestseg.report.fonts import legible
from nestseg.report.overlays import UNLABELLED_COLOUR, class_key, overlay
from nestseg.scans import Scan

KEY = class_key([MaskClass(value=0), MaskClass(value=1, name="liver"), MaskClass(value=2, name="tumour")])


def colours(picture):
    return {colour for _, colour in picture.getcolors(1 << 24)}


def test_a_volume_is_shown_where_its_small_tumour_lies_and_not_where_the_organ_is_widest():
    labels = np.zeros((40, 40, 9), np.uint8)
    labels[10:30, 10:30, 1:8], labels[5:35, 5:35, 2], labels[18:21, 18:21, 6] = 1, 1, 2
    assert set(KEY.values()) <= colours(overlay(Scan(0 * labels, np.eye(4)), labels))


def test_one_pixel_of_a_large_picture_is_still_shown():
    labels = np.zeros((2000, 1500), np.uint8)
    labels[1001, 703] = 2
    assert KEY["tumour"] in colours(overlay(Scan(0 * labels), labels))


def test_a_prediction_in_unlabelled_pixels_is_not_drawn_as_an_error():
    reference = np.full((32, 32), UNLABELLED, np.uint8)
    drawn = error_map(Scan(0 * reference), np.ones_like(reference), reference)
    assert colours(drawn) == {(0, 0, 0), UNLABELLED_COLOUR}


def test_the_sheet_has_a_key_and_shows_the_end_of_a_long_name():
    first, second = (contact_sheet([("case " * 30 + end, Image.new("RGB", (9, 9)))], KEY) for end in "17")
    assert first != second
    assert set(KEY.values()) <= colours(first)


@pytest.mark.parametrize("letter", "ü中Ж")
def test_no_letter_is_drawn_as_a_box(letter):
    text, font = legible(letter)
    assert text in (letter, f"[U+{ord(letter):04X}]")
    assert all(bytes(font.getmask(each)) != bytes(font.getmask("\U0010ffff")) for each in text)
