"""One HTML file that holds all it needs, and loads nothing."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import jinja2
from PIL import Image

from nestseg.files import write_text
from nestseg.metrics.intervals import Estimate
from nestseg.report.sections import Cell, Section, cell_text


def write_report(target: Path, title: str, sections: Sequence[Section]) -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("nestseg.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        kind=lambda part: type(part).__name__, text=cell_text, sort_value=_sort_value, data_url=_data_url
    )
    write_text(target, templates.get_template("report.html").render(title=title, sections=sections))


def _sort_value(cell: Cell) -> Cell:
    return cell.mean if isinstance(cell, Estimate) else cell


def _data_url(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    # Colour at full resolution keeps the outlines sharp.
    picture.convert("RGB").save(encoded, "JPEG", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
