"""Carrying a correction from the clicked slice through those beside it."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.first_mask import MOST_SLICES
from nestseg.painting.prompts.shapes import deepest, dice, radius, signed_distance, specks, touching
from nestseg.painting.prompts.slices import Window, resized, zoomed
from nestseg.painting.prompts.views import View, Viewer

T = dict(
    ridge=0.3,
    sam=1.0,
    look=1.0,
    prev=0.5,
    learned=0.5,
    stop=0.35,
    reach=0.8,
    fade=0.15,
    ctx=2.2,
    grey=3.0,
    dino=1.0,
    new=0.5,
    grow=0.3,
    most=2.5,
    cmost=1.3,
    zr=2.0,
)
GREYS = np.linspace(0, 255, 12, dtype=np.float32)


class Appearance:
    """A ridge regression that tells the object from its surroundings, on the slices that have been outlined."""

    def __init__(self) -> None:
        self._gram: np.ndarray | float = 0.0
        self._sums: np.ndarray | float = 0.0
        self._weights = np.zeros(0)

    def add(self, view: View, mask: np.ndarray, stress: np.ndarray, weight: float = 1) -> None:
        """The cells in `stress` count for as much as the object, or as its surroundings."""
        near = ndimage.maximum_filter(mask | stress, 2 * int(radius(mask | stress) / 2) + 5)
        random, columns = np.random.default_rng(0), _columns(view)
        for group, share in ((mask, 1), (near & ~mask, 1), (~near, 0.3), (stress, 0.5)):
            if group.any():
                rows, across = np.divmod(random.choice(np.flatnonzero(group), 150), group.shape[1])
                samples = np.hstack(
                    [
                        each[rows * len(each) // group.shape[0], across * len(each) // group.shape[1]]
                        for each in columns
                    ]
                )
                self._gram += weight * share * samples.T @ samples / len(samples)
                self._sums += weight * share * samples.T @ np.where(mask[rows, across], 1, -1) / len(samples)
        self._weights = np.linalg.solve(
            self._gram + T["ridge"] * 0.1 * np.eye(len(self._sums)), self._sums
        ).astype(np.float32)

    def field(self, view: View) -> np.ndarray:
        columns = _columns(view)
        parts = np.split(self._weights, np.cumsum([each.shape[2] for each in columns])[:-1])
        return sum(resized(each @ part, view.grid) for each, part in zip(columns, parts, strict=True))


def _columns(view: View) -> list[np.ndarray]:
    """Square maps of features, each of about unit length."""
    features = view.features
    maps = [each[0].permute(1, 2, 0) for each in features.embeddings[:2]] + [features.semantics[..., 1::3]]
    arrays = [each.float().cpu().numpy() for each in maps]
    arrays = [each / np.sqrt((each**2).sum(2).mean() + 1e-9) for each in arrays]
    arrays[2] *= T["dino"]
    grey = resized(view.picture.mean(2), arrays[0].shape)
    return [*arrays, T["grey"] / 3 * np.exp(-(((grey[..., None] - GREYS) / GREYS[1]) ** 2))]


def propagated(
    viewer: Viewer,
    labels: np.ndarray,
    label: int,
    index: int,
    before: np.ndarray,
    after: np.ndarray,
    takes: int,
    span: range,
    is_gain: bool,
    earlier: list = (),
) -> Iterator[tuple[int, np.ndarray]]:
    """Other slices, each with the pixels that the object gains or loses there.

    `labels` is the stack as shown, and `before` and `after` are the object on slice `index`.
    It may gain the background and the class `takes`.
    """
    slices = viewer.slices
    change = after & ~before if is_gain else before & ~after
    if not change.any():
        return
    window = zoomed(Window.around(before | after), slices.whole, T["ctx"])
    window = next(
        (
            each
            for each in slices.seen.get(index + 1, ())
            if each.holds(Window.around(before | after).grown(4, slices.whole))
            and max(each.shape) <= 1.5 * max(window.shape)
        ),
        window,
    )
    start, appearance = viewer.view(index, window), Appearance()
    appearance.add(start, start.cells(after), start.cells(change))
    if not is_gain:
        fullest = int((labels[:, *window.box] == label).sum((1, 2)).argmax())
        if fullest != index:
            view = viewer.view(fullest, window)
            appearance.add(view, view.cells(labels[fullest] == label), np.zeros(view.grid, bool))
    stride = int(np.clip(radius(change) / slices.thickness / 3, 1, max(slices.count / MOST_SLICES, 1)))
    is_new = np.count_nonzero(change) > 2 * np.count_nonzero(before & after)
    steps = MOST_SLICES if is_new else int(T["zr"] * radius(change) / slices.thickness / stride) + 1
    for step in (stride, -stride):
        previous, last, at = start.cells(after), start.cells(change), index
        least = T["fade"] * np.count_nonzero(last)
        most = np.count_nonzero(last) * (T["most"] if is_new else T["cmost"])
        for here in range(index + step, span.stop if step > 0 else span.start - 1, step)[:steps]:
            view, plane = viewer.view(here, window), labels[here]
            own, free = view.cells(plane == label), (plane == 0) | (plane == takes)
            found = _followed(view, label, previous, appearance, view.cells(free) | own)
            moved = found & ~own if is_gain else own & ~found
            moved = touching(ndimage.binary_opening(moved), last)
            moved = ndimage.binary_dilation(moved, np.ones((3, 3), bool)) & (
                found & ~own if is_gain else own & ~found
            )
            moved &= signed_distance(last) > -T["grow"] * radius(
                last
            ) - 0.5 * stride * slices.thickness * max(view.grid) / max(window.shape)
            is_denied = any(
                at == here
                and window.holds(Window.at(place))
                and moved[view.cell(place)]
                and (said == label) != is_gain
                for at, place, said in earlier
            )
            if is_denied or not least < np.count_nonzero(moved) < most:
                moved[:] = False
            fields = (
                signed_distance(last),
                np.maximum(signed_distance(moved), -radius(last))
                if not moved.any()
                else signed_distance(moved),
            )
            for between in range(at + np.sign(step), here + np.sign(step), np.sign(step)):
                share, pixels = (between - at) / step, np.zeros(plane.shape, bool)
                field = resized((1 - share) * fields[0] + share * fields[1], window.shape)
                pixels[window.box] = field > 0
                there = labels[between]
                if is_gain:
                    yield between, pixels & ((there == 0) | (there == takes))
                else:
                    yield between, pixels & (there == label)
            if not moved.any():
                break
            previous = touching(own | moved, moved) if is_gain else touching(own & ~moved, previous)
            last, at = moved, here


def _followed(
    view: View, label: int, previous: np.ndarray, appearance: Appearance, free: np.ndarray
) -> np.ndarray:
    """The object on this slice, given its outline on the last."""
    look = np.clip(appearance.field(view), -1, 1)
    if not previous.any():
        return look > 0
    distance = signed_distance(previous) / radius(previous)
    field = T["look"] * look + T["prev"] * np.clip(distance, -3, 0.3)
    if (learned := view.learned_class(label)) is not None:
        field += T["learned"] * np.tanh(learned / 4)
    expected = touching((field > 0) & free, previous)
    if np.count_nonzero(expected & previous) < T["stop"] * 0.5 * np.count_nonzero(previous):
        return np.zeros_like(previous)
    expected &= ~specks(expected, 0.1)
    logits = view.ask([(deepest(expected), True)], Window.around(expected))[0][0]
    found = touching(
        (field + T["sam"] * dice(logits > 0, expected) * np.tanh(logits / 3) > 0) & free, expected
    )
    return found if found.any() and look[found].mean() > T["stop"] - 0.1 else np.zeros_like(previous)
