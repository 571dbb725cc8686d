"""The kind of input that a model takes: noted from the training cases, and held against each new scan."""

from collections.abc import Iterable
from statistics import mode

import numpy as np

from nestseg.errors import InputError
from nestseg.model.description import Preprocessing
from nestseg.model.intensities import fits_8_bits, in_hounsfield_units, sampled_values
from nestseg.model.preprocessing import stated_spacing
from nestseg.scans import Scan
from nestseg.scans.choices import channel_list, choose_channels
from nestseg.scans.orientation import axis_codes


def noting_inputs(recipe: Preprocessing, scans: Iterable[Scan], channel_choice: str | None) -> Preprocessing:
    """The recipe with the training scans' pixel size and channels. `channel_choice` is their --channels."""
    noted = [(stated_spacing(scan, recipe), scan.channel_names, scan.affine) for scan in scans]
    stated = [spacing for spacing, _, _ in noted if spacing]
    orientations = [axis_codes(affine) for _, _, affine in noted if affine is not None]
    is_calibrated = 2 * len(stated) > len(noted)
    names = {names for _, names, _ in noted}
    return recipe.model_copy(
        update={
            "pixel_size": tuple(np.median(stated, 0).tolist()) if is_calibrated else None,
            "counts_voxels": recipe.volume and not is_calibrated,
            "stored_as": mode(orientations or ["RAS"]),
            "channel_choice": channel_choice,
            "channel_names": names.pop() if len(names) == 1 else (),
        }
    )


def with_model_channels(scan: Scan, recipe: Preprocessing) -> Scan:
    """The channels that training chose: by name where the scan has those names, or else as given."""
    names = recipe.channel_names
    if names and all(scan.channel_names.count(name) == 1 for name in names):
        return choose_channels(scan, ",".join(str(scan.channel_names.index(name) + 1) for name in names))
    stained = [
        number
        for number, name in enumerate(scan.channel_names, start=1)
        if any(stain.casefold() in name.casefold() for stain in recipe.stains)
    ]
    if len(stained) == 1:
        return choose_channels(scan, str(stained[0]))
    if recipe.channel_choice is None:
        return scan
    try:
        return choose_channels(scan, recipe.channel_choice)
    except InputError:
        if scan.channels == recipe.channels:  # it was saved with those channels alone
            return scan
        raise


def check_kind(scan: Scan, recipe: Preprocessing) -> None:
    """Refuse an input that differs in kind from the training data, as its mask would be meaningless."""
    subject = scan.source or "The image"
    if scan.is_volume != recipe.volume:
        given, wanted = ("a volume", "pictures") if scan.is_volume else ("a picture", "volumes")
        raise InputError(subject, f"is {given}, but the model learned from {wanted}", f"Give it {wanted}")
    if scan.channels != recipe.channels and (recipe.volume or {scan.channels, recipe.channels} != {1, 3}):
        raise InputError(
            subject,
            f"has {scan.channels} channel(s), but the model learned from {recipe.channels}",
            f"Choose with --channels from {channel_list(scan)}"
            if scan.channels > recipe.channels
            or (scan.channels == 2 and recipe.channels == 3 and not recipe.volume)
            else "Give every channel, in one file or as NAME_0000, NAME_0001 and so on",
        )
    for index, window in enumerate(recipe.windows[: scan.channels]):
        if not window or not window.unit:
            continue
        values = sampled_values(scan, index)
        is_hounsfield = window.unit == "hounsfield"
        if in_hounsfield_units(scan, index) is False if is_hounsfield else not fits_8_bits(values):
            wanted = "Hounsfield units" if is_hounsfield else "8-bit values"
            modality = f"{scan.modality} " if scan.modality else ""
            span = f" from {values.min():g} to {values.max():g}" if len(values) else ""
            raise InputError(
                subject,
                f"has {modality}values{span}, but the model learned from {wanted}",
                f"Give it scans in {wanted}, as in training, or train on scans like this one",
            )
