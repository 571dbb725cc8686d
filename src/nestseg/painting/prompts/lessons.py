"""Teaching the decoder's copy from the accepted masks, and taking a lesson back."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from nestseg.labels import UNLABELLED
from nestseg.painting.prompts.first_mask import key_slices, object_windows
from nestseg.painting.prompts.slices import Slices, Window, resized
from nestseg.painting.prompts.views import CACHED_BYTES, Encoder, digest

if TYPE_CHECKING:
    from nestseg.painting.prompts.decoder_copy import DecoderCopy, Learned

LEAST_STEPS, STEPS_AN_EXAMPLE = 60, 7
"""For one case."""
FRESH = 0.25
"""The share of the steps that go to the latest case."""
MOST_OWED, MOST_EXAMPLES = 600, 60
FEATURE_BYTES = 5
"""For each byte of an example's picture."""


@dataclass(frozen=True, eq=False)
class Example:
    picture: np.ndarray
    target: np.ndarray
    """Each class's share of each cell of the logits, from 0 to 255."""
    is_zoomed: bool
    height: float

    @classmethod
    def of(
        cls,
        slices: Slices,
        index: int,
        window: Window,
        labels: np.ndarray,
        random: np.random.Generator | None = None,
        may_mirror: bool = False,
    ) -> "Example":
        """With `random`, it is moved, scaled and given another gamma."""
        is_zoomed = window != slices.whole
        side = slices.side(window)
        if random:
            shape = np.multiply(window.shape, random.uniform(0.75, 1.25 if is_zoomed else 1))
            shape = np.clip(shape.round().astype(int), 1, slices.whole.shape)
            start = window[:2] + (window.shape - shape) * random.random(2)
            start = np.clip(start.round().astype(int), 0, slices.whole.shape - shape)
            window = Window(*start.tolist(), *(start + shape).tolist())
        picture, inside = slices.picture(index, window, side), labels[index][window.box]
        count = int(inside.max(initial=0, where=inside != UNLABELLED)) + 1
        target = np.stack([255 * resized(inside == k, (side // 4,) * 2) for k in range(count)])
        if random:
            picture = (255 * np.linspace(0, 1, 256) ** np.exp(random.uniform(-0.35, 0.35))).astype(np.uint8)[
                picture
            ]
            if may_mirror:
                picture, target = picture[:, ::-1].copy(), target[..., ::-1]
        return cls(picture, target.round().astype(np.uint8), is_zoomed, slices.height(index))

    @cached_property
    def key(self) -> bytes:
        return digest(self.picture, self.target)


@dataclass(frozen=True)
class Lesson:
    """What one case teaches."""

    examples: list[Example]
    pieces: float
    """How many connected pieces a class has."""

    @classmethod
    def of(cls, slices: Slices, labels: np.ndarray) -> "Lesson":
        stack = slices.stacked(labels)
        keys = key_slices([k for k, plane in enumerate(stack) if (plane != UNLABELLED).any()])
        if not keys:
            return cls([], 1)
        known = np.where(stack[keys] == UNLABELLED, 0, stack[keys])
        windows = object_windows(slices, known > 0, 2)
        is_near = ndimage.binary_dilation(known.any((1, 2)))
        places = [(index, slices.whole) for index in keys]
        places += [(int(index), window) for window in windows for index in np.compress(is_near, keys)]
        examples = [Example.of(slices, index, window, stack) for index, window in places]
        # With several classes, or in a volume, left and right may be what tells them apart.
        may_mirror = not slices.is_volume and known.max(initial=0) == 1
        random = np.random.default_rng(0)
        for index, window in (places * (2 if slices.is_volume else 1))[: max(MOST_EXAMPLES - len(places), 0)]:
            examples.append(Example.of(slices, index, window, stack, random, may_mirror))
        counts = [
            ndimage.label(known[box] == k)[1] for k, box in enumerate(ndimage.find_objects(known), 1) if box
        ]
        return cls(examples, float(np.mean(counts or [1])))


class Lessons:
    def __init__(self) -> None:
        self.learned: Learned | None = None
        self.owed = 0
        """The steps that are still to be taken."""
        self._lessons: dict[str, Lesson] = {}
        self._copy: DecoderCopy | None = None
        self._before: tuple[str, DecoderCopy | None, int] | None = None
        """The latest case, with the copy and its debt from before it."""
        self._random = np.random.default_rng(0)

    def __contains__(self, name: str) -> bool:
        return name in self._lessons

    @property
    def speck(self) -> float:
        """The share of a class's largest piece below which another is unlikely to be meant."""
        return 0.3 / float(np.mean([each.pieces for each in list(self._lessons.values())] or [1])) ** 2

    def add(self, name: str, lesson: Lesson) -> None:
        keys = {each.key for each in lesson.examples}
        known = {each.key for each in self._lessons[name].examples} if name in self else set()
        if known - keys:
            self.remove(name)
        if keys == known or not keys:
            return
        if name not in self:
            self._before = name, self._copy and self._copy.copy(), self.owed
        elif self._before and self._before[0] != name:
            self._before = None
        self._lessons[name] = lesson
        self.owed = min(self.owed + _steps(len(keys - known)), MOST_OWED)
        while len(self._lessons) > 1 and self._bytes() > 0.8 * CACHED_BYTES:
            # It keeps its name, so that what it taught can still be taken back.
            oldest = next(other for other, each in self._lessons.items() if each.examples)
            self._lessons[oldest] = Lesson([], self._lessons[oldest].pieces)

    def remove(self, name: str) -> None:
        """The latest case is taken back at once. After another, the rest are learned anew."""
        if self._lessons.pop(name, None) is None:
            return
        if self._before and self._before[0] == name:
            _, self._copy, self.owed = self._before
        else:
            steps = sum(_steps(len(each.examples)) for each in self._lessons.values() if each.examples)
            self._copy, self.owed = None, min(steps, MOST_OWED)
        self._before = None
        self.publish()

    def step(self, encoder: Encoder) -> None:
        from nestseg.painting.prompts.decoder_copy import DecoderCopy

        lessons = [each for each in self._lessons.values() if each.examples]
        classes = max(len(example.target) - 1 for lesson in lessons for example in lesson.examples)
        if not classes:
            self.owed = 0
            return
        if self._copy is None or self._copy.classes < classes:
            self._copy = DecoderCopy(encoder.sam, classes, self._copy)
        is_fresh = self._random.random() < FRESH
        examples = lessons[-1 if is_fresh else self._random.integers(len(lessons))].examples
        example = examples[self._random.integers(len(examples))]
        self._copy.step(encoder.features(example.picture), example.is_zoomed, example.height, example.target)
        self.owed -= 1

    def publish(self) -> None:
        """A copy that has only begun, as after a restart, is not shown."""
        self.learned = self._copy.frozen() if self._copy and 3 * self._copy.steps >= self.owed else None

    def _bytes(self) -> int:
        return FEATURE_BYTES * sum(
            each.picture.nbytes for lesson in self._lessons.values() for each in lesson.examples
        )


def _steps(examples: int) -> int:
    return max(LEAST_STEPS, STEPS_AN_EXAMPLE * examples)
