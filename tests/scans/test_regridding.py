"""Labels and channels on another grid of the same patient."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK
from scipy.spatial.transform import Rotation

from nestseg.errors import InputError
from nestseg.scans import Scan, align


def volume(shape, step, centre=(5, -9, 40), turn=None, **fields):
    """Each voxel holds its distance from a fixed point in the patient."""
    affine = np.eye(4)
    affine[:3, :3] = (np.eye(3) if turn is None else turn) * step
    affine[:3, 3] = centre - affine[:3, :3] @ (np.array(shape) - 1) / 2
    points = np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3]
    return Scan(np.linalg.norm(points - (7, -8, 43), axis=-1).astype("f4"), affine, **fields)


def ball(scan):
    return replace(scan, array=(scan.array < 10).astype(np.uint8) * 3)


def in_itk(scan):
    made = SimpleITK.GetImageFromArray(scan.array.T)
    made.SetSpacing(scan.spacing)
    made.SetOrigin(scan.affine[:3, 3])
    made.SetDirection((scan.affine[:3, :3] / scan.spacing).ravel())
    return made


@pytest.mark.parametrize("seed", range(5))
def test_labels_and_channels_land_where_itk_puts_them(seed, caplog):
    turn = Rotation.random(random_state=seed).as_matrix()
    fine, coarse = volume((30, 32, 14), (1, 1, 2.1), turn=turn), volume((20, 21, 22), 2.9)
    for source, target in ((fine, coarse), (coarse, fine)):
        expected = SimpleITK.Resample(
            in_itk(ball(source)), in_itk(target), interpolator=SimpleITK.sitkNearestNeighbor
        )
        labels = align(ball(source), target)
        assert np.count_nonzero(labels != SimpleITK.GetArrayFromImage(expected).T) <= 2
        assert np.count_nonzero(labels) * np.prod(target.spacing) == pytest.approx(4189, rel=0.1)
    np.testing.assert_allclose(
        align(coarse, fine, is_image=True)[fine.array > 5], fine.array[fine.array > 5], atol=0.5
    )
    assert "1×1×2.1 mm, and was resampled" in caplog.text


IMAGE = volume((20, 21, 22), 2, frame_of_reference="1.2")


@pytest.mark.parametrize(
    "mask",
    [
        volume((20, 21, 22), 2, centre=(8, -9, 40)),
        volume((20, 21, 22), 2, centre=(8, -9, 40), frame_of_reference="1.2"),
        volume((20, 21, 21), 2),
        volume((20, 21, 22), 1),
        volume((40, 42, 44), 1, centre=(25, -9, 40)),
        volume((40, 42, 44), 1, frame_of_reference="1.3"),
        volume((40, 42, 44), 1, has_nominal_spacing=True),
    ],
    ids=["shifted", "shifted in DICOM", "cut", "lost header", "elsewhere", "other frame", "no size"],
)
def test_a_mask_that_is_not_known_to_share_the_patients_space_is_refused(mask):
    with pytest.raises(InputError, match=r"shifted|size"):
        align(ball(mask), IMAGE)


def test_one_frame_of_reference_is_enough_unless_the_labels_lie_outside(caplog):
    mask = ball(volume((90, 42, 44), 1, centre=(35, -9, 40), frame_of_reference="1.2"))
    assert np.count_nonzero(align(mask, IMAGE)) * 8 == pytest.approx(4189, rel=0.1)
    assert "left out" in caplog.text
    with pytest.raises(InputError, match="lies outside"):
        align(mask, volume((20, 21, 22), 2, centre=(60, -9, 40), frame_of_reference="1.2"))
