from pathlib import Path
from typing import Annotated

import typer

from nestseg.cli.console import results
from nestseg.cli.progress import training_bar


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder. The default is nestseg-demo.")
    ] = None,
) -> None:
    """Train, predict and score on a synthetic data set, in about a minute and with no download."""
    from nestseg.workflows.demo import demo

    with training_bar() as callback:
        shown = demo(out, callback=callback)
    results.print(
        f"Dice {shown.evaluation.mean_dice:.3f} on {len(shown.evaluation.cases)} unseen synthetic pictures."
    )
    results.print(f"See {shown.picture} and {shown.report}", soft_wrap=True)
