import nibabel
import numpy as np

from nestseg.formats import find_scans


def test_named_sequences_are_the_channels_of_one_scan(tmp_path):
    for value, name in enumerate(("t1", "t1ce", "seg")):
        volume = nibabel.Nifti1Image(np.full((4, 4, 4), value, np.uint8), np.eye(4))
        nibabel.save(volume, tmp_path / f"a_{name}.nii")
    [source] = find_scans([tmp_path], channels=2)
    assert (source.name, source.read().channel_names) == ("a", ("t1", "t1ce"))
    assert source.read(channels="t1ce").array.max() == 1
