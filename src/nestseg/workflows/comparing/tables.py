"""The folder that shows a comparison."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from nestseg.files import write_text
from nestseg.metrics.comparison import Comparison
from nestseg.outputs import LEDGER, OutputFolder
from nestseg.report.comparison import REPORT, comparison_files, write_comparison
from nestseg.report.comparison_figures import Tiles
from nestseg.report.error_maps import error_pictures
from nestseg.report.run import case_numbers
from nestseg.report.sections import Cell
from nestseg.workflows.comparing.data import ComparisonData
from nestseg.workflows.load import Model

logger = logging.getLogger(__name__)


class Contents(BaseModel):
    """Which runs and cases the tables show."""

    cases: str
    runs: list[str]


class Tables:
    def __init__(self, out: Path, data: ComparisonData) -> None:
        self.out, self.data, self.contents = out, data, out / "comparison.json"
        self.files = [self.contents, *comparison_files(out, [each.key for each in data.training.classes[1:]])]
        self.outputs = OutputFolder(out, "compare")

    def check(self, runs: Sequence[Path], overwrite: bool) -> None:
        """Tables are replaced unasked only by ones that show all of their runs on the same cases."""
        shown, names = self._shown(), {run.name for run in runs}
        loses_nothing = bool(shown and shown.cases == self.data.scored_key and {*shown.runs} <= names)
        if shown and not (self.out / LEDGER).exists():  # the first release kept no record
            self.outputs.adopt(self.files)
        self.outputs.check(self.files, overwrite or loses_nothing)

    def write(self, comparison: Comparison, load: Callable[[Path], Model]) -> None:
        data = self.data

        def tiles_of(name: str) -> Tiles:
            fold, case = next((f, c) for f in data.splits for c in data.to_score(f) if c.name == name)
            scan, reference = data.read(case)
            predictions = [
                load(next(run.folder for run in runs if run.fold == fold)).analyse(scan).segmentation
                for runs in comparison.runs.values()
            ]
            pictures = error_pictures(
                scan, predictions, reference, comparison.has_objects, only_reference=True
            )
            return dict(zip(["Reference", *comparison.runs], pictures, strict=True))

        names = [run.folder.name for runs in comparison.runs.values() for run in runs]
        details: dict[str, Cell] = {
            "Data": data.path.resolve().name,  # the folders above it may name a patient
            **case_numbers(list(data.splits.values()), len(data.test)),
            "Grouped": data.training.grouping.basis,
            "Classes": ", ".join(comparison.classes.values()),
            "Runs": len(names),
            "Device": comparison.first_run.device,
        }
        with self.outputs.together() as staging:
            contents = Contents(cases=data.scored_key, runs=names)
            write_text(staging / self.contents.name, contents.model_dump_json(indent=2))
            write_comparison(staging, comparison, details, tiles_of)
        logger.info("Wrote %s, with tables and figures beside it.", self.out / REPORT)

    def _shown(self) -> Contents | None:
        with suppress(OSError, ValueError):
            return Contents.model_validate_json(self.contents.read_bytes())
        return None
