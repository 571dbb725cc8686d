"""What a click or a box changes in a scan's mask."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.outlining import boxed_outline, clicked_outline, is_another_object
from nestseg.painting.prompts.prompt import Answer, Prompt
from nestseg.painting.prompts.propagation import propagated
from nestseg.painting.prompts.shapes import spot, touching
from nestseg.painting.prompts.slices import Slices, Window
from nestseg.painting.prompts.subject import Subject
from nestseg.painting.prompts.views import Viewer


class Draft:
    """The slices that have changed."""

    def __init__(self, slices: Slices, shown: np.ndarray) -> None:
        self.slices, self.shown = slices, slices.stacked(shown)
        self.labels: dict[int, np.ndarray] = {}
        self.piece: dict[int, np.ndarray] = {}

    def fill(self, index: int, pixels: np.ndarray, label: int) -> None:
        if pixels.any():
            self.labels[index], self.piece[index] = (
                np.where(pixels, np.uint8(label), self.shown[index]),
                pixels,
            )

    def answer(self, has_piece: bool) -> Answer:
        indices = range(min(self.labels), max(self.labels) + 1)
        nothing = np.zeros(self.shown.shape[1:], bool)
        where = {k: self.piece.get(k, nothing) | (plane != self.shown[k]) for k, plane in self.labels.items()}
        flat = np.logical_or.reduce(list(where.values()))
        window = Window.around(flat) if flat.any() else Window(0, 0, 1, 1)
        planes = [
            [self.labels.get(k, self.shown[k]) for k in indices],
            *([each.get(k, nothing) for k in indices] for each in (where, self.piece)),
        ]
        labels, changed, piece = (
            self.slices.unstacked(np.stack([plane[window.box] for plane in each])) for each in planes
        )
        box = list(window.box)
        if self.slices.is_volume:
            box.insert(self.slices.axis, slice(indices.start, indices.stop))
        return Answer(tuple(box), labels, changed, piece if has_piece else None)


def answer_click(
    viewer: Viewer, shown: np.ndarray, prompt: Prompt, earlier: Sequence[Prompt], objects: np.ndarray | None
) -> Answer:
    slices, draft = viewer.slices, Draft(viewer.slices, shown)
    index, point = slices.place(prompt.point)
    plane, numbers = draft.shown[index], None if objects is None else slices.stacked(objects)[index]
    if not prompt.label and not plane[point]:
        draft.labels[index], draft.piece[index] = plane, spot(plane.shape, point)
        return draft.answer(False)
    subject = Subject.find(plane, numbers, point, prompt.label)
    is_gain = subject.label == prompt.label
    like = None
    if (
        numbers is not None
        and is_gain
        and subject.own.any()
        and not subject.own[point]
        and is_another_object(viewer, index, subject, point)
    ):
        like, subject = Window.around(subject.own), Subject.new(plane, prompt.label, point)
    said = [
        (*slices.place(each.point), each.label)
        for each in earlier
        if each.opposite is None and each.point != prompt.point
    ]
    clicks = [
        (place, label == subject.label)
        for at, place, label in said
        if at == index
        and plane[place] == label
        and (subject.own[place] or (label != subject.label and subject.free[place] and subject.own.any()))
    ]
    outline = clicked_outline(viewer, index, subject, [*clicks, (point, is_gain)], like)
    draft.labels[index] = _redrawn(plane, subject, outline, point, prompt.label)
    draft.piece[index] = outline | spot(plane.shape, point) if not is_gain else outline
    if slices.is_volume:
        for at, moved in propagated(
            viewer,
            draft.shown,
            subject.label,
            index,
            subject.own,
            outline,
            int(plane[point]),
            range(slices.count),
            is_gain,
            said,
        ):
            draft.fill(at, moved, prompt.label)
    for at, place, label in said:
        if at in draft.labels and draft.shown[at][place] == label:
            draft.labels[at][place] = label
    return draft.answer(is_gain)


def answer_box(viewer: Viewer, shown: np.ndarray, prompt: Prompt, objects: np.ndarray | None) -> Answer:
    slices, draft = viewer.slices, Draft(viewer.slices, shown)
    (first, corner), (last, opposite) = sorted((slices.place(prompt.point), slices.place(prompt.opposite)))
    box, index = Window.at(corner).joined(Window.at(opposite)), (first + last) // 2
    plane, inside = draft.shown[index], np.zeros(slices.whole.shape, bool)
    inside[box.box] = True
    if not prompt.label:
        for at in range(first, last + 1):
            draft.fill(at, inside, 0)
        return draft.answer(False)
    # It replaces the objects of its class that lie mostly in it.
    pieces = ndimage.label(plane == prompt.label)[0] if objects is None else slices.stacked(objects)[index]
    sizes = np.bincount(pieces.ravel())
    own = (np.bincount(pieces[inside], minlength=len(sizes)) > 0.7 * sizes)[pieces] & (plane == prompt.label)
    outline = boxed_outline(viewer, index, prompt.label, box)
    # Smaller classes within it stay, as a cup does within a disc.
    counts = np.bincount(plane[outline], minlength=1)
    takes = int(counts.argmax())
    outline &= (plane == takes) | (plane == 0) | own
    draft.labels[index] = np.where(outline, np.uint8(prompt.label), np.where(own, np.uint8(0), plane))
    draft.piece[index] = outline
    if slices.is_volume:
        span = range(first, last + 1) if last > first else range(slices.count)
        for at, moved in propagated(
            viewer, draft.shown, prompt.label, index, own, outline, takes, span, True
        ):
            draft.fill(at, moved & inside if last > first else moved, prompt.label)
    return draft.answer(True)


def _redrawn(
    plane: np.ndarray, subject: Subject, outline: np.ndarray, point: tuple[int, int], label: int
) -> np.ndarray:
    """What the object gives up goes to the class that was clicked there, and elsewhere to the nearest."""
    labels, lost = np.where(outline, np.uint8(subject.label), plane), subject.own & ~outline
    if lost.any():
        box = Window.around(subject.own).grown(1, Window(0, 0, *plane.shape)).box
        is_known = plane[box] != subject.label
        around = plane[box][is_known]
        labels[lost] = 0
        if around.any():
            nearest = ndimage.distance_transform_edt(~is_known, return_distances=False, return_indices=True)
            np.copyto(labels[box], plane[box][*nearest], where=lost[box])
        if lost[point] and around.any():
            labels[touching(lost & (labels == labels[point]), spot(plane.shape, point))] = label
    labels[point] = label
    return labels
