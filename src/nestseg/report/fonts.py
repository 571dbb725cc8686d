"""A font for text in any script, from those that the computer has."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from PIL import ImageFont

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

SIZE = 13
FOLDERS = (
    "/usr/share/fonts", "/usr/local/share/fonts", "~/.local/share/fonts", "/System/Library/Fonts",
    "/Library/Fonts", "~/Library/Fonts", "$WINDIR/Fonts",
)  # fmt: skip


def legible(text: str) -> tuple[str, Font]:
    """The text, and the font that has most of its letters. Any other is spelled by its code, as [U+4E2D]."""
    best: tuple[set[str], Font] | None = None
    for font in _fonts():
        missing = {letter for letter in text if not _has(font, letter)}
        if best is None or len(missing) < len(best[0]):
            best = missing, font
        if not missing:
            break
    assert best
    return "".join(f"[U+{ord(letter):04X}]" if letter in best[0] else letter for letter in text), best[1]


def _fonts() -> Iterator[Font]:
    yield _own_font()
    yield from filter(None, map(_opened, _font_files()))


@cache
def _own_font() -> Font:
    return ImageFont.load_default(SIZE)


@cache
def _font_files() -> list[Path]:
    """Plain sans-serif faces first: theirs are the short names."""
    folders = (Path(os.path.expandvars(folder)).expanduser() for folder in FOLDERS)
    files = (file for folder in folders for file in folder.rglob("*.[oOtT][tT][cCfF]"))
    named = (file for file in files if "lastresort" not in file.name.lower())  # macOS's font of boxes
    return sorted(named, key=lambda file: ("sans" not in file.name.lower(), len(file.name), file))


@cache
def _opened(file: Path) -> Font | None:
    with suppress(OSError):
        return ImageFont.truetype(file, SIZE)
    return None


@cache
def _has(font: Font, letter: str) -> bool:
    """A font draws a letter that it lacks as it draws one that does not exist."""
    return letter == " " or bytes(font.getmask(letter)) != bytes(font.getmask("\U0010ffff"))
