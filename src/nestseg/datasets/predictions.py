"""Predicted masks for the cases of a data set, in that data set's classes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from nestseg.datasets.dataset import Case, Dataset
from nestseg.datasets.decoding import read_image
from nestseg.datasets.interpreting import case_notes, map_part, scoring_notes, settle
from nestseg.datasets.layouts.apart import list_masks, list_references
from nestseg.datasets.layouts.listing import CaseFiles, Listing, some
from nestseg.datasets.layouts.pairing import match_names
from nestseg.datasets.masks.codes import on_top
from nestseg.datasets.masks.declared import Declared
from nestseg.datasets.masks.mapping import LabelMapping, with_objects
from nestseg.datasets.masks.matching import counterpart, in_classes, is_bright, namesake
from nestseg.datasets.masks.meaning import map_labels
from nestseg.datasets.masks.reading import first_file, read_coded
from nestseg.datasets.masks.segments import CodedMask
from nestseg.datasets.masks.terms import Terms, labelled_values, select_classes
from nestseg.datasets.masks.values import MaskValues, code_of, totals
from nestseg.datasets.opening import assembled, decoded, listed
from nestseg.datasets.options import NO_OPTIONS, DataOptions, folded
from nestseg.datasets.slide_cases import outline_file, split_slides
from nestseg.errors import InputError, raise_together
from nestseg.formats import scan_name
from nestseg.labels import MaskClass, Segmentation
from nestseg.scans import Scan, shared_grid
from nestseg.scans.choices import calibrate


@dataclass(frozen=True, eq=False)
class Predictions:
    dataset: Dataset
    """The references."""
    _files: dict[str, CaseFiles]
    _mapping: LabelMapping

    def read(self, case: Case) -> tuple[Scan, Segmentation, Segmentation]:
        """The image, or a blank one where there is none, then the prediction and the reference."""
        part, at = self.dataset.places[case.name]
        grid, truth, guess = _read_pair(part.listing.cases[at], self._files[case.name], part.listing.options)
        predicted = replace(self._mapping.segmentation(at, guess.codes, grid), unlabelled=None, undrawn=())
        reference = part.mapping.segmentation(at, truth.codes, grid)
        return grid, predicted, with_objects(reference) if self.dataset.has_instances else reference


def open_predictions(
    predicted: Path, reference: Path, options: DataOptions = NO_OPTIONS, images: Path | None = None
) -> Predictions:
    """Pair and check every mask. Each side is a folder or one file; the reference may be a data set."""
    found, listing = (
        list_masks(predicted, options),
        listed(partial(list_references, reference, images), options),
    )
    options, files, guesses = listing.options, _pair_cases(found, predicted, listing), {}
    split_slides(listing)
    for case in listing.cases:
        if case.slide:
            own_files = files.get(case.name) or files[case.slide]
            files[case.name] = replace(own_files, masks=tuple(map(outline_file, own_files.masks)))

    def read(case: CaseFiles, options: DataOptions) -> tuple[Scan, CodedMask]:
        grid, truth, (_, guesses[case.name]) = _read_pair(case, files[case.name], options)
        return grid, truth

    part = decoded(reference, listing, None, to_learn=False, read=read)
    raise_together([*found.problems, *listing.problems])
    map_part(part)
    if part.mapping.has_own_values:  # a class that --labels asks for and no reference holds is still a result
        absent = sorted(labelled_values(options.labels) - set(map(code_of, part.mapping.classes)))
        part.mapping = replace(
            part.mapping, classes=(*part.mapping.classes, *(MaskClass(value=v) for v in absent))
        )
    whole = part.mapping
    settle(part, strict=False)
    raise_together(listing.problems)
    own = _map_predictions(
        [guesses[case.name] for case in listing.cases], predicted, whole, options, found.declared
    )
    is_open = options.instances is None and not options.labels and not any(c.name for c in whole.classes)
    if is_open and own.has_objects and not whole.has_objects and len(own.classes) == 2 < len(whole.classes):
        raise InputError(
            reference,
            f"holds {len(whole.classes) - 1} values, and the predictions are objects of one class",
            "Pass --instances if the values number objects, or --no-instances if they are classes",
        )
    own = own.noting(*case_notes(own, [case.name for case in listing.cases]))
    mapping = _in_reference_classes(own, whole, part.mapping, options.labels)
    part.mapping = replace(part.mapping, classes=mapping.classes)
    dataset = assembled([part])
    dataset.listing.notes += [*scoring_notes(dataset), *(f"Predictions: {note}" for note in mapping.notes)]
    return Predictions(dataset, files, mapping)


def _pair_cases(found: Listing, path: Path, listing: Listing) -> dict[str, CaseFiles]:
    """Each case's prediction. Only cases that have one stay in the listing."""
    if path.is_file() and len(listing.cases) == len(found.cases) == 1:
        return {listing.cases[0].name: found.cases[0]}
    matched, unmatched = _by_case_or_image(listing.cases, found.cases)
    # A data set with a stated split is scored on the splits that were predicted.
    splits = {case.split for case in listing.cases if matched[case.name]}
    if splits and (
        unscored := {case.split or "unstated" for case in listing.cases if case.split not in splits}
    ):
        listing.notes.append(f"Splits without any prediction are not scored: {', '.join(sorted(unscored))}.")
    if "train" in splits:
        listing.notes.append("Training cases are scored. For a test score, predict only the test cases.")
    cases, listing.cases, files = [c for c in listing.cases if c.split in splits or not splits], [], {}
    for case in cases:
        if not (own := matched[case.name]):
            subject = case.subject if case.coco_image is not None else case.mask_subject
            listing.refuse(subject, f"has no prediction in {path}", "Predict every reference case")
        elif len(own) > 1:
            listing.refuse(
                own[0].subject, f"predicts the same case as {own[1].masks[0].name}", "Keep only one of them"
            )
        else:  # under the name that it has in the tables of `predict`, so that the scores join them
            listing.cases.append(
                replace(case, name=own[0].name) if found.declared.classes and not case.slide else case
            )
            files[listing.cases[-1].name] = own[0]
    if unmatched:
        names = some([case.name for case in unmatched])
        listing.notes.append(f"Predictions without a reference are not scored: {len(unmatched)} ({names}).")
    return files


def _by_case_or_image(
    cases: Sequence[CaseFiles], predictions: Sequence[CaseFiles]
) -> tuple[dict[str, list[CaseFiles]], list[CaseFiles]]:
    """A prediction is named for its case or, as `predict` names it, for the way to the case's image."""
    matched, others = match_names((case.name for case in cases), predictions, lambda case: case.name)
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
        names = owners[folded(prediction.name)]
        (matched[min(names)] if len(names) == 1 else unmatched).append(prediction)
    for case in cases:  # the regions of a project's slide share its prediction
        matched[case.name] = matched[case.name] or [each for each in unmatched if each.name == case.slide]
    slides = {case.slide for case in cases}
    return matched, [each for each in unmatched if each.name not in slides]


def _read_pair(
    case: CaseFiles, prediction: CaseFiles, options: DataOptions
) -> tuple[Scan, CodedMask, CodedMask]:
    """The image or a blank one, and the reference and the prediction on it."""
    guess, truth = first_file(prediction), None if case.images else first_file(case)
    if case.images:
        grid, truth = read_image(case, options)
    else:
        grids = [on_top(each) for each in (truth, guess) if each]
        known = shared_grid(*grids) if grids[1:] else next(iter(grids), None)
        if not known or (known.is_partial and not grids[1:]):
            cause, remedy = "holds outlines, which have no grid", "Give their images with --images"
            raise InputError((prediction if truth else case).mask_subject, cause, remedy)
        grid = replace(known, array=np.zeros(known.shape, np.uint8), channel_names=())
        grid = grid if options.pixel_size is None else calibrate(grid, options.pixel_size)
    as_they_are = options.model_copy(update={"labels": None})
    return grid, read_coded(case, grid, options, truth), read_coded(prediction, grid, as_they_are, guess)


def _map_predictions(
    masks: Sequence[MaskValues],
    subject: Path,
    reference: LabelMapping,
    options: DataOptions,
    declared: Declared,
) -> LabelMapping:
    """They are read in the reference's terms, so that a few pixels of a class are never blemishes."""
    codes, held = [code_of(item) for item in reference.classes], totals(masks)
    numbers = [[value for value in mask.values if value] for mask in masks]
    several = any(len(own) > 1 for own in numbers)
    instances = options.instances
    if declared.classes or any(mask.segments is not None for mask in masks):
        instances = None
    elif len(codes) > 2 or (options.labels and not reference.has_objects):
        instances = False
    elif reference.has_objects or instances:
        instances = several
    elif instances is None and several and not any(mask.lossy for mask in masks):
        count_up = all(own == list(range(1, len(own) + 1)) for own in numbers)  # a model separated objects
        instances = (count_up and (is_bright(codes[-1]) or not reference.has_own_values)) or None
    background = codes[0] if codes[0] in held and not declared.classes else None
    # 255 may be unlabelled in the reference, and yet the only class of the predictions.
    unlabelled = [code for code in Terms.of(options.unlabelled).codes if code and len(held) > 2]
    said = DataOptions(
        instances=instances,
        background=str(background) if background and background > 0 else None,
        unlabelled=",".join(str(code) for code in unlabelled if code > 0 and not instances),
    )
    return map_labels(masks, subject, said, replace(declared, names={}, values=frozenset(codes[1:])))


def _in_reference_classes(
    own: LabelMapping, whole: LabelMapping, reference: LabelMapping, labels: str | None
) -> LabelMapping:
    """Followed by any that only predictions have. `whole` is the reference before `--labels`."""
    background, *chosen = reference.classes
    merged = (
        [members for _, members in select_classes(labels, whole.classes[1:], strict=False)] if labels else []
    )
    now = {item: new for members, new in zip(merged, chosen, strict=False) for item in members}

    def same(item: MaskClass) -> MaskClass | None:
        if named := namesake(item, chosen):
            return named
        if (
            labels
            and (item.name or whole.has_own_values)
            and (old := counterpart(item, own, whole, names_may_differ=True))
        ):
            return now.get(old, background)
        return counterpart(item, own, reference, names_may_differ=True) or (background if labels else None)

    mapping = in_classes(own, reference.classes, same)
    guessed = [
        f"{item.key} for {new.name}"
        for item in own.classes[1:]
        if not item.name and (new := same(item)) and new.name
    ]
    if guessed and not reference.has_own_values and len(mapping.classes) > 2:
        mapping = mapping.noting(
            f"They have no names, so {', '.join(guessed)} is assumed. --labels gives another order."
        )
    if others := [item.name for item in mapping.classes[len(reference.classes) :] if item.name]:
        mapping = mapping.noting(
            f"No reference has {', '.join(others)}. To match another name, give --labels THIS=THAT."
        )
    return mapping if mapping.classes[1:] else replace(mapping, classes=(background, MaskClass(value=1)))
