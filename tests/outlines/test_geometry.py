import numpy as np
import pytest
import shapely
from outlines.masks import hard_labels
from skimage.measure import points_in_poly

from nestseg.outlines.rasterising import Polygon, ellipse, fill, mark_edges, rectangle
from nestseg.outlines.tracing import trace


@pytest.mark.parametrize("seed", range(20))
def test_any_ring_is_filled_as_scikit_image_says(seed):
    """These cross themselves and the box."""
    ring = np.random.default_rng(seed).uniform(-8, 38, (3 + seed, 2))
    y, x = np.mgrid[4:25, 2:30] + 0.5
    expected = points_in_poly(np.c_[x.ravel(), y.ravel()], ring).reshape(x.shape)
    assert np.array_equal(fill(Polygon.of([ring]), (2, 4, 30, 25)), expected)


def test_polygons_that_share_edges_through_centres_share_no_pixel():
    hub, corners = (4.5, 4.5), rectangle(-0.5, -0.5, 9.5, 9.5)
    fans = [Polygon.of([[hub, corners[n - 1], corners[n]]]) for n in range(4)]
    assert (sum(fill(fan, (0, 0, 9, 9)).astype(int) for fan in fans) == 1).all()


@pytest.mark.parametrize("seed", range(10))
def test_marked_edges_are_those_that_shapely_touches(seed):
    hull = shapely.MultiPoint(np.random.default_rng(seed).integers(-3, 15, (6, 2)) + 0.5).convex_hull
    polygon, box = Polygon.of([hull.exterior.coords]), [0, 0, 12, 12]
    inside = fill(polygon, box)
    mark_edges(inside, polygon, box)
    y, x = np.mgrid[:12, :12] + 0.5
    assert np.array_equal(inside, shapely.intersects_xy(hull, x, y))


def test_an_ellipse_has_its_area():
    assert fill(Polygon.of([ellipse((60, 40), (50, 30))]), (0, 0, 120, 80)).sum() == pytest.approx(
        4712, abs=10
    )


@pytest.mark.parametrize("keyholes", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_traced_pieces_fill_to_the_same_pixels(seed, keyholes):
    labels = hard_labels(seed)
    again = np.zeros(labels.shape, int)
    for value, pieces in trace(labels, keyholes).items():
        for rings in pieces:
            again += value * fill(Polygon.of(rings), (0, 0, 31, 23))
        if keyholes:
            assert {len(rings) for rings in pieces} == {1}
        else:
            geometry = shapely.MultiPolygon([(rings[0], rings[1:]) for rings in pieces])
            assert geometry.is_valid, shapely.is_valid_reason(geometry)
            assert geometry.area == (labels == value).sum()
    assert np.array_equal(again, labels)


def test_only_corners_are_traced():
    picture = np.zeros((9, 9), int)
    picture[2:5, 3:8] = 4
    assert trace(picture)[4][0][0].tolist() == [[3, 2], [8, 2], [8, 5], [3, 5]]
