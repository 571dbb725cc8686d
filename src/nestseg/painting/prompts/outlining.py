"""Adding or correcting one object on one slice."""


import numpy as np

from nestseg.painting.prompts.posterior import Proposal, field_of_logits, field_of_mask, likely_outline
from nestseg.painting.prompts.shapes import deepest, dice, signed_distance, specks, spot, touching
from nestseg.painting.prompts.slices import Window, resized
from nestseg.painting.prompts.subject import Subject
from nestseg.painting.prompts.views import Click, View, Viewer

Q = dict(
    multi=1.0,
    masked=1.0,
    boxed=1.0,
    learned=3.0,
    shown=1.0,
    more=0.5,
    empty=0.15,
    agree=2.0,
    iou=3.0,
    wall=0.5,
    apart=0.2,
    crumb=0.03,
    size=1.0,
)


def clicked_outline(
    viewer: Viewer, index: int, subject: Subject, clicks: list[Click], like: Window | None = None
) -> np.ndarray:
    """The object after the last of the clicks. A new one is looked for at the scale of `like`, its neighbour."""
    slices, bounds = viewer.slices, Window.at(clicks[-1][0])
    if subject.own.any():
        window = slices.window_for(index, bounds.joined(Window.around(subject.own)))
    else:
        window = (
            slices.window_for(index, bounds.grown(max(like.shape), slices.whole)) if like else slices.whole
        )
    outline = _outline_in(viewer.view(index, window), subject, clicks, None)
    if subject.is_part:
        return subject.own ^ touching(outline != subject.own, spot(outline.shape, clicks[-1][0]))
    if outline.any():
        bounds = bounds.joined(Window.around(outline))
        is_cut_off = not window.holds(bounds.grown(1, slices.whole))
        if (is_cut_off or not subject.own.any()) and (better := slices.window_for(index, bounds)) != window:
            return _outline_in(viewer.view(index, better), subject, clicks, outline)
    return outline


def is_another_object(viewer: Viewer, index: int, subject: Subject, point: tuple[int, int]) -> bool:
    """Whether a click beside an object means its neighbour."""
    view = viewer.view(
        index, viewer.slices.window_for(index, Window.at(point).joined(Window.around(subject.own)))
    )
    own = view.cells(subject.own)
    others = [(deepest(own), False)]
    logits, quality = max(view.ask([(view.cell(point), True)], several=True), key=lambda each: each[1])
    return np.count_nonzero(own & (logits > 0)) < Q["apart"] * np.count_nonzero(own)


def boxed_outline(viewer: Viewer, index: int, label: int, box: Window) -> np.ndarray:
    view = viewer.view(index, viewer.slices.window_for(index, box))
    first, last = view.cell(box[:2]), view.cell((box.bottom - 1, box.right - 1))
    logits = view.ask([], Window.at(first).joined(Window.at(last)))[0][0]
    if (learned := view.learned_class(label)) is not None and dice(learned > 0, logits > 0) > 0.7:
        logits = np.tanh(logits / 4) + np.tanh(learned / 4)
    found, outline = np.zeros((2, *viewer.slices.whole.shape), bool)
    found[view.window.box] = resized(logits, view.window.shape) > 0
    outline[box.box] = found[box.box] & ~specks(found[box.box], 0.1) if found[box.box].any() else True
    return outline


def _outline_in(view: View, subject: Subject, clicks: list[Click], rough: np.ndarray | None) -> np.ndarray:
    window, (point, is_inside) = view.window, clicks[-1]
    marks = [(view.cell(place), sign) for place, sign in clicks if window.holds(Window.at(place))]
    cell, own, free = marks[-1][0], view.cells(subject.own), view.cells(subject.free)
    own[cell], free[cell] = subject.own[point], True
    proposals = _proposals(
        view, subject.label, own, free, marks, None if rough is None else view.cells(rough)
    )
    chances = likely_outline(proposals, own, free | own, marks, view.rim & ~own, view.viewer.slices.is_volume)
    outline, seeds = subject.own.copy(), subject.own | spot(subject.own.shape, point)
    outline[window.box] = (resized(chances, window.shape) > 0.5) & subject.free[window.box]
    outline[point] = is_inside
    inside = touching(outline[window.box], seeds[window.box])
    outline[window.box] = inside & ~specks(inside, Q["crumb"], np.count_nonzero(subject.own))
    for place, sign in clicks:
        outline[place] = sign
    return outline


def _proposals(
    view: View, label: int, own: np.ndarray, free: np.ndarray, clicks: list[Click], rough: np.ndarray | None
) -> list[Proposal]:
    cell, is_inside = clicks[-1]
    seeds, proposals, prompts = own | spot(own.shape, cell), [], list(clicks)

    def offer(logits: np.ndarray, weight: float) -> np.ndarray:
        kept = touching((logits > 0) & free, seeds)
        proposals.append(
            Proposal(field_of_logits(logits, kept), weight if kept.any() or own.any() else weight / 20)
        )
        return kept

    expected = np.zeros_like(own)
    if (learned := view.learned_class(label)) is not None:
        expected = offer(learned, Q["learned"])
    rows, columns = np.indices(own.shape)
    distance = np.hypot(rows - cell[0], columns - cell[1])
    if own.any():
        proposals.append(Proposal(field_of_mask(own), Q["shown"] + Q["more"] * (len(clicks) - 1)))
        if not is_inside:
            proposals.append(Proposal(field_of_mask(np.zeros_like(own)), Q["empty"]))
        # The mistake is likely to reach as far beyond the click as the outline lies before it.
        reach = abs(signed_distance(own)[cell])
        changed = own | (distance <= reach) if is_inside else own & (distance > reach)
        if (core := changed if is_inside else own & (distance > 1.5 * reach)).any():
            prompts.insert(0, (deepest(core), True))
            offer(view.ask(prompts, mask=np.clip(2 * signed_distance(changed), -6, 6))[0][0], Q["masked"])
            offer(view.ask(clicks, Window.around(changed))[0][0], Q["boxed"])
    elif expected.any():
        offer(view.ask(clicks, Window.around(expected))[0][0], Q["boxed"])
    if rough is not None and rough.any():
        offer(view.ask(clicks, Window.around(rough))[0][0], Q["boxed"])
        expected = expected if expected.any() else rough
    if any(sign for _, sign in prompts):
        found = view.ask(prompts, several=True)
        odds = np.exp(
            [Q["iou"] * quality + Q["agree"] * dice(logits > 0, expected) for logits, quality in found]
        )
        if view.viewer.slices.is_volume:
            # No organ fills a slice.
            odds *= [
                np.exp(-Q["size"] * 10 * (logits > 0).mean() * view.window.share_of(view.viewer.slices.whole))
                for logits, _ in found
            ]
        for (logits, _), share in zip(found, odds / odds.sum(), strict=True):
            offer(logits, Q["multi"] * share)
    return proposals
