"""DICOM frames to their true values."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder, iter_pixels

from nestseg.errors import InputError
from nestseg.formats.dicom import codecs
from nestseg.formats.dicom.frames import Frame, read_header
from nestseg.scans.damage import refusing_damage
from nestseg.scans.values import true_values

QUANTITIES = ("CT", "PT", "NM", "RTDOSE")
"""Their values have a unit, or are counts, whichever way round they are shown."""

for syntax in codecs.SYNTAXES:
    get_decoder(syntax).add_plugin("nestseg", (codecs.__name__, "decode_frame"))


def decode(frames: list[Frame], as_mask: bool) -> Iterator[np.ndarray]:
    """Each frame as (rows, columns[, 3]), with only one file in memory at a time."""
    for path, group in groupby(frames, lambda frame: frame.path):
        members = list(group)
        with refusing_damage(path):
            dataset = read_header(path, with_pixels=True)
            syntax = dataset.file_meta.TransferSyntaxUID
            try:
                get_decoder(syntax)
            except NotImplementedError:
                raise InputError(path, f"is compressed as {syntax.name}", "Export it uncompressed") from None
            for frame, stored in zip(members, _stored(dataset, [m.index for m in members]), strict=True):
                yield _true_values(frame, stored, as_mask)


def _stored(dataset: Dataset, indices: list[int]) -> Iterator[np.ndarray]:
    if dataset.BitsAllocated != 1 or dataset.file_meta.TransferSyntaxUID.is_compressed:
        yield from iter_pixels(dataset, indices=indices)
        return
    # One-bit frames need not start on a byte, which pydicom assumes.
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    for index in indices:
        byte, bit = divmod(index * size, 8)
        bits = np.unpackbits(packed[byte : byte + size // 8 + 2], bitorder="little")
        yield bits[bit : bit + size].reshape(dataset.Rows, dataset.Columns)


def _true_values(frame: Frame, stored: np.ndarray, as_mask: bool) -> np.ndarray:
    header = frame.header
    interpretation = header.get("PhotometricInterpretation")
    if interpretation == "PALETTE COLOR" and not as_mask:
        return apply_color_lut(stored, header)[..., :3]
    if header.get("ModalityLUTSequence") and not as_mask:
        stored = apply_modality_lut(stored, header)
        extremes = 2 ** header.ModalityLUTSequence[0].LUTDescriptor[2] - 1
        return true_values(stored, -1, extremes) if interpretation == "MONOCHROME1" else true_values(stored)
    slope = float(frame.get("PixelValueTransformationSequence", "RescaleSlope") or 1)
    intercept = float(frame.get("PixelValueTransformationSequence", "RescaleIntercept") or 0)
    if as_mask:
        return true_values(stored, slope, intercept)
    slope *= float(header.get("DoseGridScaling") or 1)
    # Maps of a quantity leave the rescale at its default, and say elsewhere what their values mean.
    mappings: Any = next(iter(frame.groups("RealWorldValueMappingSequence")), ())
    if (slope, intercept) == (1, 0) and len(mappings) == 1:
        if table := mappings[0].get("RealWorldValueLUTData"):
            index = stored.astype(np.int32) - mappings[0].RealWorldValueFirstValueMapped
            return true_values(np.take(table, index, mode="clip"))
        return true_values(stored, mappings[0].RealWorldValueSlope, mappings[0].RealWorldValueIntercept)
    is_quantity = header.get("Modality") in QUANTITIES
    if interpretation == "MONOCHROME1" and not is_quantity and stored.dtype.kind != "f":
        stored = ~stored if stored.dtype.kind == "i" else 2**header.BitsStored - 1 - stored
    return true_values(stored, slope, intercept)


def padding_value(frame: Frame) -> float | None:
    """The true value of the pixels outside the field of view, where the header gives one."""
    header = frame.header
    stated = header.get("PixelPaddingValue")
    if not isinstance(stated, int) or header.get("PhotometricInterpretation") == "PALETTE COLOR":
        return None
    # Writers often give a signed value as an unsigned one.
    stored = np.array([stated & 0xFFFF], np.uint16).view(
        np.int16 if header.get("PixelRepresentation") else np.uint16
    )
    return float(_true_values(frame, stored, as_mask=False)[0])
