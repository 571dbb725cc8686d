from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nestseg.cli.console import messages, results
from nestseg.cli.options import Data, DeviceName, Precision, with_data_options
from nestseg.cli.progress import progress_bar
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError

if TYPE_CHECKING:
    from nestseg.metrics.comparison import Comparison


@with_data_options
def compare(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the tables, figures and runs.")],
    networks: Annotated[
        str | None, typer.Option(metavar="A,B", help="Their names. `default` is the planner's own choice.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=A,B", help="A plan field, or preset, and its values. May be repeated."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many times to train each variant, on one split.")] = 1,
    folds: Annotated[int | None, typer.Option(help="Cross-validate over this many folds.")] = None,
    time: Annotated[
        str | None, typer.Option(help="Wall-clock time for each run, such as 2m. The default is 5m.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Equal steps in place of equal time.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Likewise, in passes over the data.")] = None,
    preset: Annotated[
        str | None, typer.Option(help="A paper's recipe by name, or a TOML file of plan fields.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="A plan field for every run. May be repeated."),
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Held-out images and masks, to score in place of validation cases."),
    ] = None,
    rank_by: Annotated[
        str | None,
        typer.Option(metavar="SCORE", help="dice, object_f1, panoptic_quality or average_precision."),
    ] = None,
    runs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the runs here, for several comparisons to share.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace another comparison's tables. Runs are always kept.")
    ] = False,
    device: DeviceName = None,
    precision: Precision = None,
    **data_options: Any,
) -> None:
    """Train networks or settings on the same splits and budget, and test their differences.

    The same command again goes on where it stopped.
    """
    from nestseg.planning.choices import parse_assignments
    from nestseg.workflows.compare import compare
    from nestseg.workflows.comparing.variants import parse_axes

    if networks is None and not vary and seeds == 1 and folds is None:
        raise InputError("compare", "has nothing to compare", "Give --networks, --vary, --seeds or --folds")
    fields = {"preset": preset, "time": time, "steps": steps, "epochs": epochs, "folds": folds}
    leads = Ranks.of_this_process().leads
    try:
        with progress_bar("Comparing") as show:
            comparison = compare(
                data,
                out,
                networks=networks,
                vary=parse_axes(vary or []),
                seeds=seeds,
                test=test,
                rank_by=rank_by,
                runs=runs,
                overwrite=overwrite,
                device=device,
                precision=precision,
                watch=show if leads else None,
                **fields | data_options | parse_assignments(assignments or []),
            )
    except KeyboardInterrupt:
        messages.print("Stopped. The same command goes on from here.")
        raise
    if leads:
        _print_summary(comparison)


def _print_summary(comparison: "Comparison") -> None:
    from rich import box
    from rich.table import Column, Table

    from nestseg.metrics.case import METRICS
    from nestseg.report.comparison import caveats
    from nestseg.report.comparison_tables import PValue
    from nestseg.report.sections import cell_text, counted

    for key, title in comparison.classes.items():
        results.print(f"Class {title}, on the {comparison.scored_on} cases", style="bold")
        names = (f"{METRICS[comparison.metric]} (95% interval)", "Patients", "Parameters", "Steps")
        numbers = (Column(name, justify="right", no_wrap=True) for name in names)
        table = Table(Column("Variant", overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
        for variant, runs in comparison.runs.items():
            steps = round(sum(run.steps for run in runs) / len(runs))
            score = cell_text(comparison.score(variant, key, comparison.metric))
            counts = comparison.patient_count(variant, key), runs[0].parameters, steps
            table.add_row(variant, score, *map(cell_text, counts))
        results.print(table)
        differences = [difference for difference in comparison.differences if difference.key == key]
        if differences:
            real = sum(difference.is_significant for difference in differences)
            results.print(
                f"Significant after correction: {real} of {counted(len(differences), 'difference')}."
            )
        for each in (difference for difference in differences if difference.verdict != "no"):
            test = each.test
            runs_won = f"{each.won} of {each.repeats} runs" if each.is_significant else "the only run"
            results.print(
                f"  {test.first} over {test.second}: +{cell_text(test.difference)}, "
                f"p {PValue(test.p_holm):.3f}, won {test.won} of {test.cases} patients and {runs_won}",
                soft_wrap=True,
            )
    for caveat in caveats(comparison):
        results.print(caveat)
