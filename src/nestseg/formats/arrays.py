"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from nestseg.errors import InputError
from nestseg.formats.affixes import IMAGE_WORDS, MASK_WORDS
from nestseg.formats.format import Codec, ScanFormat
from nestseg.formats.hyperstack import NARROWEST_PICTURE, as_frames, ends_in_channels, frame_count
from nestseg.scans.damage import refusing_damage
from nestseg.scans.scan import Scan, from_frames
from nestseg.scans.values import describe, true_values


class NoImageError(InputError):
    """A sound file that holds something else."""


def read(path: Path, as_mask: bool) -> Scan:
    with _opened(path, as_mask) as stream:
        axes, _ = _layout(stream, path, as_mask)
        stream.seek(0)
        frames = true_values(as_frames(npy.read_array(stream, allow_pickle=False), axes))
    return from_frames(frames if frames.shape[-1] > 1 else frames[..., 0], None, None)


def mask_ending(path: Path) -> str:
    with _opened(path, as_mask=False) as stream:
        return ".npy" if _layout(stream, path, as_mask=False)[1] > 1 else ".png"


def may_be_image(path: Path) -> bool:
    """False for a sound file of lists or Python objects."""
    try:
        with refusing_damage(path):
            mask_ending(path)
    except InputError as error:
        return not isinstance(error, NoImageError)
    return True


@contextmanager
def _opened(path: Path, as_mask: bool) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".npy":
        with path.open("rb") as stream:
            yield stream
        return
    with ZipFile(path) as archive:
        names = archive.namelist()
        wanted = re.compile(rf"({MASK_WORDS if as_mask else IMAGE_WORDS})\.npy", re.IGNORECASE)
        found = names if len(names) == 1 else list(filter(wanted.fullmatch, names))
        if len(found) != 1:
            listed = ", ".join(name.removesuffix(".npy") for name in names[:5])
            remedy = f"Save the one that is meant alone, or call it {'mask' if as_mask else 'image'}"
            raise InputError(path, f"holds {len(names)} arrays ({listed})", remedy)
        with archive.open(found[0]) as member:
            yield member


def _layout(stream: IO[bytes], path: Path, as_mask: bool) -> tuple[str, int]:
    """The axes' letters and the number of pictures, from the header alone."""
    is_first_version = npy.read_magic(stream) == (1, 0)
    shape, _, kind = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(stream)
    if kind.kind not in "buif" or not 2 <= len(shape) <= 4:
        held = "pickled Python objects" if kind.hasobject else f"an array of {describe(shape) or 1} {kind}"
        raise NoImageError(path, f"holds {held}, not an image", "Save a plain array with numpy.save")
    axes = "CZYX"[-len(shape) :]
    # A volume from nibabel ends in its slices, so only a very short axis is taken for channels.
    if ends_in_channels(shape) and (len(shape) == 4 or shape[-1] < NARROWEST_PICTURE):
        axes = "ZYXC"[-len(shape) :]
    elif len(shape) == 3 and shape[0] < NARROWEST_PICTURE <= min(shape[1:]):
        axes = "CYX"
    return axes, frame_count(path, axes, shape, as_mask)


def write(target: Path, mask: Scan) -> None:
    with target.open("wb") as stream:
        np.save(stream, mask.array.T if mask.is_stack else mask.array)


FORMATS = (ScanFormat("arrays", "NumPy", (".npy", ".npz"), lambda: Codec(read, mask_ending, write)),)
