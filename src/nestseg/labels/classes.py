"""How the user's masks spell each class."""

from collections.abc import Sequence
from colorsys import hsv_to_rgb

from pydantic import BaseModel, ConfigDict, Field

Colour = tuple[int, int, int]

UNLABELLED = 255
"""Among class indices, a pixel that nobody has labelled. It counts in no loss, statistic or score."""
FIRST_COLOURS = (255, 200, 0), (255, 70, 130), (60, 220, 90), (255, 120, 20), (190, 120, 255), (255, 255, 255)


class MaskClass(BaseModel):
    """One class as the training masks draw it. In a sequence of classes, the background comes first."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    value: int | Colour
    """A grey value or palette index, or an RGB colour."""
    name: str | None = None
    colour: Colour | None = None
    """What the masks show it in: a segment's colour, or the palette's entry for `value`."""
    code: str | None = Field(default=None, repr=False)
    """Its DICOM terminology as 3D Slicer spells it, with each concept as `scheme^value^meaning`:
    `context~category~type~modifier~context~region~modifier`."""

    @property
    def key(self) -> str:
        """The class in tables and JSON: `255`, or `#ff0000` for a colour."""
        return str(self.value) if isinstance(self.value, int) else f"#{bytes(self.value).hex()}"

    @property
    def title(self) -> str:
        """The class in files that must name it."""
        return self.name or f"Class {self.key}"


def default_colour(index: int) -> Colour:
    """Ours for the class at an index. No two of the first thousands are the same."""
    if index <= len(FIRST_COLOURS):
        return FIRST_COLOURS[index - 1] if index else (0, 0, 0)
    # Irrational steps never return to a hue, and keep neighbouring classes far apart.
    hue, saturation, brightness = (index * step % 1 for step in (0.618034, 0.754878, 0.569840))
    parts = hsv_to_rgb(hue + 0.25, 1 - 0.55 * saturation, 1 - 0.35 * brightness)
    return round(255 * parts[0]), round(255 * parts[1]), round(255 * parts[2])


def class_colours(classes: Sequence[MaskClass]) -> list[Colour]:
    """The colour that each class has in the user's masks, or else one of ours. The background is first."""
    return [
        entry.value if isinstance(entry.value, tuple) else entry.colour or default_colour(index)
        for index, entry in enumerate(classes)
    ]
