from dataclasses import replace

import numpy as np
import pytest
from outlines.masks import drawn, listed, picture, whole
from outlines.synthetic_structures import contour, structure_set
from scans.synthetic_dicom import AXIAL, ct_slice, save

from nestseg.datasets.opening import open_masks
from nestseg.errors import InputError
from nestseg.formats import is_outline_file, read, read_outlines
from nestseg.outlines import limits
from nestseg.scans import Scan


@pytest.fixture
def ct(tmp_path):
    for k in range(8):
        save(ct_slice(np.zeros((20, 30), np.int16), (10, -20, 30 + 2 * k)), tmp_path / "ct" / f"{k}.dcm")
    return read(tmp_path / "ct")


def test_structures_overlap_and_keep_names_and_colours(tmp_path, ct):
    point, line = contour(1, 1, 2, 2, kind="POINT"), contour(1, 1, 5, 5, kind="OPEN_PLANAR")
    structures = {
        "Body": [contour(0, 0, 30, 20)],
        "GTV": [contour(2, 3, 12, 8)],
        "Iso": [point],
        "Wire": [line],
    }
    path = structure_set(tmp_path, **structures, Heart=[])
    assert is_outline_file(path) and not is_outline_file(tmp_path / "ct" / "0.dcm")
    (outlines,) = read_outlines(path)
    body, tumour = listed(outlines.segmentation(ct))
    assert (body.name, body.colour, body.inside.sum()) == ("Body", (5, 0, 9), 600)
    assert (tumour.name, whole(tumour, ct)[2:12, 3:8, 1].sum(), tumour.inside.sum()) == ("GTV", 50, 50)
    assert outlines.left_out == ("Iso (point)", "Wire (line)", "Heart (no contours)")
    assert outlines.refers_to(tmp_path / "ct") and not outlines.are_objects


@pytest.mark.parametrize(
    ("boxes", "kind", "area"),
    [
        ([(4, 4, 6, 6), (0, 0, 10, 10), (2, 2, 8, 8)], "CLOSED_PLANAR", 100 - 36 + 4),
        ([(0, 0, 4, 4), (2, 2, 6, 6)], "CLOSED_PLANAR", 28),
        ([(0, 0, 4, 4), (2, 2, 6, 6)], "CLOSEDPLANAR_XOR", 24),
        ([(0, 0, 4, 4), (0, 0, 4, 4)], "CLOSED_PLANAR", 16),
        ([(0.5, 0.5, 9.5, 9.5), (2.5, 2.5, 7.5, 7.5)], "CLOSED_PLANAR", 100 - 16),
    ],
    ids=["island in a hole", "crossing", "xor", "saved twice", "through the centres"],
)
def test_contours_on_one_slice(tmp_path, ct, boxes, kind, area):
    (segment,) = drawn(structure_set(tmp_path, Ring=[contour(*box, kind=kind) for box in boxes]), ct)
    assert segment.inside.sum() == area


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_a_converted_scan_in_any_axis_order_gets_the_same_structure(tmp_path, ct, axes):
    path = structure_set(tmp_path, GTV=[contour(2, 3, 12, 8 + k, k) for k in (1, 2, 3)])
    converted = Scan(ct.array.transpose(axes), ct.affine[:, [*axes, 3]])
    expected = whole(drawn(path, ct)[0], ct).transpose(axes)
    assert expected.sum() == 210
    assert np.array_equal(whole(drawn(path, converted)[0], converted), expected)


@pytest.mark.parametrize(
    "other", [{"series": "1.2.4", "space": ""}, {"series": "", "space": "1.2.5"}, {"space": "1.2.5"}]
)
def test_the_set_of_another_series_is_refused(tmp_path, ct, other):
    (outlines,) = read_outlines(structure_set(tmp_path, **other, GTV=[contour(2, 3, 12, 8)]))
    assert outlines.refers_to(ct.source) == ("series" not in other)
    with pytest.raises(InputError, match="RS: was drawn on another series"):
        listed(outlines.segmentation(ct))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({(2, 3): 0.5}, "between the slices"),
        ({(2, 3): 100}, "outside the scan"),
        ({(0, 3): 100}, "outside the scan"),
        ({(2, 0): 0.2}, "tilted"),
    ],
)
def test_without_uids_positions_tell_another_scan(tmp_path, ct, change, cause):
    path, moved = structure_set(tmp_path, GTV=[contour(2, 3, 12, 8, k) for k in range(4)]), np.eye(4)
    moved[next(iter(change))] = next(iter(change.values()))
    with pytest.raises(InputError, match=cause):
        drawn(path, replace(ct, source=None, affine=ct.affine @ moved))


def test_a_picture_has_no_place_for_a_structure_set(tmp_path):
    with pytest.raises(InputError, match="has no place"):
        drawn(structure_set(tmp_path, GTV=[contour(2, 3, 12, 8)]), picture())


def test_a_series_that_lost_slices_keeps_what_lies_on_it(tmp_path, ct, caplog):
    path = structure_set(tmp_path, GTV=[contour(0, 0, k + 1, 1, k) for k in range(8)])
    for k in (2, 7):
        (tmp_path / "ct" / f"{k}.dcm").unlink()
    (segment,) = drawn(path, read(tmp_path / "ct"))
    assert segment.inside.sum(axis=(0, 1)).tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert "1 of its 8 contours lie outside" in caplog.text


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("open_ended", [False, True])
def test_a_set_that_is_cut_anywhere_is_refused(tmp_path, ct, open_ended):
    path = structure_set(
        tmp_path, open_ended=open_ended, A=[contour(2, 3, 12, 8)] * 2, B=[contour(1, 1, 2, 2)]
    )
    assert len(drawn(path, ct)) == 2
    content = path.read_bytes()
    for length in range(200, len(content), 5):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="RS: "):
            read_outlines(path)


def test_too_many_points_are_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "points", 30)
    with pytest.raises(InputError, match="limit of 30 points"):
        read_outlines(structure_set(tmp_path, GTV=[contour(2, 3, 12, 8)] * 10))


def test_a_stray_contour_is_named_and_the_rest_is_read(tmp_path, ct, caplog):
    organ, couch = [contour(2, 3, 12, 8, k) for k in range(5)], [contour(0, 0, 2, 2, k) for k in (6, 6.5)]
    segments = drawn(structure_set(tmp_path, Organ=organ, Couch=couch), ct)
    assert [each.inside.sum() for each in segments] == [250, 4]
    assert "1 stray contour(s) of Couch" in caplog.text
    assert "1 stray contour(s) of Couch" in " ".join(open_masks(ct.source, tmp_path / "RS").notes)


def other_series(folder, heights, spacing, orientation=AXIAL, corner=(10, -20, 30)):
    for k, height in enumerate(heights):
        place = corner + height * np.cross(orientation[:3], orientation[3:])
        made = ct_slice(np.zeros((24, 24), np.int16), place, orientation, PixelSpacing=[spacing] * 2)
        made.SeriesInstanceUID = "1.2.4"
        save(made, folder / f"{k}.dcm")
    return read(folder)


@pytest.mark.parametrize("has_uids", [True, False])
@pytest.mark.parametrize(
    ("step", "orientation"),
    [(4, AXIAL), (3.27, AXIAL), (1, AXIAL), (0.7, (0, 1, 0, 0, 0, 1)), (1.3, (1, 0, 0, 0, 0.96, 0.28))],
    ids=["coarser", "out of step", "finer", "sagittal", "tilted"],
)
def test_the_contours_of_another_series_of_the_patient_are_resampled(
    tmp_path, caplog, step, orientation, has_uids
):
    """A box from (11.125, -18.75, 31) to (18.625, -12.75, 43)."""
    path = structure_set(tmp_path, GTV=[contour(2, 3, 12, 15, k) for k in range(1, 7)])
    scan = other_series(tmp_path / "pet", np.arange(-2, 16, step) + 0.1, 0.7, orientation, (10, -20, 29.7))
    (segment,) = drawn(path, scan if has_uids else replace(scan, source=None))
    centres = (np.moveaxis(np.indices(scan.shape), 0, -1) @ scan.affine[:3, :3].T + scan.affine[:3, 3]) * (
        -1,
        -1,
        1,
    )
    depth = np.minimum(centres - (11.125, -18.75, 31), (18.625, -12.75, 43) - centres).min(axis=-1)
    is_clear = np.abs(depth) > (0.01 if orientation is AXIAL else 0.5)
    assert (depth > 0.5).sum() > 100 and np.array_equal(whole(segment, scan)[is_clear], depth[is_clear] > 0)
    assert "is resampled" in caplog.text


def test_slices_half_a_step_away_need_a_shared_frame_of_reference(tmp_path):
    path = structure_set(tmp_path, GTV=[contour(2, 3, 12, 15, k) for k in range(1, 7)])
    scan = other_series(tmp_path / "mr", np.arange(9) * 2 + 0.9, 1)
    assert drawn(path, scan)[0].inside.any(axis=(0, 1)).sum() == 6
    with pytest.raises(InputError, match="between the slices"):
        drawn(path, replace(scan, source=None))


def test_contours_at_uneven_steps_are_not_resampled(tmp_path):
    path = structure_set(
        tmp_path, GTV=[contour(2, 3, 12, 15, k) for k in (0, 0.5, 1, 1.5, 2, 3.25, 4.5, 5.75, 7)]
    )
    with pytest.raises(InputError, match="uneven"):
        drawn(path, other_series(tmp_path / "pet", np.arange(5) * 4, 1))
