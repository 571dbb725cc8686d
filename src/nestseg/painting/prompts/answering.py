"""What a click or a box changes in a scan's mask."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.correcting import Correction
from nestseg.painting.prompts.outlining import boxed_outline, clicked_outline, means_neighbour
from nestseg.painting.prompts.prompt import Answer, Prompt, Said
from nestseg.painting.prompts.propagation import Propagation
from nestseg.painting.prompts.shapes import spot, touching
from nestseg.painting.prompts.slices import Slices, Window
from nestseg.painting.prompts.subject import Subject
from nestseg.painting.prompts.surroundings import Surroundings
from nestseg.painting.prompts.views import Viewer
from nestseg.painting.prompts.walls import enclosing_wall


class Draft:
    """The slices that have changed."""

    def __init__(self, slices: Slices, shown: np.ndarray) -> None:
        self.slices, self.shown = slices, slices.stacked(shown)
        self.labels: dict[int, np.ndarray] = {}
        self.piece: dict[int, np.ndarray] = {}
        """The pixels that the prompt speaks for, changed or not."""

    def fill(self, index: int, pixels: np.ndarray, label: int) -> None:
        if pixels.any():
            self.labels[index], self.piece[index] = (
                np.where(pixels, np.uint8(label), self.shown[index]),
                pixels,
            )

    def answer(self, has_piece: bool, obeyed: Sequence[Said] = ()) -> Answer:
        for index, place, label in obeyed:
            if index in self.labels:
                self.labels[index][place] = label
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
    said = [Said(*slices.place(each.point), each.label) for each in earlier if each.point != prompt.point]
    said = [each for each in said if draft.shown[each.index][each.place] == each.label]
    if slices.is_volume and objects is None and plane[point] != prompt.label:
        around = Surroundings(slices, draft.shown, Said(index, point, prompt.label))
        if around.is_correction:
            changes = Correction(viewer, around, said).changes()
        else:
            changes = enclosing_wall(viewer, draft.shown, around.click)
        if changes:
            for at, pixels in changes.items():
                draft.fill(at, pixels, prompt.label)
            return draft.answer(False, said)
    subject = Subject.find(plane, numbers, point, prompt.label)
    is_gain = subject.label == prompt.label
    if is_gain and means_neighbour(viewer, index, subject, point):
        subject = subject.another()
    clicks = [
        (place, label in subject.classes)
        for at, place, label in said
        if at == index and subject.free[place] and (label or subject.own.any())
    ]
    outline = clicked_outline(viewer, index, subject, [*clicks, (point, is_gain)])
    draft.labels[index] = _redrawn(plane, subject, outline, point, prompt.label)
    draft.piece[index] = (outline & (draft.labels[index] == subject.label)) | spot(plane.shape, point)
    if slices.is_volume:
        takes = int(plane[point] * (plane[point] != prompt.label)) if is_gain else None
        carried = Propagation(viewer, draft.shown, subject.classes, index, subject.own, outline, takes, said)
        for at, moved in carried.changes(range(slices.count)):
            draft.fill(at, moved, prompt.label)
    return draft.answer(is_gain, said)


def answer_box(viewer: Viewer, shown: np.ndarray, prompt: Prompt, objects: np.ndarray | None) -> Answer:
    slices, draft = viewer.slices, Draft(viewer.slices, shown)
    (first, corner), (last, opposite) = sorted(
        (slices.place(prompt.point), slices.place(prompt.opposite or prompt.point))
    )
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
    takes = int(np.bincount(plane[outline] * (plane[outline] != prompt.label)).argmax())
    outline &= (plane == takes) | (plane == 0) | own
    draft.labels[index] = np.where(outline, np.uint8(prompt.label), np.where(own, np.uint8(0), plane))
    draft.piece[index] = outline
    if slices.is_volume:
        span = range(first, last + 1) if last > first else range(slices.count)
        for at, moved in Propagation(
            viewer, draft.shown, (prompt.label,), index, own, outline, takes
        ).changes(span):
            draft.fill(at, moved & inside if last > first else moved, prompt.label)
    return draft.answer(True)


def _redrawn(
    plane: np.ndarray, subject: Subject, outline: np.ndarray, point: tuple[int, int], label: int
) -> np.ndarray:
    """What the object gives up goes to the class that was clicked there, and elsewhere to the nearest."""
    is_inner = np.isin(plane, subject.inner)
    labels = np.where(outline & ~is_inner, np.uint8(subject.label), plane)
    lost = subject.own & ~outline & ~is_inner
    if lost.any():
        box = Window.around(subject.own).grown(1, Window(0, 0, *plane.shape)).box
        is_known = (plane[box] != subject.label) & ~is_inner[box]
        around = plane[box][is_known]
        labels[lost] = 0
        if around.any():
            nearest = ndimage.distance_transform_edt(~is_known, return_distances=False, return_indices=True)
            np.copyto(labels[box], plane[box][*nearest], where=lost[box])
        if lost[point] and around.any():
            labels[touching(lost & (labels == labels[point]), spot(plane.shape, point))] = label
    labels[point] = label
    return labels
