"""Every level of a nested run, measured on its validation cases, with a figure and a recommendation."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from nestseg.deployment.cases import RunCases
from nestseg.deployment.levels import Level, levels_of, measure_levels
from nestseg.errors import InputError
from nestseg.model.run_folder import RunFolder
from nestseg.networks.device import Device
from nestseg.report.charts import line_chart
from nestseg.report.page import write_report
from nestseg.report.sections import Figure, Gallery, Paragraph, Table

FIGURE = "pruning.html"
ACCEPTED_LOSS = 0.01
HEADER = ("Level", "Parameters", "GFLOPs", "Milliseconds", "Dice")


@dataclass(frozen=True)
class Pruning:
    levels: list[Level]
    validation_cases: int
    device: str
    figure: Path

    @property
    def recommended(self) -> int:
        """The lowest level that loses little Dice against the whole network."""
        return next(each.level for each in self.levels if each.dice >= self.levels[-1].dice - ACCEPTED_LOSS)

    @property
    def rows(self) -> list[tuple[int, int, float, float, float]]:
        return [(e.level, e.parameters, e.flops / 1e9, e.milliseconds, e.dice) for e in self.levels]

    @property
    def summary(self) -> str:
        return (
            f"Level {self.recommended} is the lowest within {ACCEPTED_LOSS} Dice of the whole network, on "
            f"{self.validation_cases} validation case(s). FLOPs and time are the network's for the case of "
            f"median size, on {self.device}."
        )

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "recommended": self.recommended, "figure": str(self.figure)}


def prune(run: str | PathLike[str], *, data: str | PathLike[str] | None = None) -> Pruning:
    """Measure the levels, and draw them in the run's folder. The run's model stays whole."""
    folder = RunFolder(Path(run))
    if not levels_of(folder):
        raise InputError(
            run,
            f"holds {folder.read_description().network}, which has no levels",
            "Prune a run of ra-unet++, attention-unet++ or unet++, or speed this one up with `export --int8`",
        )
    cases, device = RunCases.open(folder, Path(data) if data else None), Device.best()
    levels = measure_levels(folder, cases, device)
    pruning = Pruning(levels, len(cases.validation), str(device), folder.path / FIGURE)
    _draw(pruning)
    return pruning


def _draw(pruning: Pruning) -> None:
    """Figure 17 of Li et al. (2022): time, Dice and parameters at each level."""
    levels = pruning.levels
    curves: dict[str, tuple[str, list[tuple[float, float]]]] = {
        "Dice against time, from level 1 up": ("Milliseconds", [(e.milliseconds, e.dice) for e in levels]),
        "Dice": ("Level", [(each.level, each.dice) for each in levels]),
        "Milliseconds": ("Level", [(each.level, each.milliseconds) for each in levels]),
        "Millions of parameters": ("Level", [(each.level, each.parameters / 1e6) for each in levels]),
    }
    figures = [Figure(title, line_chart(axis, {title: points})) for title, (axis, points) in curves.items()]
    sections = Paragraph("", pruning.summary), Table("", HEADER, pruning.rows), Gallery("", figures)
    write_report(pruning.figure, "Pruning", sections)
