"""The values that each setting of a network may have."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool, ValidationError

from nestseg.errors import InputError, raise_together
from nestseg.networks.attention import ATTENTION
from nestseg.networks.encoders import BACKBONES
from nestseg.networks.probe import PROBES

Count = Annotated[int, Field(ge=1)]


class Settings(BaseModel):
    """Each network's constructor says which of these it takes, and their published values."""

    channels: Count = Field(le=4096)
    classes: Count = Field(le=4096)
    width: Count = Field(le=512)
    depth: Count = Field(1, le=7)
    dims: Literal[2, 3] = 2
    stride: Count = Field(1, le=8)
    dropout: float = Field(0, ge=0, lt=1)
    lean: StrictBool = False
    attention: Literal[*ATTENTION] = "none"  # type: ignore[valid-type]
    attention_ratio: Count = Field(1, le=512)
    encoder: Literal[*BACKBONES] | None = None  # type: ignore[valid-type]
    probe: Literal[*PROBES] | None = None  # type: ignore[valid-type]
    pooling: list[list[Annotated[Count, Field(le=8)]]] | None = None


def checked_settings(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` in plain Python types, or one error that lists each value that no network could take."""
    try:
        settings = Settings(**given)
    except ValidationError as error:
        problems = {str(problem["loc"][0]): problem["msg"] for problem in error.errors()}
        raise_together(
            InputError(name, f"{key} cannot be {given[key]!r}", why) for key, why in problems.items()
        )
    return settings.model_dump(exclude_unset=True)
