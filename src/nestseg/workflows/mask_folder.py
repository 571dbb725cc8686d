"""The folder that `predict` fills. Whenever it is stopped, its tables and masks agree."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from nestseg.datasets import write_legend
from nestseg.datasets.masks.declared import LEGEND
from nestseg.errors import InputError
from nestseg.files import check_writable
from nestseg.formats import ScanSource
from nestseg.formats.format import Loss
from nestseg.formats.names import is_zarr
from nestseg.inference.prediction import Prediction
from nestseg.measuring.tables import OBJECTS, REGIONS
from nestseg.outputs import Ledger, Output, OutputFolder, refuse_existing
from nestseg.scans import Scan
from nestseg.workflows.case_files import TABLES, CaseWriter, WrittenCase


class Origin(NamedTuple):
    """Digests of all that decides a mask."""

    model: str
    """With the options of prediction."""
    scan: str


class Staged(NamedTuple):
    name: str
    files: WrittenCase
    origin: Origin


class MaskFolder:
    """Cases are written to a hidden folder, and come into view with their rows at each `commit`.

    Files of the same origin are replaced without `overwrite`, since nothing is lost.
    """

    def __init__(self, path: Path, writer: CaseWriter, overwrite: bool) -> None:
        self.path, self.writer, self.overwrite = path, writer, overwrite
        self._outputs = OutputFolder(path, "predict")
        self._tables = [path / table.name for table in TABLES]
        self.lost: dict[Loss, str] = {}
        """What the masks' format could not hold, as `MaskFormat.cannot_hold` names it."""
        self._staged: list[Staged] = []
        self._staging: Path | None = None
        self._turn, self._cleanup = threading.Lock(), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
        self._staging = None

    def check(self, sources: Sequence[ScanSource], origin: Callable[[ScanSource], Origin]) -> dict[str, Path]:
        """Refuse what may not be written, before any work. Return the masks that are already as wanted."""
        check_writable(self.path)
        targets = {source.name: self.writer.targets(self.path, source) for source in sources}
        wanted = [target for each in targets.values() for target in each]
        wanted += [self.path / REGIONS.name] * any(source.slide_endings for source in sources)
        self._refuse_to_hold_inputs(sources, {target.parent for target in wanted})
        with self._outputs.reading() as record:
            self._outputs.refuse_others([*self._tables, *wanted], record)
            earlier, tabled, done, replaced = _by_case(record), self._with_all_rows(), {}, []
        for source in (source for source in sources if source.name in earlier):
            files, made_from = earlier[source.name], origin(source)
            replaced += _of_other_origin(files, made_from)
            own = [file for file, output in files.items() if [*output.origin] == self._stamp(made_from)]
            masks = [file for file in own if file.parent == self.path]
            is_whole = masks and all(files[file].digest and _has_content(file) for file in own)
            if is_whole and source.name in tabled and not (self.overwrite and len(own) < len(files)):
                done[source.name] = masks[0]
        if not self.overwrite:
            refuse_existing(replaced, "from another model, input or choice of options")
        # With nothing left to go on with, --overwrite can only mean that all is to be done again.
        return {} if self.overwrite and len(done) == len(sources) else done

    def stage(self, source: ScanSource, scan: Scan, prediction: Prediction, origin: Origin) -> None:
        """Several threads may call this at once."""
        self.stage_files(source, lambda staging: self.writer.write(staging, source, scan, prediction), origin)

    def stage_files(self, source: ScanSource, write: Callable[[Path], WrittenCase], origin: Origin) -> None:
        with self._in_staging() as staging:
            files = write(staging)
        with self._turn:
            self.lost |= files.lost
            self._staged.append(Staged(source.name, files, origin))

    def commit(self) -> dict[str, Path]:
        """Bring the staged cases into view, and return their masks."""
        with self._turn:
            cases, self._staged = self._staged, []
        if not cases:
            return {}
        with self._in_staging() as staging, self._outputs.locked() as record:
            arriving = {
                file.relative_to(staging): Output("predict", None, name, self._stamp(origin))
                for name, files, origin in cases
                for file in files.paths
            }
            stale = self._replaced_by(cases, {self.path / name for name in arriving}, record)
            tables = self._stage_tables(cases, {case.name for case in cases}, staging)
            self._stage_legend(cases[0], staging, {file: record[file] for file in record.keys() - stale})
            self._outputs.commit(staging, tables | arriving, record, stale, unlisted=[LEGEND])
        return {name: self.path / files.paths[-1].name for name, files, _ in cases}

    def keep_only(self, names: Collection[str]) -> None:
        """Delete the files and rows of all other cases. A file that the user has edited stays."""
        with self._outputs.reading() as record:
            if not (others := set(filter(None, _by_case(record))) - set(names)):
                return
        with self._outputs.staging() as staging, self._outputs.locked() as record:
            stale = [f for f, each in record.items() if each.case in others and self._outputs.owns(f, record)]
            self._outputs.commit(staging, self._stage_tables([], others, staging), record, stale)

    def cases_of_other_models(self, model: str) -> set[str]:
        return _of_other_models(self._outputs.read(), model)

    @contextmanager
    def _in_staging(self) -> Iterator[Path]:
        """It is made on first use, so that a batch with no good scan leaves nothing behind."""
        with self._turn:
            self._staging = self._staging or self._cleanup.enter_context(self._outputs.staging())
        try:
            yield self._staging
        except InputError as error:
            raise self._outputs.in_place(error, self._staging) from error.__cause__

    def _stamp(self, origin: Origin) -> list[str]:
        return [*origin, self.writer.choices]

    def _replaced_by(self, cases: Sequence[Staged], arriving: set[Path], record: Ledger) -> set[Path]:
        """The cases' earlier files, which would belie the new rows. Another process may have added some."""
        earlier = _by_case(record)
        if not self.overwrite:
            others = (file for name, _, origin in cases for file in _of_other_origin(earlier[name], origin))
            refuse_existing(list(others), "from a `predict` that ran beside this one")
        files = [file for case in cases for file in earlier[case.name] if self.overwrite or file in arriving]
        return {file for file in files if self._outputs.owns(file, record)}

    def _stage_tables(self, cases: Sequence[Staged], replaced: set[str], staging: Path) -> dict[Path, Output]:
        added = {
            table: [row for case in cases for row in case.files.rows[at]] for at, table in enumerate(TABLES)
        }
        added[REGIONS] = [row for case in cases for row in case.files.regions]
        has_slides = added[REGIONS] or self._outputs.read().get(self.path / REGIONS.name)
        names = [table.name for table in added if has_slides or table is not REGIONS]
        for table, rows in added.items():
            shown, staged = self.path / table.name, staging / table.name
            if table is OBJECTS and has_slides:
                table.write(empty := staging / ".none.csv", [])
                table.write(few := staging / ".few.csv", sorted(rows, key=table.order))
                many = [case.files.objects for case in cases if case.files.objects]
                table.join([shown if shown.exists() else empty, few, *many], staged, replaced)
            elif table.name in names:
                table.merge(shown, staged, rows, replaced)
        return {Path(name): Output("predict") for name in names}

    def _stage_legend(self, case: Staged, staging: Path, staying: Ledger) -> None:
        """It speaks for every mask of the folder, so there is none while some have other classes."""
        write_legend(staging, case.files.classes, case.files.numbers_objects)
        ours, shown = staging / LEGEND, self.path / LEGEND
        is_same = shown.exists() and shown.read_bytes() == ours.read_bytes()
        if not is_same and _of_other_models(staying, case.origin.model):
            ours.unlink()

    def _with_all_rows(self) -> set[str]:
        """The cases of which no row is missing, as some are when a table has been deleted."""
        objects, cases, doubts = (table.read(self.path / table.name) for table in TABLES)
        counted, listed = Counter[str](), Counter(row["case"] for row in objects)
        for row in cases:
            counted[row["case"]] += int(row.get("count", 0))
        return {name for row in doubts if (name := row["case"]) in counted and counted[name] == listed[name]}

    def _refuse_to_hold_inputs(self, sources: Sequence[ScanSource], folders: set[Path]) -> None:
        folders = {folder.resolve() for folder in folders}
        for path in (path for source in sources for path in source.paths):
            homes = (
                {path.resolve()}
                if path.is_dir() and not is_zarr(path)
                else {path.parent.resolve(), path.resolve().parent}
            )
            if homes & folders:
                raise InputError(self.path, f"holds the input {path.name}", "Choose another --out")


def _has_content(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _by_case(record: Ledger) -> dict[str | None, Ledger]:
    cases = defaultdict[str | None, Ledger](dict)
    for file, output in record.items():
        cases[output.case][file] = output
    return cases


def _of_other_models(record: Ledger, model: str) -> set[str]:
    others = ((file, each.case) for file, each in record.items() if model not in each.origin)
    return {case for file, case in others if case and file.exists()}


def _of_other_origin(files: Ledger, origin: Origin) -> list[Path]:
    return [file for file, output in files.items() if (*output.origin[:2],) != origin and file.exists()]
