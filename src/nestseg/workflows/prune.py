"""Every level of a nested run, measured on its validation cases, with a figure and a recommendation."""

from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from nestseg.deployment.cases import Data, RunCases
from nestseg.deployment.levels import Level, levels_of, measure_levels
from nestseg.errors import InputError
from nestseg.model.run_folder import RunFolder
from nestseg.networks.device import Device
from nestseg.outputs import OutputFolder
from nestseg.report.charts import line_chart
from nestseg.report.page import write_report
from nestseg.report.sections import Figure, Gallery, Paragraph, Table

FIGURE = "pruning.html"
ACCEPTED_LOSS = 0.01
HEADER = ("Level", "Parameters", "GFLOPs", "Milliseconds", "Dice", "May lose")


@dataclass(frozen=True)
class Pruning:
    levels: list[Level]
    validation_cases: int
    patients: int
    device: str
    figure: Path

    @property
    def recommended(self) -> int:
        """The lowest level that is shown to lose little Dice against the whole network."""
        return next(e.level for e in self.levels if e.most_lost is not None and e.most_lost <= ACCEPTED_LOSS)

    @property
    def rows(self) -> list[tuple[int, int, float, float, float, float | None]]:
        return [
            (e.level, e.parameters, e.flops / 1e9, e.milliseconds, e.dice, e.most_lost) for e in self.levels
        ]

    @property
    def summary(self) -> str:
        cases = f"{self.validation_cases} validation case(s) of {self.patients} patient(s)"
        margin = f"within {ACCEPTED_LOSS} Dice of the whole network, with 95% confidence"
        if self.recommended < len(self.levels):
            finding = f"Level {self.recommended} is the lowest {margin}, on {cases}."
        elif self.levels[0].most_lost is None:
            finding = f"Keep level {self.recommended}: {cases} are too few to judge a lower one."
        else:
            finding = f"Keep level {self.recommended}: on {cases}, no lower one is shown to be {margin}."
        return (
            f"{finding} These cases also chose the model's thresholds, so quote the report's Dice. FLOPs and "
            f"time are the network's for the case of median size, on {self.device}."
        )

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "recommended": self.recommended, "figure": str(self.figure)}


def prune(run: str | PathLike[str], *, data: Data = None) -> Pruning:
    """Measure the levels, and draw them in the run's folder. The run's model stays whole."""
    folder = RunFolder(Path(run))
    if not levels_of(folder):
        raise InputError(
            run,
            f"holds the network '{folder.read_description().network}', which has no levels",
            "Prune a run of a nested network, or speed this one up with `export --int8`",
        )
    figure = folder.path / FIGURE
    outputs = OutputFolder(folder.path, "prune", keeps_edits=False)
    if figure.exists():  # format version 1 kept no record of it
        outputs.adopt([figure])
    outputs.check([figure], overwrite=True)
    cases, device = RunCases.open(folder, data), Device.select()
    if not (cases.validation or cases.folds):
        raise InputError(
            run,
            "has learned from every case, so none is left to judge its levels",
            "Prune a run that was trained with validation cases or with --folds alone",
        )
    levels, scores = measure_levels(folder, cases, device)
    pruning = Pruning(levels, len(scores.dice), scores.patient_count, str(device), figure)
    with outputs.writing([figure]):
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
