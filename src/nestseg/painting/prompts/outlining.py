"""Adding or correcting one object on one slice."""

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.posterior import Proposal, likely_outline
from nestseg.painting.prompts.shapes import deepest, dice, signed_distance, specks, spot, touching
from nestseg.painting.prompts.slices import Window, resized
from nestseg.painting.prompts.subject import Subject
from nestseg.painting.prompts.views import Click, View, Viewer

LEARNED, SAM, GROWN, SHOWN, NOTHING = 3.0, 1.0, 1.0, 0.5, 0.15
"""The proposals' weights. That of the outline as shown grows with each click."""
QUALITY, AGREEMENT = 3.0, 2.0
"""What SAM's three masks are weighed by: the IoU that it expects, and their Dice with the learned mask."""
MIDDLE = 0.9
CRUMB = 0.03
"""A piece below this share of the object is not left behind."""


def clicked_outline(viewer: Viewer, index: int, subject: Subject, clicks: list[Click]) -> np.ndarray:
    """The object after the last of the clicks. A second look follows where the first had the wrong scale."""
    slices, point = viewer.slices, clicks[-1][0]
    if _is_rejected(subject, clicks):
        return np.zeros_like(subject.own)
    window = _first_window(viewer, index, subject, point)
    outline = _outline_in(viewer.view(index, window), subject, clicks, None)
    if subject.is_part:
        return subject.own ^ touching(outline != subject.own, spot(outline.shape, point))
    if outline.any():
        bounds = Window.at(point).joined(Window.around(outline))
        is_cut_off = not window.holds(bounds.grown(1, slices.whole))
        is_unscaled = not subject.own.any() and not subject.usual_side
        if (is_cut_off or is_unscaled) and (better := slices.window_for(index, bounds)) != window:
            return _outline_in(viewer.view(index, better), subject, clicks, outline)
    return outline


def means_neighbour(viewer: Viewer, index: int, subject: Subject, point: tuple[int, int]) -> bool:
    """Whether a click beside one of many objects means another one."""
    if not subject.usual_side or not subject.own.any() or subject.own[point]:
        return False
    view = viewer.view(index, _first_window(viewer, index, subject, point))
    logits, _ = max(view.ask([(view.cell(point), True)], several=True), key=lambda each: each[1])
    own = view.cells(subject.own)
    return bool(np.sum(own & (logits > 0)) < 0.3 * own.sum())


def boxed_outline(viewer: Viewer, index: int, label: int, box: Window) -> np.ndarray:
    """The whole box, where SAM sees nothing in it."""
    view = viewer.view(index, viewer.slices.window_for(index, box))
    first, last = view.cell(box[:2]), view.cell((box.bottom - 1, box.right - 1))
    logits = view.ask([], Window.at(first).joined(Window.at(last)))[0][0]
    if (learned := view.learned_classes((label,))) is not None and dice(learned > 0, logits > 0) > 0.7:
        logits = np.tanh(logits / 4) + np.tanh(learned / 4)
    found, outline = np.zeros((2, *viewer.slices.whole.shape), bool)
    found[view.window.box] = resized(logits, view.window.shape) > 0
    inside = found[box.box]
    outline[box.box] = inside & ~specks(inside, 0.1) if inside.any() else True
    return outline


def _is_rejected(subject: Subject, clicks: list[Click]) -> bool:
    """Whether it is a click against the very middle of an object that no click has asked for."""
    if subject.is_part or subject.inner or any(is_inside for _, is_inside in clicks):
        return False
    bounds, (row, column) = Window.around(subject.own), clicks[-1][0]
    depth = ndimage.distance_transform_edt(np.pad(subject.own[bounds.box], 1))
    return depth[row - bounds.top + 1, column - bounds.left + 1] >= MIDDLE * depth.max()


def _first_window(viewer: Viewer, index: int, subject: Subject, point: tuple[int, int]) -> Window:
    slices = viewer.slices
    bounds = Window.at(point).grown(0.7 * (subject.usual_side or 0), slices.whole)
    if subject.own.any():
        return slices.window_for(index, bounds.joined(Window.around(subject.own)))
    return slices.window_for(index, bounds) if subject.usual_side else slices.whole


def _outline_in(view: View, subject: Subject, clicks: list[Click], rough: np.ndarray | None) -> np.ndarray:
    window, (point, is_inside) = view.window, clicks[-1]
    marks = [(view.cell(place), sign) for place, sign in clicks if window.holds(Window.at(place))]
    cell, own, free = marks[-1][0], view.cells(subject.own), view.cells(subject.free)
    own[cell], free[cell] = subject.own[point], True
    proposals = _proposals(
        view, subject.classes, own, free, marks, None if rough is None else view.cells(rough)
    )
    likeness = view.likeness(cell) if view.viewer.slices.is_volume else None
    if likeness is not None:
        alike = (likeness > 0.5) & (free & ~own if is_inside else own)
        grown = (
            ndimage.maximum_filter(
                touching(
                    ndimage.binary_opening(alike, iterations=2),
                    ndimage.maximum_filter(spot(own.shape, cell), 5),
                ),
                3,
            )
            & alike
        )
        proposals.append(Proposal.of_mask(own ^ grown, GROWN))
    chances = likely_outline(proposals, own, free | own, marks, view.rim & ~own, likeness)
    outline, seeds = subject.own.copy(), subject.own | spot(subject.own.shape, point)
    outline[window.box] = (resized(chances, window.shape) > 0.5) & subject.free[window.box]
    outline[point] = is_inside
    inside = touching(outline[window.box], seeds[window.box])
    outline[window.box] = inside & ~specks(inside, CRUMB, int(np.count_nonzero(subject.own)))
    for place, sign in clicks:
        outline[place] = sign
    return outline


def _proposals(
    view: View,
    classes: tuple[int, ...],
    own: np.ndarray,
    free: np.ndarray,
    clicks: list[Click],
    rough: np.ndarray | None,
) -> list[Proposal]:
    """From the learned decoder, the outline as it is, and SAM with points, a box and a mask."""
    cell, is_inside = clicks[-1]
    seeds, proposals, points = own | spot(own.shape, cell), [], list(clicks)

    def offer(logits: np.ndarray, weight: float) -> np.ndarray:
        kept = touching((logits > 0) & free, seeds)
        proposals.append(Proposal.of_logits(logits, kept, weight if kept.any() or own.any() else weight / 20))
        return kept

    learned = view.learned_classes(classes)
    expected = np.zeros_like(own) if learned is None else offer(learned, LEARNED)
    if own.any():
        proposals.append(Proposal.of_mask(own, SHOWN * (len(clicks) + 1)))
        # The mistake is likely to reach as far beyond the click as the outline lies before it.
        rows, columns = np.indices(own.shape)
        beyond = np.hypot(rows - cell[0], columns - cell[1]) / abs(signed_distance(own)[cell])
        changed = own | (beyond <= 1) if is_inside else own & (beyond > 1)
        if (core := changed if is_inside else own & (beyond > 1.5)).any():
            points.insert(0, (deepest(core), True))
            offer(view.ask(points, mask=np.clip(2 * signed_distance(changed), -6, 6))[0][0], SAM)
            offer(view.ask(clicks, Window.around(changed))[0][0], SAM)
    elif expected.any():
        offer(view.ask(clicks, Window.around(expected))[0][0], SAM)
    if not is_inside:
        proposals.append(Proposal.of_mask(np.zeros_like(own), NOTHING))
    if rough is not None and rough.any():
        offer(view.ask(clicks, Window.around(rough))[0][0], SAM)
        expected = expected if expected.any() else rough
    if any(sign for _, sign in points):
        found, slices = view.ask(points, several=True), view.viewer.slices
        odds = np.exp([QUALITY * iou + AGREEMENT * dice(logits > 0, expected) for logits, iou in found])
        if slices.is_volume:  # no organ fills a slice
            odds *= [
                np.exp(-10 * (each > 0).mean() * view.window.share_of(slices.whole)) for each, _ in found
            ]
        for (logits, _), share in zip(found, odds / odds.sum(), strict=True):
            offer(logits, SAM * share)
    return proposals
