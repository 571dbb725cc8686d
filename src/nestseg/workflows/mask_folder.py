"""The folder that `predict` fills. Whenever it is stopped, each mask there has its rows in the tables."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from nestseg.datasets import write_legend
from nestseg.datasets.masks.declared import LEGEND
from nestseg.errors import InputError
from nestseg.files import check_writable, file_digest, refusing_unwritable
from nestseg.formats import ScanSource
from nestseg.inference.predictor import Prediction
from nestseg.measuring.tables import CASES, OBJECTS
from nestseg.outputs import Ledger, Output, OutputFolder, refuse_existing
from nestseg.scans import Scan
from nestseg.workflows.case_files import DOUBT, TABLES, UNLIKE, CaseFiles, CaseWriter

MASK_ENDINGS = (".png", ".nii.gz", ".nrrd", ".mha", ".dcm")
"""Those of nestseg 0.1, which kept no record of its files."""


class Origin(NamedTuple):
    """Digests of all that decides a mask."""

    model: str
    """With the options of prediction."""
    scan: str


class Staged(NamedTuple):
    name: str
    files: CaseFiles
    origin: Origin


class MaskFolder:
    """Cases are written to a hidden folder, and come into view with their rows at each `commit`.

    Files of the same origin are replaced without `overwrite`, since nothing is lost.
    """

    def __init__(self, path: Path, writer: CaseWriter, overwrite: bool) -> None:
        self.path, self.writer, self.overwrite = path, writer, overwrite
        self._outputs = OutputFolder(path, "predict", self._unrecorded)
        self._tables = [path / table.name for table in TABLES]
        self._staged: list[Staged] = []
        self._staging: Path | None = None
        self._turn, self._cleanup = threading.Lock(), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def check(self, sources: Sequence[ScanSource], origin: Callable[[ScanSource], Origin]) -> dict[str, Path]:
        """Refuse what may not be written, before any work. Return the masks that are already as wanted."""
        check_writable(self.path)
        targets = {source.name: self.writer.targets(self.path, source) for source in sources}
        wanted = [target for each in targets.values() for target in each]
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
        with self._in_staging() as staging:
            files = self.writer.write(staging, source, scan, prediction)
        with self._turn:
            self._staged.append(Staged(source.name, files, origin))

    def commit(self) -> dict[str, Path]:
        """Bring the staged cases into view, and return their masks."""
        with self._turn:
            cases, self._staged = self._staged, []
        if not cases:
            return {}
        with self._in_staging() as staging, self._outputs.locked() as record:
            arriving = {
                self.path / file.relative_to(staging): Output("predict", None, name, self._stamp(origin))
                for name, files, origin in cases
                for file in files.paths
            }
            self._outputs.refuse_others([*self._tables, *arriving], record)
            stale = self._replaced_by(cases, arriving, record)
            self._stage_tables(cases, staging)
            write_legend(staging, self.writer.model.classes, self.writer.numbers_objects)
            arriving = dict.fromkeys(self._tables, Output("predict")) | arriving
            staged = {target: staging / target.relative_to(self.path) for target in arriving}
            done = {
                target: arriving[target]._replace(digest=file_digest(staged[target])) for target in staged
            }
            # What takes time or space comes first. Without a digest, a file is ours but not yet done.
            self._outputs.save(record | arriving)
            self._outputs.delete(stale, record)
            self._keep_legend_true(staging, cases[0].origin.model, record)
            for target, file in staged.items():
                with refusing_unwritable(target):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    file.replace(target)
            self._outputs.save(dict(sorted((record | done).items(), key=lambda item: str(item[0]))))
        return {name: self.path / files.paths[-1].name for name, files, _ in cases}

    def cases_of_other_models(self, model: str) -> set[str]:
        return _of_other_models(self._outputs.read(), model)

    @contextmanager
    def _in_staging(self) -> Iterator[Path]:
        """It is made on first use, so that a batch with no good scan leaves nothing behind."""
        with self._turn:
            self._staging = self._staging or self._cleanup.enter_context(self._outputs.staging())
        try:
            yield self._staging
        except InputError as error:  # the user knows each file by its place in the folder
            error.problems = [text.replace(str(self._staging), str(self.path)) for text in error.problems]
            raise

    def _stamp(self, origin: Origin) -> list[str]:
        return [*origin, self.writer.choices]

    def _replaced_by(self, cases: Sequence[Staged], arriving: Ledger, record: Ledger) -> list[Path]:
        """The cases' earlier files, which would belie the new rows. Another process may have added some."""
        earlier = _by_case(record)
        if not self.overwrite:
            others = (file for name, _, origin in cases for file in _of_other_origin(earlier[name], origin))
            refuse_existing(list(others), "from a `predict` that ran beside this one")
        files = [file for case in cases for file in earlier[case.name] if self.overwrite or file in arriving]
        return [file for file in files if self._outputs.owns(file, record)]

    def _stage_tables(self, cases: Sequence[Staged], staging: Path) -> None:
        names = {case.name for case in cases}
        for index, table in enumerate(TABLES):
            rows = (row for case in cases for row in case.files.rows[index])
            table.merge(self.path / table.name, staging / table.name, rows, names)

    def _keep_legend_true(self, staging: Path, model: str, record: Ledger) -> None:
        """It speaks for every mask of the folder, so there is none while some have other classes."""
        ours, shown = staging / LEGEND, self.path / LEGEND
        if not _of_other_models(record, model):
            ours.replace(shown)
        elif shown.exists() and shown.read_bytes() != ours.read_bytes():
            shown.unlink()

    def _with_all_rows(self) -> set[str]:
        """The cases of which no row is missing, as some are when a table has been deleted."""
        objects, cases, doubts = (table.read(self.path / table.name) for table in TABLES)
        counted, listed = Counter[str](), Counter(row["case"] for row in objects)
        for row in cases:
            counted[row["case"]] += int(row["count"])
        return {name for row in doubts if (name := row["case"]) in counted and counted[name] == listed[name]}

    def _refuse_to_hold_inputs(self, sources: Sequence[ScanSource], folders: set[Path]) -> None:
        folders = {folder.resolve() for folder in folders}
        for path in (path for source in sources for path in source.paths):
            homes = {path.resolve()} if path.is_dir() else {path.parent.resolve(), path.resolve().parent}
            if homes & folders:
                raise InputError(self.path, f"holds the input {path.name}", "Choose another --out")

    def _unrecorded(self) -> dict[Path, str | None]:
        """Without a record, doubt.csv tells which cases were predicted."""
        names = [row["case"] for row in DOUBT.read(self.path / DOUBT.name)]
        files: dict[Path, str | None] = {self.path / each.name: None for each in (OBJECTS, DOUBT) if names}
        if names and all(UNLIKE in row for row in CASES.read(self.path / CASES.name)):
            files[self.path / CASES.name] = None
        for folder in (self.path, self.path / "overlays", *self.path.glob("probabilities/*")):
            for name in names:
                found = [file for end in MASK_ENDINGS if (file := folder / f"{name}{end}").exists()]
                files |= {found[0]: name} if len(found) == 1 else {}  # one of two may be the user's
        return files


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
