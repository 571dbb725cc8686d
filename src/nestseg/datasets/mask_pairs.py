"""Predicted masks beside their references, decoded as for training."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nestseg.datasets.dataset import Case, Dataset
from nestseg.datasets.decoding import read_image
from nestseg.datasets.interpreting import scoring_notes, settle
from nestseg.datasets.layouts.apart import list_apart, list_masks
from nestseg.datasets.layouts.files import mask_name
from nestseg.datasets.layouts.finding import list_dataset
from nestseg.datasets.layouts.listing import CaseFiles, Listing, some
from nestseg.datasets.layouts.pairing import match_names
from nestseg.datasets.layouts.references import is_coco
from nestseg.datasets.masks.coding import Coding
from nestseg.datasets.masks.matching import ask_if_objects, code_predictions, in_common, with_absent_labels
from nestseg.datasets.masks.meaning import decide_coding
from nestseg.datasets.masks.reading import Mask, own_grid, read_codes
from nestseg.datasets.options import NO_OPTIONS, DataOptions, folded
from nestseg.datasets.patients import Tie, are_patients_known, find_ties, name_patients, number_groups
from nestseg.errors import InputError, raise_together
from nestseg.formats import is_dicom_folder, scan_name
from nestseg.labels import UNLABELLED, MaskClass, Segmentation
from nestseg.scans import Scan, shared_grid
from nestseg.scans.choices import calibrate


@dataclass(frozen=True, eq=False)
class MaskPair:
    """Class indices, and numbered objects where the masks have them, all on `grid`."""

    predicted: np.ndarray
    reference: np.ndarray
    spacing: tuple[float, ...] | None
    grid: Scan
    predicted_objects: np.ndarray | None
    reference_objects: np.ndarray | None
    undrawn: tuple[int, ...]
    """The classes that nobody outlined in the reference."""


@dataclass(frozen=True, eq=False)
class MaskPairs:
    spacings: list[tuple[float, ...] | None]
    """Of each case, where its files state one."""
    _listing: Listing
    _predictions: list[CaseFiles]
    _reference: Coding
    _predicted: Coding
    _ties: list[set[Tie]]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._position)

    @cached_property
    def groups(self) -> dict[str, int]:
        """A number for each case, equal for cases of one patient."""
        return dict(zip(self.names, number_groups(self._ties), strict=True))

    @cached_property
    def patients(self) -> dict[str, str | None]:
        """As a list, a folder or `--group` states them."""
        return {case.name: case.patient for case in self._listing.cases}

    @property
    def knows_patients(self) -> bool:
        return are_patients_known(self._ties)

    @property
    def classes(self) -> tuple[MaskClass, ...]:
        return self._reference.classes

    @property
    def notes(self) -> list[str]:
        of_predictions = [f"Predictions: {note}" for note in self._predicted.notes]
        return list(dict.fromkeys([*self._listing.notes, *self._reference.notes, *of_predictions]))

    def load(self, name: str) -> MaskPair:
        at, options = self._position[name], self._listing.options
        grid, (truth, _), (guess, _) = _read_pair(self._listing.cases[at], self._predictions[at], options)
        reference, predicted = self._reference.labels(at, truth), self._predicted.labels(at, guess)
        has_objects = self._reference.numbered or options.instances or self._listing.declared.instances
        return MaskPair(
            predicted=predicted % UNLABELLED if predicted.max() == UNLABELLED else predicted,
            reference=reference,
            spacing=self.spacings[at],
            grid=replace(grid, array=reference, layers=(), label_names={}, channel_names=()),
            predicted_objects=self._predicted.objects(at, guess) if self._predicted.numbered else None,
            reference_objects=self._reference.objects(at, truth) if has_objects else None,
            undrawn=self._reference.undrawn(at),
        )

    def image(self, name: str) -> Scan | None:
        """The case's image, on the pair's grid, where images were given or the reference is a data set."""
        case = self._listing.cases[self._position[name]]
        return read_image(case, self._listing.options) if case.images else None

    @cached_property
    def _position(self) -> dict[str, int]:
        return {case.name: at for at, case in enumerate(self._listing.cases)}


@dataclass(frozen=True, eq=False)
class Predictions:
    """A predicted mask for each case of a data set, in that data set's classes."""

    dataset: Dataset
    _pairs: MaskPairs

    def read(self, case: Case) -> tuple[Scan, Segmentation, Segmentation]:
        """The image, or a blank one where there is none, then the prediction and the reference."""
        pairs, at = self._pairs, self._pairs._position[case.name]
        files, options = pairs._listing.cases[at], pairs._listing.options
        grid, (truth, _), (guess, _) = _read_pair(files, pairs._predictions[at], options)
        if not files.images:
            grid = replace(grid, array=np.zeros(grid.shape, np.uint8), layers=(), channel_names=())
        reference = pairs._reference.segmentation(at, truth, grid)
        predicted = replace(pairs._predicted.segmentation(at, guess, grid), unlabelled=None, undrawn=())
        return grid, predicted, reference.numbered() if self.dataset.has_instances else reference


def open_predictions(
    predicted: Path, reference: Path, options: DataOptions = NO_OPTIONS, images: Path | None = None
) -> Predictions:
    """Pair and check every mask. Each side is a folder or one file; the reference may be a data set."""
    pairs = open_mask_pairs(predicted, reference, options, images)
    listing, coding = pairs._listing, pairs._reference.noting(*pairs.notes)
    cases = tuple(
        Case(
            f.name,
            f.images,
            f.masks,
            f.patient,
            f.split,
            pairs.groups[f.name],
            (),
            pairs.spacings[at],
            coding.counts(at)[1],
            coding.counts(at)[0],
            (0, 0),
            "",
            coding.undrawn(at),
        )
        for at, f in enumerate(listing.cases)
    )
    has_instances = bool(coding.numbered or options.instances or listing.declared.instances)
    return Predictions(
        Dataset(reference, cases, 1, has_instances, "", listing, coding, pairs._ties, []), pairs
    )


def open_mask_pairs(
    predicted: Path, reference: Path, options: DataOptions = NO_OPTIONS, images: Path | None = None
) -> MaskPairs:
    """Pair and check every mask. Each side is a folder or one file; the reference may be a data set."""
    found = list_masks(predicted, options)
    listing = _list_references(reference, images, options)
    name_patients(listing)
    options, predictions = listing.options, _match_predictions(found, predicted, listing)
    truths, guesses, spacings, headers = [], [], [], []
    for case in listing.cases:
        try:
            if case.name in predictions:
                grid, (_, truth), (_, guess) = _read_pair(case, predictions[case.name], options)
                truths.append(truth)
                guesses.append(guess)
                spacings.append(None if grid.has_nominal_spacing else grid.spacing)
                headers.append(grid.patient)
        except InputError as error:
            listing.problems.append(error.with_traceback(None))
    raise_together([*found.problems, *listing.problems])

    whole = with_absent_labels(decide_coding(truths, reference, options, listing.declared), options.labels)
    truth_coding = settle(whole, listing, reference, strict=False)
    raise_together(listing.problems)
    truth_coding = truth_coding.noting(*scoring_notes(truth_coding, listing.declared))
    guess_coding = code_predictions(guesses, predicted, whole, options, found.declared)
    ask_if_objects(whole, guess_coding, reference, options)
    return MaskPairs(
        spacings,
        listing,
        [predictions[case.name] for case in listing.cases],
        *in_common(whole, truth_coding, guess_coding, options.labels),
        find_ties(listing, [None] * len(headers), headers),
    )


def _list_references(path: Path, images: Path | None, options: DataOptions) -> Listing:
    if path.suffix.lower() in (".csv", ".tsv", ".txt") or path.name in ("dataset.json", "project.json"):
        return list_dataset(path, options)
    may_have_images = (path.is_dir() and not is_dicom_folder(path)) or (not images and is_coco(path))
    if may_have_images and (listing := list_dataset(path, options)).cases:
        return listing
    return list_apart(images, path, options, every_image=False) if images else list_masks(path, options)


def _match_predictions(found: Listing, path: Path, listing: Listing) -> dict[str, CaseFiles]:
    if path.is_file() and len(listing.cases) == len(found.cases) == 1:
        return {listing.cases[0].name: found.cases[0]}
    matched, unmatched = _by_case_or_image(listing.cases, found.cases)
    # A data set with a stated split is scored on the splits that were predicted.
    splits = {case.split for case in listing.cases if matched[case.name]}
    if splits and (
        unscored := {case.split or "unstated" for case in listing.cases if case.split not in splits}
    ):
        listing.cases = [case for case in listing.cases if case.split in splits]
        listing.notes.append(f"Splits without any prediction are not scored: {', '.join(sorted(unscored))}.")
    if "train" in splits:
        listing.notes.append("Training cases are scored. For a test score, predict only the test cases.")
    for case in listing.cases:
        own = matched[case.name]
        if not own:
            subject = case.subject if case.coco_image is not None else case.mask_subject
            listing.refuse(subject, f"has no prediction in {path}", "Predict every reference case")
        elif len(own) > 1:
            cause = f"predicts the same case as {own[1].masks[0].name}"
            listing.refuse(own[0].subject, cause, "Keep only one of them")
    if unmatched:
        names = some([case.name for case in unmatched])
        listing.notes.append(f"Predictions without a reference are not scored: {len(unmatched)} ({names}).")
    return {name: own[0] for name, own in matched.items() if len(own) == 1}


def _by_case_or_image(
    cases: Sequence[CaseFiles], predictions: Sequence[CaseFiles]
) -> tuple[dict[str, list[CaseFiles]], list[CaseFiles]]:
    """A prediction is named for its case or, as `predict` names it, for the way to the case's image."""

    def own_name(prediction: CaseFiles) -> str:
        is_one_file = prediction.coco_image is None and prediction.structures is None
        return (
            mask_name(prediction.masks[0])
            if is_one_file and prediction.masks[0].parent.name != prediction.name
            else prediction.name
        )

    matched, others = match_names((case.name for case in cases), predictions, own_name)
    owners = defaultdict(set)
    for case in cases if others else ():
        owners[folded(f"{case.name}_0000")].add(case.name)
        for image in case.images[:1]:
            folders = image.absolute().parent.parts
            for trail in ((*folders, scan_name(image)), (*folders, case.name)):
                for start in range(len(trail)):
                    owners[folded("_".join(trail[start:]))].add(case.name)
    unmatched: list[CaseFiles] = []
    for prediction in others:
        names = owners[folded(own_name(prediction))]
        (matched[min(names)] if len(names) == 1 else unmatched).append(prediction)
    return matched, unmatched


def _read_pair(case: CaseFiles, prediction: CaseFiles, options: DataOptions) -> tuple[Scan, Mask, Mask]:
    """The grid, and the reference and the prediction on it."""
    truth, guess = None if case.images else own_grid(case), own_grid(prediction)
    if case.images:
        grid = read_image(case, options)
    elif known := shared_grid(truth, guess) if truth and guess else truth or guess:
        if not (truth and guess) and known.is_partial:
            raise _needs_images(prediction if truth else case)
        grid = known if options.pixel_size is None else calibrate(known, options.pixel_size)
    else:
        raise _needs_images(case)
    as_they_are = options.model_copy(update={"labels": None})
    return grid, read_codes(case, grid, options, truth), read_codes(prediction, grid, as_they_are, guess)


def _needs_images(case: CaseFiles) -> InputError:
    return InputError(
        case.mask_subject, "holds outlines, which have no grid", "Give their images with --images"
    )
