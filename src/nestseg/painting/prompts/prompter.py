"""What a project asks of the click and box tools."""

import threading
import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from nestseg.labels import UNLABELLED
from nestseg.painting.prompts.answering import answer_box, answer_click
from nestseg.painting.prompts.first_mask import first_mask
from nestseg.painting.prompts.lessons import Lesson, Lessons
from nestseg.painting.prompts.prompt import Answer, Prompt
from nestseg.painting.prompts.shapes import dice
from nestseg.painting.prompts.slices import Slices, usual_axis
from nestseg.painting.prompts.views import Encoder, Viewer
from nestseg.scans import Scan

COMPARED_CASES = 10
"""The latest, on which the learned decoder and the project's network are compared."""


class Prompter:
    """Any thread may call it. SAM is loaded when it is first needed, and a click goes before other work."""

    def __init__(self, device: str | None = None) -> None:
        self._device, self._lessons = device, Lessons()
        self._encoder: Encoder | None = None
        self._loading, self._learning, self._clicking = threading.Lock(), threading.Lock(), threading.RLock()
        self._slices: WeakKeyDictionary[Scan, dict[int, Slices]] = WeakKeyDictionary()
        self._leads: dict[str, float] = {}
        """By how much Dice the decoder beat the network on each case, before either had learned it."""

    @property
    def is_settled(self) -> bool:
        return not self._lessons.owed

    @property
    def has_learned(self) -> bool:
        return self._lessons.learned is not None

    def prepare(self, scan: Scan, axis: int | None = None, index: int | None = None) -> None:
        """Load SAM, and encode what the first mask and the first click will need."""
        if scan.time_axis == 3:
            self._loaded()
            return
        viewer = self._viewer(scan, axis)
        if index is None or viewer.slices.axis != axis:
            self._first_mask(scan)
            index = viewer.slices.count // 2
        _ = viewer.view(index, viewer.slices.whole).features

    def answer(
        self,
        scan: Scan,
        shown: np.ndarray,
        prompt: Prompt,
        earlier: Sequence[Prompt] = (),
        objects: np.ndarray | None = None,
    ) -> Answer:
        """The change to the mask that is `shown`. `objects` numbers its objects, if they are told apart."""
        prompt.check(scan.shape)
        if scan.time_axis == 3:
            moment = prompt.point[3]
            *now, own = (each.at_one_time() for each in (*earlier, prompt) if each.point[3] == moment)
            numbers = None if objects is None else objects[..., moment]
            return self.answer(scan.frame(moment), shown[..., moment], own, now, numbers).at_time(moment)
        self._loaded()
        with self._clicking:
            if prompt.opposite is None:
                return answer_click(self._viewer(scan, prompt.axis), shown, prompt, earlier, objects)
            flat = [
                axis for axis, (a, b) in enumerate(zip(prompt.point, prompt.opposite, strict=True)) if a == b
            ]
            axis = prompt.axis if prompt.axis in flat or not flat else flat[-1]
            return answer_box(self._viewer(scan, axis, is_fixed=bool(flat)), shown, prompt, objects)

    def set_case(self, name: str, scan: Scan, labels: np.ndarray, network: np.ndarray | None = None) -> None:
        """An accepted mask, with what the project's network had predicted for it. `learn` does the work."""
        if scan.time_axis == 3:
            return
        if network is not None and name not in self._lessons:
            own = self._first_mask(scan)
            self._leads[name] = (0 if own is None else _score(own, labels)) - _score(network, labels)
        lesson = Lesson.of(self._sliced(scan, usual_axis(scan)), labels)
        with self._learning:
            self._lessons.add(name, lesson)

    def remove_case(self, name: str) -> None:
        """Take back what it taught."""
        with self._learning:
            self._lessons.remove(name)
            self._leads.pop(name, None)

    def learn(self, seconds: float) -> None:
        if self.is_settled:
            return
        encoder, deadline = self._loaded(), time.monotonic() + seconds
        with self._learning:
            while not self.is_settled and time.monotonic() < deadline:
                self._give_way()
                self._lessons.step(encoder)
            self._lessons.publish()

    def predict(self, scan: Scan, network: np.ndarray | None = None) -> np.ndarray | None:
        """The mask with no click. None if nothing has been learned, or the network has lately done better."""
        if network is not None and sum(list(self._leads.values())[-COMPARED_CASES:]) < 0:
            return None
        return self._first_mask(scan)

    def _first_mask(self, scan: Scan) -> np.ndarray | None:
        if not self.has_learned or scan.time_axis == 3:
            return None
        viewer = self._viewer(scan)
        return first_mask(viewer, self._lessons.speck) if viewer.learned else None

    def _viewer(self, scan: Scan, axis: int | None = None, is_fixed: bool = False) -> Viewer:
        """The decoder has learned on the usual slices, so a click is answered on those once it has."""
        usual, learned = usual_axis(scan), self._lessons.learned
        slices = self._sliced(scan, usual)
        if (
            axis not in (None, usual)
            and scan.is_volume
            and (is_fixed or not (learned or slices.thickness > 2 or scan.is_stack))
        ):
            slices, learned = self._sliced(scan, axis), None
        return Viewer(slices, self._loaded(), learned)

    def _sliced(self, scan: Scan, axis: int) -> Slices:
        known = self._slices.setdefault(scan, {})
        return known.get(axis) or known.setdefault(axis, Slices(scan, axis))

    def _loaded(self) -> Encoder:
        with self._loading:
            if self._encoder is None:
                from nestseg.networks.device import Device
                from nestseg.painting.prompts import sam

                networks = sam.Sam(*sam.download(), Device.select(self._device))
                networks.call_between_blocks(self._give_way)
                self._encoder = Encoder(networks)
            return self._encoder

    def _give_way(self) -> None:
        """Waits for another thread's click."""
        with self._clicking:
            pass


def _score(found: np.ndarray, labels: np.ndarray) -> float:
    is_known = labels != UNLABELLED
    found, labels = found[is_known], labels[is_known]
    classes = np.flatnonzero(np.bincount(np.append(found[found > 0], labels[labels > 0])))
    return float(np.mean([dice(found == k, labels == k) for k in classes] or [1]))
