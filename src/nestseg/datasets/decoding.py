"""Decoding and measuring every case."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.datasets.masks.reading import own_grid, read_codes
from nestseg.datasets.masks.values import MaskValues
from nestseg.datasets.options import DataOptions
from nestseg.errors import InputError
from nestseg.formats import ScanSource
from nestseg.scans import Scan, to_canonical
from nestseg.scans.choices import calibrate, choose_channels
from nestseg.store import ArrayStore

THREADS = min(4, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
LARGE = 1 << 24
"""Cases with more voxels than this are decoded one at a time, to spare memory."""


@dataclass(frozen=True)
class CaseSummary:
    """What is remembered of a case once its pixels are gone."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    has_nominal_spacing: bool
    channels: int
    intensity: tuple[float, float]
    digest: str
    mask_digest: str
    mask: MaskValues
    patient: str | None
    """Equal for cases whose headers name the same patient."""


Decoded = tuple[Scan, np.ndarray, CaseSummary] | InputError


def read_image(case: CaseFiles, options: DataOptions) -> Scan:
    """The case's image, with one channel if it is a grey picture stored as RGB."""
    source = ScanSource(case.name, case.images, case.image)
    if case.project:
        case.project.record(case.name).check(image := case.project.read_scan(source))
    else:
        image = case.scans[0] if case.scans else source.read()
    image = image if options.channels is None else choose_channels(image, options.channels)
    image = image if options.pixel_size is None else calibrate(image, options.pixel_size)
    if not image.is_volume and image.channels == 3 and len(case.images) <= 1 and not image.channel_names:
        samples = (image.array[::16, ::16], image.array)  # the first settles most colour pictures
        if all((part[..., 0] == part[..., channel]).all() for part in samples for channel in (1, 2)):
            return replace(image, array=np.ascontiguousarray(image.array[..., 0]))
    return image


def decode_all(
    listing: Listing, store: ArrayStore | None
) -> tuple[list[CaseSummary], list[tuple[Scan, np.ndarray]]]:
    """Also the images and codes, if they are stored. Cases that cannot be read become problems."""
    readable, summaries, stored = [], [], []
    results = _in_threads(lambda case: _decode(case, listing.options), listing.cases)
    for case, result in zip(listing.cases, results, strict=True):
        if isinstance(result, InputError):
            listing.problems.append(result)
            continue
        image, codes, summary = result
        if case.scans:
            stored.append((image, codes))
        elif store and not listing.problems:
            stored.append((replace(image, array=store.put(image.array)), store.put(codes)))
        readable.append(case)
        summaries.append(summary)
        del result, image, codes
    listing.cases = readable
    return summaries, stored if len(stored) == len(readable) else []


def _in_threads(decode: Callable[[CaseFiles], Decoded], cases: Sequence[CaseFiles]) -> Iterator[Decoded]:
    """In order, and only a few cases ahead, so that memory follows the case and not the data set."""
    if THREADS == 1:
        yield from map(decode, cases)
        return
    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[Decoded]] = deque()
        largest, ahead = 0, 0
        for case in cases:
            pending.append(pool.submit(decode, case))
            while len(pending) > ahead:
                result = pending.popleft().result()
                if not isinstance(result, InputError):
                    largest = max(largest, result[0].array.size)
                    ahead = 0 if largest > LARGE else 2 * THREADS
                yield result
                del result
        while pending:
            yield pending.popleft().result()


def _decode(case: CaseFiles, options: DataOptions) -> Decoded:
    image = None
    try:
        image = read_image(case, options)
        codes, mask = read_codes(case, image, options)
        return image, codes, _summarise(image, codes, mask)
    except InputError as error:
        problems = error.problems
        if image is None and not case.project:
            try:
                own_grid(case)
            except InputError as other:
                problems += other.problems
        error.__cause__ = error.__context__ = None  # their frames hold the pixels
        return error.with_traceback(None)


def _summarise(image: Scan, codes: np.ndarray, mask: MaskValues) -> CaseSummary:
    upright = to_canonical(image) if image.is_volume else image
    low, high = _finite_range(image.array)
    # Files keep a volume's first axis fastest, and walking it in that order is several times quicker.
    values, codes = (array.swapaxes(0, 2) if image.is_volume else array for array in (upright.array, codes))
    return CaseSummary(
        shape=upright.shape,
        spacing=upright.spacing,
        has_nominal_spacing=image.has_nominal_spacing,
        channels=image.channels,
        intensity=(low, high),
        digest=_digest(values, _narrowest_type(values, low, high)),
        mask_digest=_digest(codes, codes.dtype),
        mask=mask,
        patient=image.patient,
    )


def _finite_range(array: np.ndarray) -> tuple[float, float]:
    low, high = float(array.min()), float(array.max())
    if np.isfinite(low) and np.isfinite(high):
        return low, high
    finite = array[np.isfinite(array)]
    return _finite_range(finite) if finite.size else (0.0, 0.0)


def _narrowest_type(array: np.ndarray, low: float, high: float) -> np.dtype:
    """A type that depends on the values alone, so that a copy in another format has the same digest."""
    if array.dtype.kind == "f" and not all(
        (np.isfinite(part) & (part == np.rint(part))).all() for part in array
    ):
        return np.dtype(np.float32)
    if max(-low, high) >= 2**31:
        return np.dtype(np.float64)
    return np.result_type(np.min_scalar_type(int(low)), np.min_scalar_type(int(high)))


def _digest(array: np.ndarray, dtype: np.dtype) -> str:
    digest = hashlib.sha256(str(array.shape).encode())
    for slab in np.array_split(array, 1 + array.size // (1 << 24)):
        digest.update(np.ascontiguousarray(slab, dtype).data)
    return digest.hexdigest()[:32]
