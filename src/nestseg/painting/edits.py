"""What each tool does to a case's layers. Each function gives the layers that change."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from nestseg.errors import InputError
from nestseg.labels import UNLABELLED
from nestseg.painting.masks import Mask
from nestseg.painting.objects import cut_apart
from nestseg.painting.run_lengths import Box, layer, overwritten, shape_of
from nestseg.project_folder import BLANKS, Layers, RunLengths

Change = dict[str, RunLengths]


def painted(layers: Layers, box: Box, strokes: np.ndarray) -> Change:
    return {"strokes": overwritten(layer(layers, "strokes"), box, strokes != UNLABELLED, strokes)}


def erased(layers: Layers, box: Box, where: np.ndarray) -> Change:
    return {name: overwritten(runs, box, where, int(BLANKS[name])) for name, runs in layers.runs.items()}


def accepted(layers: Layers, box: Box, mask: Mask) -> Change:
    """One slice does not say which of its objects go on in the next, so it leaves them to the model."""
    if mask.labels.shape != layers.shape:
        everywhere = np.ones(mask.labels.shape, bool)
        return {"accepted": overwritten(layer(layers, "accepted"), box, everywhere, mask.labels)}
    objects = {"objects": RunLengths.of(mask.objects.view(np.uint32))} if mask.separates_objects else {}
    return {"accepted": RunLengths.of(mask.labels), **objects}


@dataclass(frozen=True)
class Touched:
    """The objects under a gesture. The arrays cover `box`, which holds those objects and no more."""

    box: Box
    labels: np.ndarray
    objects: np.ndarray
    gesture: np.ndarray
    plane: np.ndarray
    """The slice that the gesture was made on."""

    @classmethod
    def find(cls, case: str, mask: Mask, scope: Box, gesture: np.ndarray, plane: Box) -> "Touched":
        """The `mask` covers `scope` of the grid, and the gesture covers `plane` of the mask."""
        is_touched = np.zeros(mask.objects.max() + 1, bool)
        is_touched[mask.objects[plane][gesture]] = True
        is_touched[0] = False
        if not is_touched.any():
            raise InputError(case, "has no object there", "Draw over an outlined object")
        boxes = [
            box for box, hit in zip(ndimage.find_objects(mask.objects), is_touched[1:], strict=True) if hit
        ]
        box = tuple(
            slice(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*boxes, strict=True)
        )
        drawn, on_plane = np.zeros((2, *mask.labels.shape), bool)
        drawn[plane], on_plane[plane] = gesture, True
        offsets = [span.start for span in scope] or [0] * len(box)
        placed = tuple(slice(span.start + by, span.stop + by) for span, by in zip(box, offsets, strict=True))
        objects = mask.objects[box] * is_touched[mask.objects[box]]
        return cls(placed, mask.labels[box], objects, drawn[box], on_plane[box])


def deleted(layers: Layers, touched: Touched) -> Change:
    return painted(layers, touched.box, np.where(touched.objects > 0, 0, UNLABELLED).astype(np.uint8))


def joined(layers: Layers, touched: Touched) -> Change:
    """Objects of several classes take the class that has most of their voxels."""
    inside = touched.objects > 0
    if len(np.unique(touched.objects[inside])) < 2:
        raise InputError("The line", "touches only one object", "Draw it from one object into the other")
    most = int(np.bincount(touched.labels[inside]).argmax())
    strokes = np.where(inside & (touched.labels != most), most, UNLABELLED).astype(np.uint8)
    return _told_apart(layers, touched, inside.astype(np.int32)) | painted(layers, touched.box, strokes)


def cut(layers: Layers, touched: Touched) -> Change:
    pieces = np.zeros_like(touched.objects)
    for number, box in enumerate(ndimage.find_objects(touched.objects), start=1):
        if box is not None:
            parts = cut_apart(touched.objects[box] == number, touched.gesture[box], touched.plane[box])
            if parts is not None:
                pieces[box] += np.where(parts > 0, parts + pieces.max(), 0)
    if not pieces.any():
        raise InputError("The line", "cuts no object in two", "Draw it right across, from outside to outside")
    return _told_apart(layers, touched, pieces)


def _told_apart(layers: Layers, touched: Touched, pieces: np.ndarray) -> Change:
    """The pieces keep the outlines that they had, which are therefore recorded as accepted."""
    known, inside = layer(layers, "objects"), pieces > 0
    return {
        "objects": overwritten(known, touched.box, inside, pieces + int(known.values.max())),
        "accepted": overwritten(layer(layers, "accepted"), touched.box, inside, touched.labels),
    }


def checked_array(case: str, given: np.ndarray, shape: tuple[int, ...], box: Box) -> np.ndarray:
    array, wanted = np.asarray(given), shape_of(box, shape)
    if array.shape != wanted:
        raise InputError(
            case, f"has the grid {wanted}, but the array is {array.shape}", "Give one on that grid"
        )
    return array


def checked_strokes(case: str, strokes: np.ndarray, classes: int) -> np.ndarray:
    values = np.unique(strokes[strokes != UNLABELLED]).tolist()
    if wrong := [value for value in values if value not in range(classes + 1)]:
        remedy = f"Use 0 for the background, 1 to {classes} for the classes and {UNLABELLED} for unpainted"
        raise InputError(case, f"cannot be painted with {wrong[0]!r}", remedy)
    return strokes.astype(np.uint8, copy=False)
