"""What a file of outlines holds for one image, before it is drawn."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from nestseg.labels.classes import Colour
from nestseg.labels.legend import Label, name_of
from nestseg.outlines.rasterising import Polygon

NUMBERED = re.compile(r"(.*?[^\W\d_](?=[-_ #])|[^\W\d_]{3,})[-_ #]*\d+(-\d+)*")


class Outline(NamedTuple):
    """One object or structure: the union of its polygons. Without any, it only declares its class."""

    label: Label
    polygons: tuple[Polygon, ...] = ()


def left_out(name: str | None, kind: str) -> str:
    return f"{name_of(name) or 'unnamed'} ({kind})"


def without_serial_numbers(names: Sequence[str | None]) -> list[str | None]:
    """`cell-1` and `cell-2` are two of the class `cell`. `L1` is a name, as is a `type 1` that recurs."""
    matches = [NUMBERED.fullmatch(name or "") for name in names]
    uses = Counter(names)
    classes = {match[1] for match in matches if match and uses[match[0]] > 1}
    return [
        match[1] if match and match[1] not in classes else name
        for name, match in zip(names, matches, strict=True)
    ]


def colour_of(stated: Any) -> Colour | None:
    """From three numbers, `#rrggbb`, or Java's packed number. A colour is not worth a refusal."""
    if isinstance(stated, str) and re.fullmatch(r"#[0-9a-fA-F]{6}", stated):
        stated = int(stated[1:], 16)
    if isinstance(stated, int):
        return stated >> 16 & 255, stated >> 8 & 255, stated & 255
    if isinstance(stated, list) and len(stated) >= 3 and all(part in range(256) for part in stated):
        return int(stated[0]), int(stated[1]), int(stated[2])
    return None
