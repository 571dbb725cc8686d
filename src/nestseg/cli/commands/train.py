from pathlib import Path
from typing import Annotated, Any

import typer

import nestseg
from nestseg.cli.console import messages, results
from nestseg.cli.options import DeviceName, Overwrite, Precision, with_data_options
from nestseg.cli.progress import training_bar
from nestseg.distributed.ranks import Ranks


@with_data_options
def train(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA...", help="Folders of images and masks, CSV lists of them, or projects."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="RUN", help="The folder for the model and its report.")],
    time: Annotated[
        str | None,
        typer.Option(help="Wall-clock time for the whole command, such as 90s or 1h. The default is 5m."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(help="A number of steps, for a run that repeats exactly.")
    ] = None,
    epochs: Annotated[int | None, typer.Option(help="Likewise, in passes over the data.")] = None,
    network: Annotated[
        str | None, typer.Option(help="A published network, from scratch. Without it, the planner chooses.")
    ] = None,
    preset: Annotated[
        str | None, typer.Option(help="A paper's recipe by name, or a TOML file of plan fields.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For the weights and the sampling.")] = None,
    init: Annotated[str | None, typer.Option(metavar="RUN", help="An earlier run to fine-tune.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Any field of the plan. May be repeated."),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(metavar="N", help="Cross-validate by patient. The model is the folds' ensemble."),
    ] = None,
    all_cases: Annotated[
        bool, typer.Option("--all", help="Train on every case. Only --folds can then give a score.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with an interrupted run.")] = False,
    overwrite: Overwrite = False,
    device: DeviceName = None,
    precision: Precision = None,
    devices: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Train in N processes on this machine: one for each GPU, if it has any."
        ),
    ] = None,
    **data_options: Any,
) -> None:
    """Train a model on a folder of images and masks."""
    from nestseg.distributed.group import SharedInputError
    from nestseg.model.run_folder import RunFolder
    from nestseg.planning.choices import parse_assignments
    from nestseg.report.headlines import headlines
    from nestseg.workflows.train import train

    leads = Ranks.of_this_process().leads  # the others take its options, and leave the talking to it
    options: dict[str, Any] = {
        "time": time,
        "steps": steps,
        "epochs": epochs,
        "network": network,
        "seed": seed,
        "init": init,
        "folds": folds,
        "all_cases": all_cases or None,
        **data_options,
        **parse_assignments(assignments if assignments and leads else []),
    }
    try:
        with training_bar() as callback:
            run = train(
                data,
                out,
                preset=preset,
                resume=resume,
                overwrite=overwrite,
                devices=devices,
                callback=callback,
                device=device,
                precision=precision,
                started=nestseg.IMPORTED_AT,
                **options,
            )
    except SharedInputError:
        if leads:
            raise
        raise typer.Exit(2) from None
    except (KeyboardInterrupt, SystemExit):
        if leads and RunFolder(out).checkpoint().exists() and RunFolder(out).description.exists():
            messages.print(
                f"Stopped. {out} can predict as it is, and --resume finishes its training.", soft_wrap=True
            )
        raise
    if not leads:
        return
    for scores, kind in ((run.validation, "validation"), (run.test, "test")):
        for line in headlines(scores, kind) if scores else ():
            results.print(line, soft_wrap=True)
    results.print(f"The model is in {out}, with its report in {RunFolder(out).report}", soft_wrap=True)
