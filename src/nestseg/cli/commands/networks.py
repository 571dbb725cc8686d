from rich.table import Column, Table

from nestseg.cli.console import print_json, results
from nestseg.cli.options import Json


def networks(json: Json = False) -> None:
    """List the networks, with their parameters and FLOPs at the published size."""
    from nestseg.workflows.networks import INPUT_SHAPE, complexity_table

    sizes = complexity_table()
    if json:
        print_json(sizes)
        return
    table = Table("Network", Column("Parameters", justify="right"), Column("GFLOPs", justify="right"))
    for name, size in sizes.items():
        table.add_row(name, f"{size['parameters']:,}", f"{size['flops'] / 1e9:,.1f}")
    results.print(table)
    _, channels, height, width = INPUT_SHAPE
    results.print(f"For 2 classes and one {height}×{width} input of {channels} channels.")
    results.print("A multiply-add counts as two FLOPs.")
