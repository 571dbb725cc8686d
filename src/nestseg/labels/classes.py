"""How the user's masks spell each class."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

UNLABELLED = 255
"""Among class indices, a pixel that nobody has labelled. It counts in no loss, statistic or score."""
CLASS_COLOURS = [
    (255, 200, 0),
    (255, 70, 130),
    (60, 220, 90),
    (255, 120, 20),
    (190, 120, 255),
    (255, 255, 255),
]


class MaskClass(BaseModel):
    """One class as the training masks draw it. In a sequence of classes, the background comes first."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value: int | tuple[int, int, int]
    """A grey value or palette index, or an RGB colour."""
    name: str | None = None
    colour: tuple[int, int, int] | None = None
    """The palette's entry for `value`, where the masks are palette pictures."""

    @property
    def key(self) -> str:
        """The class in tables and JSON: `255`, or `#ff0000` for a colour."""
        return str(self.value) if isinstance(self.value, int) else f"#{bytes(self.value).hex()}"

    @property
    def title(self) -> str:
        """The class in files that must name it."""
        return self.name or f"Class {self.key}"


def class_colours(classes: Sequence[MaskClass]) -> list[tuple[int, int, int]]:
    """The colour that each class has in the user's masks, or else one of ours. The background is first."""
    ours = [(0, 0, 0), *CLASS_COLOURS * len(classes)]
    return [
        entry.value if isinstance(entry.value, tuple) else entry.colour or ours[index]
        for index, entry in enumerate(classes)
    ]
