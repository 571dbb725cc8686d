"""Everything but the weights that is needed to use a model. It travels with runs and exported files."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from nestseg.errors import InputError
from nestseg.labels.classes import MaskClass
from nestseg.model.object_targets import CentreTarget, RimTarget
from nestseg.model.target import Target

FORMAT_VERSION = 4
OWN = "own"
"""The network of a run that was given the user's own module, which it keeps as a graph."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Window(Record):
    """A fixed range of intensities, for scans whose values mean the same in every case."""

    low: float
    high: float
    unit: Literal["hounsfield", "8-bit"] | None = None
    """What inputs must be in. Anything else is refused."""


class Preprocessing(Record):
    """How a scan becomes a working array, (channels, depth, height, width). Pictures have depth 1."""

    volume: bool
    channels: int
    windows: tuple[Window | None, ...]
    """For each channel. Without a window, each case is brought to mean 0 and deviation 1."""
    axes: tuple[int, int, int] = (2, 1, 0)
    """A volume's RAS axes that become depth, height and width."""
    spacing: tuple[float, float, float] | None = None
    """A volume's working spacing, in millimetres."""
    scale: float = 1.0
    """A picture's working size, as a share of its own."""
    size: tuple[int, int] | None = None
    """The working height and width, where they are fixed. With a width of 0, the first number is the long
    side and the aspect is kept."""
    dims: Literal[2, 3] = 2
    neighbours: int = 0
    """The slices on each side that a 2-D network sees as more channels."""
    pixel_size: tuple[float, ...] | None = None
    """The training scans' median spacing in millimetres, along (depth,) height and width, where they state
    one. A picture is brought to it before `scale`, and a volume that states none is taken to have it."""
    counts_voxels: bool = False
    """The training volumes stated no spacing, so `spacing` counts their voxels, and any scan's."""
    stored_as: str = "RAS"
    """Where the axes of most training volumes pointed in their files, as other programs will read them."""
    channel_choice: str | None = None
    """The --channels of training, which prediction repeats."""
    channel_names: tuple[str, ...] = ()
    stains: tuple[str, ...] = ()
    """Where the name of just one channel holds one of these words, that channel alone is the input."""
    object_size: tuple[float, float] | None = None
    """The range of diameters, in pixels, that a picture is rescaled to bring its objects into."""

    @property
    def network_channels(self) -> int:
        return self.channels * (2 * self.neighbours + 1)


class Tiling(Record):
    size: tuple[int, ...]
    """The most that the network sees at once."""
    multiple: tuple[int, ...]
    """Smaller inputs are padded to a multiple of this, so that the network's levels line up."""
    mirror_axes: tuple[int, ...] = ()
    """The network's spatial axes that were flipped in training, and so may be flipped in prediction."""
    averages_flips: bool = False
    """Whether they always are."""
    skips_blank: bool = False
    """Whether blank margins are background, which the network need not see."""


class Finish(Record):
    """How logits become a mask."""

    offsets: tuple[float, ...] = ()
    """Added to each class's logits. With two classes, this moves the threshold."""
    temperature: float = 1.0
    """Logits are divided by this to give calibrated probabilities."""
    single_object: bool = False
    """Whether small, unsure components beside the largest of all that is not background are dropped."""
    smallest_share: float = 0.0
    """Unsure components under this share of the largest of their class are dropped."""
    speck_share: float = 0.0
    """Separated objects under this share of their usual size are dropped, but for those on the edge."""
    core_threshold: float = 0.5
    """Each piece of a centre map above this is the core of an object."""
    edge_cores: bool = False
    """Whether a lower piece at the picture's edge is one too."""
    usual_size: float | None = Field(default=None, exclude=True)
    """In pixels, where one size holds for all parts of an image. Otherwise each finds its own."""


class Familiar(Record):
    """What the training cases were like, for spotting unlike inputs."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    """The range of a few statistics of the working images, with a margin."""
    traits: dict[str, tuple[float, float]] = {}
    """The least and the greatest of their sizes and colours."""
    modalities: tuple[str, ...] = ()
    """DICOM's codes, and an empty one for scans that have none."""
    appearances: str = ""
    """About two dozen statistics of each training picture, as `inference.appearance` packs them."""
    reach: float = 0.0
    """How far from those a picture may lie and still be in distribution."""


class ModelDescription(Record):
    format_version: int = FORMAT_VERSION
    network: str
    settings: dict[str, JsonValue]
    members: int = 1
    """How many such networks, one for each fold, have their logits averaged."""
    classes: tuple[MaskClass, ...]
    overlapping: tuple[tuple[int, ...], ...] = ()
    """Where classes overlap, the class indices of each layer."""
    separates_objects: bool = False
    has_rims: bool = False
    """Objects are separated as they were up to format version 3."""
    preprocessing: Preprocessing
    tiling: Tiling
    finish: Finish = Finish()
    familiar: Familiar | None = None
    level: int | None = None
    """The head that a nested grid has been pruned to."""

    @property
    def target(self) -> Target:
        if not self.separates_objects:
            return Target(len(self.classes), self.overlapping)
        kind = RimTarget if self.has_rims else CentreTarget
        return kind(len(self.classes), self.overlapping, self.preprocessing.dims)

    @property
    def outputs(self) -> int:
        return self.target.outputs

    @classmethod
    def parse(cls, text: str | bytes, source: Path) -> Self:
        try:
            stored = json.loads(text)
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(
                    source,
                    f"has format version {stored['format_version']}, newer than {FORMAT_VERSION}",
                    "Upgrade nestseg",
                )
            return cls.model_validate(_migrated(stored))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                source, "is not a whole nestseg model description", "Copy it again, or train again"
            ) from error


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Every other field that later versions added has a default that does as the earlier ones did."""
    if stored["format_version"] < 4:
        stored = stored | {"has_rims": stored.get("separates_objects", False)}
    return stored | {"format_version": FORMAT_VERSION}
