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
    yield "Patients", f"{report['patients']}, grouped {report['grouping']}"
    if report["splits"]:
        yield "Split", ", ".join(f"{count} {split}" for split, count in report["splits"].items())
    if report["sizes"]:
        yield "Size", _range(report["sizes"], 1, 9)
    if report["spacings"]:
        unit, factor = ("µm", 1000) if min(report["spacings"]["median"]) < 0.1 else ("mm", 1)
        yield f"Spacing, {unit}", _range(report["spacings"], factor, 4)
    low, median, high = report["intensities"].values()
    yield "Intensity", f"{low[0]:g} to {high[1]:g}, typically {median[0]:g} to {median[1]:g}"
    whole = "labelled data" if report["unlabelled"] else "data"
    for key, item in report["class_details"].items():
        name = f"{item['name']}: " if item["name"] else ""
        objects = ", as separate objects" if report["instances"] else ""
        yield f"Class {key}", f"{name}in {item['cases']} case(s), {item['share']:.2%} of the {whole}{objects}"
    for name, cases in report["structures"].items():
        yield "Structure", f"{name}: {_which(cases, report['names'])}"
    if report["background"] not in ("0", "#000000"):
        yield "Background", report["background"]
    if report["unlabelled"]:
        yield "Unlabelled", f"{report['unlabelled']:.2%} of the data"
    if report["class_details"]:
        yield "Empty masks", report["empty_masks"]
    yield from (("Copies", ", ".join(names)) for names in report["duplicates"])
    yield from (("Note", note) for note in report["notes"])
    yield "Overlays", report.get("contact_sheet", "add --out DIR for a contact sheet")
    yield "Problems", len(report["problems"]) or "none"


def _range(spread: dict[str, list[float]], factor: float, digits: int) -> str:
    low, median, high = ("×".join(f"{n * factor:.{digits}g}" for n in row) for row in spread.values())
    return low if low == high else f"{low} to {high}, median {median}"


def _which(having: list[str], every: list[str]) -> str:
    """By the cases that have it or by those that do not, whichever are fewer."""
    from nestseg.datasets.layouts.listing import some

    if not (lacking := sorted(set(every) - set(having))):
        return "in every case"
    listed = f"not in {some(lacking, 10)}" if len(lacking) < len(having) else some(having, 10)
    return f"in {len(having)} of {len(every)} ({listed})"
