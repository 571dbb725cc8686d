"""Decoding and measuring every case."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from nestseg.datasets.copies import thumbnails
from nestseg.datasets.layouts.listing import CaseFiles, Listing
from nestseg.datasets.masks.reading import first_file, frame_of, read_coded
from nestseg.datasets.masks.segments import CodedMask
from nestseg.datasets.masks.values import MaskValues
from nestseg.datasets.options import DataOptions
from nestseg.datasets.slide_cases import split_slides
from nestseg.errors import InputError
from nestseg.formats import ScanSource
from nestseg.labels import Segmentation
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
    mask: MaskValues
    patient: str | None
    """Equal for cases whose headers name the same patient."""
    intensity: tuple[float, float] = (0, 0)
    digest: str = ""
    mask_digest: str = ""
    thumbnails: np.ndarray | None = None
    is_frame: bool = False


Stored = tuple[Scan, np.ndarray]
"""An image, and its mask's codes."""
Decoded = list[tuple[CaseFiles, Stored, CaseSummary]] | InputError
Reader = Callable[[CaseFiles, DataOptions], tuple[Scan, CodedMask]]


def read_image(case: CaseFiles, options: DataOptions) -> tuple[Scan, Segmentation | None]:
    """The case's image, and what a project has painted on it."""
    source, painted = ScanSource(case.name, case.images, case.image, region=case.region), None
    if case.project:
        image = case.project.read_scan(source)
        painted = case.project.segmentation(case.masks[0].stem, image, case.with_predictions)
    else:
        image = case.scans[0] if case.scans else source.read()
    image = image if options.channels is None else choose_channels(image, options.channels)
    image = image if options.pixel_size is None else calibrate(image, options.pixel_size)
    return image if len(case.images) > 1 else without_repeated_channels(image), painted


def without_repeated_channels(image: Scan) -> Scan:
    """A grey picture that was stored as RGB, with one channel. Any other scan is left as it is."""
    if not image.is_volume and image.channels == 3 and not image.channel_names:
        samples = (image.array[::16, ::16], image.array)  # the first settles most colour pictures
        if all((part[..., 0] == part[..., channel]).all() for part in samples for channel in (1, 2)):
            return replace(image, array=np.ascontiguousarray(image.array[..., 0]))
    return image


def read_case(case: CaseFiles, options: DataOptions) -> tuple[Scan, CodedMask]:
    try:
        image, painted = read_image(case, options)
    except InputError as error:
        try:
            first_file(case)
        except InputError as other:  # so that one run names both files
            error.problems += other.problems
        raise
    return image, read_coded(case, image, options, painted)


def decode_all(
    listing: Listing, store: ArrayStore | None, *, to_learn: bool, read: Reader = read_case
) -> tuple[list[CaseSummary], dict[int, Stored]]:
    """Also what is stored, by position. Cases that cannot be read become problems of the listing.

    Only data `to_learn` from need their digests, and have a case for each frame of a time series.
    """
    split_slides(listing)
    files, listing.cases = listing.cases, []
    summaries: list[CaseSummary] = []
    stored, spare = {}, ArrayStore()
    for result in _in_threads(lambda case: _decode(case, listing.options, read, to_learn), files):
        if isinstance(result, InputError):
            listing.problems.append(result)
            continue
        for case, (image, codes), summary in result:
            if case.scans:
                stored[len(summaries)] = image, codes
            elif keep := (store if not listing.problems else None) or (spare if summary.is_frame else None):
                stored[len(summaries)] = replace(image, array=keep.put(image.array)), keep.put(codes)
            listing.cases.append(case)
            summaries.append(summary)
            del image, codes
        del result
    return summaries, stored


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
                    largest = max(largest, sum(image.array.size for _, (image, _), _ in result))
                    ahead = 0 if largest > LARGE else 2 * THREADS
                yield result
                del result
        while pending:
            yield pending.popleft().result()


def _decode(case: CaseFiles, options: DataOptions, read: Reader, to_learn: bool) -> Decoded:
    try:
        image, mask = read(case, options)
    except InputError as error:
        error.__cause__ = error.__context__ = None  # their frames hold the pixels
        return error.with_traceback(None)
    if not (to_learn and image.has_time):
        return [(case, (image, mask.codes), _summarise(image, mask, to_learn))]
    frames = [(frame, frame_of(mask, image, at)) for at, frame in enumerate(image.frames())]
    return [
        (
            replace(
                case,
                name=f"{case.name}_t{at:0{len(str(len(frames) - 1))}}",
                patient=case.patient or case.name,
            ),
            (frame, own.codes),
            replace(_summarise(frame, own, to_learn), is_frame=True),
        )
        for at, (frame, own) in enumerate(frames)
    ]


def _summarise(image: Scan, mask: CodedMask, with_digests: bool) -> CaseSummary:
    upright = to_canonical(image) if image.is_volume and not image.has_time else image
    summary = CaseSummary(
        upright.shape, upright.spacing, image.has_nominal_spacing, image.channels, mask.values, image.patient
    )
    if not with_digests:
        return summary
    low, high = _finite_range(image.array)
    # Files keep a volume's first axis fastest, and walking it in that order is several times quicker.
    values, codes = (
        array.swapaxes(0, 2) if image.is_volume else array for array in (upright.array, mask.codes)
    )
    return replace(
        summary,
        intensity=(low, high),
        thumbnails=thumbnails(image),
        digest=_digest(values, _narrowest_type(values, low, high)),
        mask_digest=_digest(codes, codes.dtype),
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
