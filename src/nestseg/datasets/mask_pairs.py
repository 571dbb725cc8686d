"""Predicted masks beside their references, decoded as for training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from nestseg.datasets.census import DIM, Census
from nestseg.datasets.coding import BINARY_VALUES, Coding, code_of, decide_coding
from nestseg.datasets.decoding import Facts, read_image
from nestseg.datasets.drawing import read_drawing
from nestseg.datasets.folders import contents
from nestseg.datasets.grouping import PATIENT_NAME, group_cases, name_patients
from nestseg.datasets.label_names import read_label_names
from nestseg.datasets.layouts import list_cases
from nestseg.datasets.listing import Entry, Listing
from nestseg.datasets.options import DataOptions, label_terms, labelled_values, stated_codes
from nestseg.datasets.pairing import match_predictions
from nestseg.errors import InputError, raise_together
from nestseg.scans import MaskClass, Scan, is_dicom_folder, read_mask, scan_name
from nestseg.scans.affixes import MASK_SUFFIX


@dataclass(frozen=True, eq=False)
class MaskPair:
    """Class indices, and numbered objects where the masks have them, all on `grid`."""

    predicted: np.ndarray
    reference: np.ndarray
    spacing: tuple[float, ...] | None
    grid: Scan
    predicted_objects: np.ndarray | None
    reference_objects: np.ndarray | None


@dataclass(frozen=True, eq=False)
class MaskPairs:
    _listing: Listing
    _predictions: dict[str, Path]
    _reference: Coding
    _predicted: Coding
    _groups: list[int]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._position)

    @property
    def patients(self) -> dict[str, int]:
        """A number for each case, equal for cases of one patient."""
        return dict(zip(self.names, self._groups, strict=True))

    @property
    def knows_patients(self) -> bool:
        return any(entry.patient or PATIENT_NAME.search(entry.name) for entry in self._listing.entries)

    @property
    def classes(self) -> tuple[MaskClass, ...]:
        return self._reference.classes

    @property
    def notes(self) -> list[str]:
        of_predictions = [f"Predictions: {note}" for note in self._predicted.notes]
        return [*self._listing.notes, *self._reference.notes, *of_predictions]

    def load(self, name: str) -> MaskPair:
        at = self._position[name]
        (truth, _), (guess, _) = _read_pair(self._listing.entries[at], self._predictions[name], self._listing)
        forced = bool(self._listing.instances)
        reference = self._reference.labels(at, truth.array)
        return MaskPair(
            predicted=self._predicted.labels(at, guess.array),
            reference=reference,
            spacing=truth.spacing,
            grid=replace(truth, array=reference),
            predicted_objects=self._predicted.objects(at, guess.array) if self._predicted.numbered else None,
            reference_objects=self._reference.objects(at, truth.array)
            if self._reference.numbered or forced
            else None,
        )

    def image(self, name: str) -> Scan | None:
        """The case's image, on the pair's grid, where the reference is a whole data set."""
        entry = self._listing.entries[self._position[name]]
        return read_image(entry, DataOptions()) if entry.images else None

    @cached_property
    def _position(self) -> dict[str, int]:
        return {entry.name: at for at, entry in enumerate(self._listing.entries)}


def open_mask_pairs(predicted: Path, reference: Path, options: DataOptions | None = None) -> MaskPairs:
    """Pair and check every mask. Each side is a folder or one file; the reference may be a data set."""
    options = options or DataOptions()
    for path in (predicted, reference):
        if not path.exists():
            raise InputError(path, "does not exist", "Give a mask, or a folder of masks")
    listing = _list_references(reference, options)
    if options.group:
        name_patients(listing, options.group)
    predictions = _find_predictions(predicted, listing)
    truths, guesses = [], []
    for entry in listing.entries:
        try:
            if entry.name in predictions:
                (_, truth), (_, guess) = _read_pair(entry, predictions[entry.name], listing)
                truths.append(truth)
                guesses.append(guess)
        except InputError as error:
            listing.problems.append(error.with_traceback(None))
    raise_together(listing.problems)

    truth_coding = decide_coding(
        truths,
        reference,
        names=listing.label_names,
        instances=listing.instances,
        known=labelled_values(options.labels),
        background=next(iter(stated_codes(options.background)), None),
        unlabelled=stated_codes(options.unlabelled),
    )
    guess_coding = _predicted_coding(guesses, predicted, truth_coding, listing.instances)
    truth_coding, guess_coding = _in_common(truth_coding, guess_coding, options.labels)
    truth_coding.check_size(reference)
    groups = group_cases(listing, [Facts((), None, 1, (0, 0), "", "", census, None) for census in truths])
    return MaskPairs(listing, predictions, truth_coding, guess_coding, groups)


def _list_references(path: Path, options: DataOptions) -> Listing:
    if path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt", ".json"):
        return list_cases(path, options)
    masks = [path]
    if path.is_dir() and not is_dicom_folder(path):
        if (listing := list_cases(path, options)).entries:
            return listing
        files, folders = contents(path)
        masks = files or [folder for folder in folders if is_dicom_folder(folder)]
    listing = Listing(instances=options.instances)
    if options.instances is None and (options.labels or path.name.casefold() == "instances"):
        listing.instances = not options.labels
    if path.name.startswith("labels"):
        listing.label_names = read_label_names(path.parent)
    by_name: dict[str, Path] = {}
    for mask in masks:
        if (other := by_name.setdefault(MASK_SUFFIX.sub("", scan_name(mask)), mask)) is not mask:
            listing.refuse(mask, f"is the same case as {other.name}", "Keep only one of them")
    listing.entries = [Entry(name, (), (mask,)) for name, mask in sorted(by_name.items())]
    if not masks:
        listing.refuse(path, "holds no masks", "Give a folder of masks, or a data set")
    return listing


def _find_predictions(path: Path, listing: Listing) -> dict[str, Path]:
    if path.is_file() and len(listing.entries) == 1:
        return {listing.entries[0].name: path}
    files = [path] if path.is_file() else contents(path)[0]
    matched, strays = match_predictions(listing.entries, files)
    # A data set with a stated split is scored on the splits that were predicted.
    splits = {entry.split for entry in listing.entries if matched[entry.name]}
    if splits and (
        unscored := {entry.split or "unstated" for entry in listing.entries if entry.split not in splits}
    ):
        listing.entries = [entry for entry in listing.entries if entry.split in splits]
        listing.notes.append(f"Splits without any prediction are not scored: {', '.join(sorted(unscored))}.")
    if "train" in splits and len(splits) > 1:
        listing.notes.append(
            "Training cases are scored with the others. For a test score, predict only those."
        )
    for entry in listing.entries:
        found = matched[entry.name]
        if not found:
            listing.refuse(entry.masks[0], f"has no prediction in {path}", "Predict every reference case")
        elif len(found) > 1:
            listing.refuse(found[0], f"predicts the same case as {found[1].name}", "Keep only one of them")
    if strays:
        listing.notes.append(
            f"Predictions without a reference are not scored: {len(strays)}, such as {strays[0].name}."
        )
    return {name: found[0] for name, found in matched.items() if len(found) == 1}


def _read_pair(
    entry: Entry, prediction: Path, listing: Listing
) -> tuple[tuple[Scan, Census], tuple[Scan, Census]]:
    image = read_image(entry, DataOptions()) if entry.images else None
    truth = read_drawing(entry, listing.label_names, image)
    if truth[0].is_partial:  # a DICOM SEG may leave out its empty slices
        truth = read_drawing(entry, listing.label_names, read_mask(prediction))
    return truth, read_drawing(Entry(entry.name, (), (prediction,)), {}, truth[0])


def _predicted_coding(guesses: Sequence[Census], path: Path, truth: Coding, instances: bool | None) -> Coding:
    """Predictions are read in the reference's terms, so that a few pixels of a class are never strays."""
    codes = [code_of(item) for item in truth.classes]
    several = any(len({*census.values} - {0}) > 1 for census in guesses)
    if truth.numbered or instances:
        instances = several
    elif len(codes) > 2:
        instances = False
    elif instances is None and several and _is_bright(codes[-1]) and all(map(_counts_from_one, guesses)):
        instances = True  # from a model that separates objects
    background = codes[0] if any(codes[0] in census.values for census in guesses) else 0
    return decide_coding(guesses, path, names={}, instances=instances, known=codes[1:], background=background)


def _is_bright(code: int) -> bool:
    """Whether a value was chosen to be seen, rather than to number a class."""
    return code < 0 or code >= DIM


def _counts_from_one(census: Census) -> bool:
    values = [value for value in census.values if value]
    return not census.lossy and values == list(range(1, len(values) + 1))


def _in_common(truth: Coding, guess: Coding, labels: str | None) -> tuple[Coding, Coding]:
    """Express both sides in one list of classes: the reference's, then those that only predictions have."""
    classes = list(truth.classes)
    kept = [item for item in classes[1:] if _is_chosen(item, labels)]
    one_class = len(label_terms(labels)) == 1 if labels else len(kept) == 1
    index_of = {}
    for item in guess.classes[1:]:
        same = _same_class(item, classes[1:])
        if same is None and len(guess.classes) == 2 and one_class and kept and _both_binary(item, kept[0]):
            same = kept[0]
        if same is None:
            classes.append(same := item)
        index_of[item] = classes.index(same)
    # A class that is nowhere is still a result to report.
    terms = label_terms(labels) if labels else [["1"]] if len(classes) == 1 else []
    absent = {term for merged in terms for term in merged if term.isdecimal()} - {c.key for c in classes}
    classes += [MaskClass(value=value) for value in sorted(map(int, absent))]
    truth = truth.regrouped(classes, {item: at for at, item in enumerate(truth.classes)})
    guess = guess.regrouped(classes, index_of)
    return (truth.keeping(labels), guess.keeping(labels)) if labels else (truth, guess)


def _is_chosen(item: MaskClass, labels: str | None) -> bool:
    spellings = {item.key, (item.name or "").casefold()}
    return labels is None or any(spellings.intersection(merged) for merged in label_terms(labels))


def _same_class(item: MaskClass, classes: Sequence[MaskClass]) -> MaskClass | None:
    """The class with the same name, or else the same value, or else the same colour."""
    colours = [other for other in classes if isinstance(other.value, tuple)]
    named = [other for other in classes if item.name and other.name == item.name]
    valued = [other for other in classes if code_of(other) == code_of(item)]
    coloured = [other for other in classes if other.colour == item.value or item.colour == other.value]
    # Formats without colours hold the colours' places in the list of classes.
    placed = [other for at, other in enumerate(colours, 1) if item.value == at and not item.colour]
    return next(iter(named + valued + coloured + placed), None)


def _both_binary(item: MaskClass, only: MaskClass) -> bool:
    """Whether the predictions' only value is just another way to write the reference's only class.

    White is, and so is 1 beside a bright grey or a colour. 1 beside 2 is another class.
    """
    value, wanted = code_of(item), code_of(only)
    return value in BINARY_VALUES and (value != 1 or _is_bright(wanted))
