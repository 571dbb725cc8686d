"""Captioned pictures in a grid, with a key to their colours."""

import math
from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw

from nestseg.report.fonts import legible

TILE, LINE, GAP = 256, 17, 6
PAPER, INK = (24, 24, 28), (230, 230, 230)


def contact_sheet(
    tiles: Sequence[tuple[str, Image.Image]], key: Mapping[str, tuple[int, ...]] | None = None
) -> Image.Image:
    """`key` has a colour for each name, as from `class_key`."""
    columns = max(1, min(len(tiles), math.ceil(math.sqrt(1.5 * len(tiles)))))
    cells = [_captioned(caption, picture) for caption, picture in tiles]
    entries = [_key_entry(name, colour) for name, colour in (key or {}).items()]
    rows = [part[at : at + columns] for part in (cells, entries) for at in range(0, len(part), columns)]
    heights = [max(cell.height for cell in row) + GAP for row in rows]
    sheet = Image.new("RGB", (columns * (TILE + GAP) + GAP, sum(heights) + GAP), PAPER)
    for down, row in enumerate(rows):
        for across, cell in enumerate(row):
            sheet.paste(cell, (GAP + across * (TILE + GAP), GAP + sum(heights[:down])))
    return sheet


def _captioned(caption: str, picture: Image.Image) -> Image.Image:
    cell, small = _with_text(caption, 2, TILE + 3), picture.copy()
    small.thumbnail((TILE, TILE))
    cell.paste(small, ((TILE - small.width) // 2, (TILE - small.height) // 2))
    return cell


def _key_entry(name: str, colour: tuple[int, ...]) -> Image.Image:
    cell = _with_text(name, LINE + 3, 0)
    cell.paste(colour, (2, 2, LINE - 2, LINE - 2))
    return cell


def _with_text(text: str, left: int, top: int) -> Image.Image:
    """A cell as tall as the whole text needs."""
    text, font = legible(text)
    lines = [""]
    for letter in text:
        if font.getlength(lines[-1] + letter) > TILE - left:
            lines.append("")
        lines[-1] += letter
    cell = Image.new("RGB", (TILE, top + LINE * len(lines)), PAPER)
    for number, line in enumerate(lines):
        ImageDraw.Draw(cell).text((left, top + number * LINE), line, INK, font)
    return cell
