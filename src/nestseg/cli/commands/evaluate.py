from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nestseg.cli.console import print_json, results
from nestseg.cli.options import Json, Overwrite, with_data_options

if TYPE_CHECKING:
    from nestseg.metrics.summary import Evaluation


@with_data_options
def evaluate(
    predicted: Annotated[
        Path, typer.Argument(metavar="PREDICTED", help="A folder of predicted masks, or one.")
    ],
    reference: Annotated[
        Path, typer.Argument(metavar="REFERENCE", help="The true masks, or a whole data set.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="A folder for cases.csv, scores.json and report.html.")
    ] = None,
    as_json: Json = False,
    tolerance: Annotated[
        str | None,
        typer.Option(
            metavar="LENGTH",
            help="For surface Dice: such as 1.5um, or a number of millimetres where spacing is known and "
            "else of pixels. The default suits the pixel size.",
        ),
    ] = None,
    images: Annotated[
        Path | None, typer.Option(help="The cases' images, for outline files and the report's pictures.")
    ] = None,
    overwrite: Overwrite = False,
    **data_options: Any,
) -> None:
    """Score predicted masks against reference masks."""
    from nestseg.workflows.evaluate import evaluate

    evaluation = evaluate(
        predicted, reference, out=out, tolerance=tolerance, images=images, overwrite=overwrite, **data_options
    )
    if as_json:
        print_json(evaluation.to_json())
    else:
        _print_scores(evaluation)


def _print_scores(evaluation: "Evaluation") -> None:
    from rich import box
    from rich.table import Column, Table

    from nestseg.report import sections
    from nestseg.report.headlines import headlines
    from nestseg.report.score_tables import case_counts, class_tables, object_tables

    def print_tables(tables: list[sections.Table]) -> None:
        for table in tables:
            numbers = (Column(name, justify="right") for name in table.header[1:])
            printed = Table(table.header[0], *numbers, box=box.SIMPLE_HEAD, collapse_padding=True)
            for row in table.rows:
                printed.add_row(*map(sections.cell_text, row))
            results.print(printed)

    are_objects_first = evaluation.objects is not None and evaluation.objects.is_headline
    if are_objects_first:
        results.print("\n".join(headlines(evaluation.to_json())[:2]), style="bold")
        print_tables(object_tables(evaluation))
    for summary in evaluation.classes.values():
        results.print(f"Class {summary.title}", style="bold")
        results.print(case_counts(evaluation, summary))
        print_tables(class_tables(evaluation, summary))
    if not are_objects_first:
        print_tables(object_tables(evaluation))
