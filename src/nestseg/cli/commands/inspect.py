from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from nestseg.cli.console import messages, print_json, results
from nestseg.cli.options import Data, Json, Overwrite, with_data_options


@with_data_options
def inspect(
    data: Data,
    out: Annotated[Path | None, typer.Option(help="A folder for a contact sheet of overlays.")] = None,
    as_json: Json = False,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Describe a data set, and list every problem in it."""
    from nestseg.datasets import DataOptions
    from nestseg.workflows.inspect import inspect as run

    report = run(data, DataOptions(**options), out, overwrite)
    if as_json:
        print_json(report)
    elif report["cases"]:
        for heading, text in _lines(report):
            results.print(f"{heading:<12} {text}", soft_wrap=True)
    for problem in report["problems"]:
        messages.print(f"Error: {problem}", soft_wrap=True)
    if report["problems"]:
        raise typer.Exit(2)


def _lines(report: dict[str, Any]) -> Iterator[tuple[str, object]]:
    yield "Cases", f"{report['cases']} {report['kind']}, {report['channels']} channel(s)"
    yield "Patients", f"{report['patients']}, as far as names, headers and identical images tell"
    if report["splits"]:
        yield "Split", ", ".join(f"{count} {split}" for split, count in report["splits"].items())
    for heading, key in (("Size", "sizes"), ("Spacing, mm", "spacings")):
        if report[key]:
            low, median, high = ("×".join(f"{round(n, 3):g}" for n in row) for row in report[key].values())
            yield heading, low if low == high else f"{low} to {high}, median {median}"
    low, median, high = report["intensities"].values()
    yield "Intensity", f"{low[0]:g} to {high[1]:g}, typically {median[0]:g} to {median[1]:g}"
    for key, item in report["class_details"].items():
        name = f"{item['name']}: " if item["name"] else ""
        objects = ", as separate objects" if report["instances"] else ""
        yield f"Class {key}", f"{name}in {item['cases']} case(s), {item['share']:.2%} of the data{objects}"
    if report["class_details"]:
        yield "Empty masks", report["empty_masks"]
    yield from (("Identical", ", ".join(names)) for names in report["duplicates"])
    yield from (("Note", note) for note in report["notes"])
    yield "Overlays", report.get("contact_sheet", "add --out DIR for a contact sheet")
    yield "Problems", len(report["problems"]) or "none"
