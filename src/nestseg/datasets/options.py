"""What a user may say about a data set, where its files do not."""

import re
import unicodedata

from pydantic import BaseModel, ConfigDict

from nestseg.scans.alignment import NiftiAxes


class DataOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    labels: str | None = None
    """Values or names to keep: commas separate classes, and + merges labels into one."""
    group: str | None = None
    """A regular expression that finds the patient in a case's name, or a column of the list of cases."""
    instances: bool | None = None
    """Whether mask values number objects of one class. None decides from the masks."""
    background: str | None = None
    """What is background: values or names, `empty-slices`, `missing` structures, or the masks `as-drawn`."""
    unlabelled: str | None = None
    """What nobody has labelled: values or names, `empty-slices` or `missing` structures."""
    mask_folder: str | None = None
    """The name of the folder that holds the labels, where several could."""
    channels: str | None = None
    """The images' channels to use, by number or name."""
    pixel_size: str | None = None
    """With its unit, for images that state none."""
    nifti_axes: NiftiAxes | None = None
    """What a square NIfTI's first axis counts, beside a PNG or TIFF, where no image shows it."""


NO_OPTIONS = DataOptions()


def folded(name: str) -> str:
    """A name whatever its letter case, and however the file system spells its accents."""
    return unicodedata.normalize("NFC", name).casefold()


def structure_key(name: str) -> str:
    """Equal for `Left_Lung` and `left lung`."""
    return re.sub(r"[\s_]+", " ", folded(name)).strip()
