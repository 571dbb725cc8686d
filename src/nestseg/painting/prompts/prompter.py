"""What a project asks of the click and box tools."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from nestseg.painting.prompts.prompt import Answer, Prompt
from nestseg.painting.prompts.slices import Slices, resized
from nestseg.scans import Scan

if TYPE_CHECKING:
    from nestseg.painting.prompts.sam import Features, Sam

SIDE = 512


class Prompter:
    is_settled, has_learned = True, False

    def __init__(self, device: str | None = None) -> None:
        self._device, self._lock = device, threading.RLock()
        self._sam: Sam | None = None
        self._features: dict[int, Features] = {}

    def prepare(self, scan: Scan, axis: int | None = None, index: int | None = None) -> None:
        """Load SAM, and encode the picture or the slice that is likely to be clicked."""
        slices = Slices(scan, axis)
        self._encoded(slices, slices.count // 2 if index is None else index)

    def answer(
        self,
        scan: Scan,
        shown: np.ndarray,
        prompt: Prompt,
        earlier: Sequence[Prompt] = (),
        objects: np.ndarray | None = None,
    ) -> Answer:
        prompt.check(scan.shape)
        slices, labels = Slices(scan, prompt.axis), shown.copy()
        index, *point = slices.place(prompt.point)
        label, plane = prompt.label or shown[prompt.point], slices.stacked(labels)[index]
        marks = [(*slices.whole.share(*point), 1)]
        if prompt.opposite:
            corners = np.sort([point, slices.place(prompt.opposite)[1:]], axis=0)
            marks = [(*slices.whole.share(*corner), 2 + k) for k, corner in enumerate(corners)]
        logits, quality = self._loaded().decode(self._encoded(slices, index), marks)
        plane[resized(logits[quality.argmax()], plane.shape) > 0] = prompt.label
        if not prompt.opposite:
            labels[prompt.point] = prompt.label
        where = labels != shown
        where[prompt.point] = True
        box = ndimage.find_objects(where.view(np.uint8))[0]
        return Answer(
            box, labels[box], where[box], where[box] & (labels[box] == label) if prompt.label else None
        )

    def set_case(self, name: str, scan: Scan, labels: np.ndarray, network: np.ndarray | None = None) -> None:
        pass

    def remove_case(self, name: str) -> None:
        pass

    def learn(self, seconds: float) -> None:
        pass

    def predict(self, scan: Scan, network: np.ndarray | None = None) -> np.ndarray | None:
        return None

    def _loaded(self) -> "Sam":
        with self._lock:
            if self._sam is None:
                from nestseg.networks.device import Device
                from nestseg.painting.prompts import sam

                self._sam = sam.Sam(sam.download(), Device.select(self._device))
            return self._sam

    def _encoded(self, slices: Slices, index: int) -> "Features":
        picture = slices.picture(index, slices.whole, SIDE)
        with self._lock:
            if (key := hash(picture.tobytes())) not in self._features:
                self._features = dict(list(self._features.items())[-3:]) | {
                    key: self._loaded().encode(picture)
                }
            return self._features[key]
