"""Objects keep their numbers through a time series."""

import numpy as np
import pytest
import tifffile
from inference.toy_models import disc
from synthetic_films import links, numbered_afresh, synthetic_film

import nestseg
from nestseg.labels import MaskClass, Segmentation, tracking
from nestseg.scans.scan import from_pages


def tracked(film):
    grid = from_pages(film if film.ndim == 4 else film[:, None], None, None, 1.0)
    classes, inside = [MaskClass(value=0), MaskClass(value=1)], (grid.array > 0).astype(np.uint8)
    return tracking.tracked(Segmentation.from_labels(grid, classes, inside, grid.array)).objects.T


def discs(*frames):
    """Each frame is a list of columns and radii."""
    drawn = [[n * disc((30, 60), (15, x), r) for n, (x, r) in enumerate(frame, 1)] for frame in frames]
    return np.array([np.max([np.zeros((30, 60)), *each], 0) for each in drawn], np.uint16)


def save_film(path, film):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, film, imagej=True, metadata={"axes": "TYX" if film.ndim == 3 else "TZYX"})
    return path


def test_cells_that_move_divide_and_leave_are_followed():
    films = [synthetic_film(seed) for seed in range(3)]
    found, true = (
        {(n, *link) for n, film in enumerate(films) for link in links(numbers(film), film)}
        for numbers in (lambda film: tracked(numbered_afresh(film)), lambda film: film)
    )
    assert len(true) > 1000 and len(found & true) > 0.98 * max(len(found), len(true))


@pytest.mark.parametrize(
    ("frames", "numbers"),
    [
        ([[(30, 8)], [(24, 6), (37, 6)]], [[1], [2, 3]]),
        ([[(30, 8)], [(41, 3), (30, 8)]], [[1], [2, 1]]),
        ([[(10, 5), (40, 5)], [], [(41, 5), (11, 5)]], [[1, 2], [], [2, 1]]),
        ([[(6, 5)], [(54, 5)], [(54, 5)], [(54, 5)]], [[1], [2], [2], [2]]),
        ([[(6, 4), (20, 4), (40, 4)], [(6, 4), (20, 4), (50, 4)]], [[1, 2, 3]] * 2),
        ([[], []], [[], []]),
    ],
    ids=["division", "bud", "missed once", "one leaves and one enters", "one runs", "empty"],
)
def test_who_keeps_a_number(frames, numbers):
    found = tracked(discs(*frames))
    assert [[found[k, 15, x] for x, _ in frame] for k, frame in enumerate(frames)] == numbers


@pytest.mark.parametrize("masks", ["binary", "afresh", "volumes"])
def test_measure_has_a_row_for_each_object_and_frame(tmp_path, masks):
    film = discs([(10, 3), (40, 5)], [(42, 5), (12, 5)], [(14, 3), (44, 5), (55, 2)])
    film = {"binary": (film > 0).astype(np.uint8), "afresh": film, "volumes": np.stack([film] * 4, 1)}[masks]
    pair = save_film(tmp_path / "images/a.tif", film), save_film(tmp_path / "masks/a.tif", film)
    found = nestseg.measure(*pair, **({} if masks == "binary" else {"instances": True}))
    left, right = ([row for row in found.objects if abs(row["x"] - x) < 3] for x in (12, 42))
    assert [(row["frame"], row["object"]) for row in left] == [(k, left[0]["object"]) for k in range(3)]
    assert len({row["object"] for row in right}) == 1 and len({row["object"] for row in found.objects}) == 3
    assert [(row["frame"], row["count"]) for row in found.cases] == [(0, 2), (1, 2), (2, 3)]
    assert all(("volume" in row) == ("z" in row) == (masks == "volumes") for row in found.objects)


def test_masks_that_are_already_tracked_keep_their_numbers(tmp_path):
    film = 7 * discs([(10, 5), (40, 5)], [(12, 5), (42, 5)])
    pair = save_film(tmp_path / "images/a.tif", film), save_film(tmp_path / "masks/a.tif", film)
    for track, numbers in ((None, [7, 14]), (True, [1, 2])):
        found = nestseg.measure(*pair, instances=True, track=track)
        assert [row["object"] for row in found.objects] == numbers * 2


def test_without_laptrack_no_number_is_used_twice(monkeypatch):
    monkeypatch.setattr(tracking, "can_track", lambda: False)
    assert tracked(discs([(10, 5)], [(10, 5)]))[:, 15, 10].tolist() == [1, 2]
