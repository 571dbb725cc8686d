"""How the user's masks spell each class."""

from pydantic import BaseModel, ConfigDict

UNLABELLED = 255
"""Among class indices, a pixel that nobody has labelled. It counts in no loss, statistic or score."""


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
