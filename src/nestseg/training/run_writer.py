"""Writing a run's folder: one process at a time, and nothing of an earlier run lost before its time."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from nestseg.errors import InputError
from nestseg.files import PARTIAL_PREFIX, check_writable
from nestseg.model.description import OWN, ModelDescription
from nestseg.model.run_folder import DataRecord, RunFolder, write_record
from nestseg.outputs import HIDDEN, OutputFolder
from nestseg.planning.plan import Plan, read_plan
from nestseg.training.checkpoint import Checkpoint, Weights, write_weights, writing_checkpoint


class RunWriter:
    def __init__(self, run: RunFolder, stack: ExitStack, resume: bool, overwrite: bool) -> None:
        self.run, self._stack, self.is_resuming = run, stack, resume and run.plan.exists()
        self._outputs = OutputFolder(run.path, "train", keeps_edits=False)
        self._waiting: tuple[Plan, DataRecord] | None = None
        self._is_recorded = self.is_resuming
        record = self._outputs.read()
        earlier = [] if any(each.command == "train" for each in record.values()) else self._earlier_files()
        self._outputs.refuse_others([file for file in run.files if file not in earlier], record)
        taken = [file for file in run.files if file.exists()]
        # A kill may have come just before the plan was saved.
        if taken and not overwrite and not (resume and (run.plan in taken or taken == [run.data])):
            resumable = ", go on with --resume," if run.plan.exists() else ""
            raise InputError(
                run.path,
                f"already holds a run ({taken[0].name})",
                f"Choose another --out{resumable} or replace it with --overwrite",
            )
        if earlier:
            self._outputs.adopt(earlier)

    def begin(self, plan: Plan, data: DataRecord) -> None:
        """An earlier run stays whole until the new one has its first checkpoint."""
        self._outputs.refuse_others(self._targets(plan, data), self._outputs.read())
        if self.is_resuming or not self.run.plan.exists():
            self._record(plan, data)
        else:
            self._waiting = plan, data

    def checkpoints(self) -> list[Path]:
        """Those of this run, in the order of its fits."""
        found: list[Path] = []
        while self._is_recorded and (file := self.run.checkpoint(len(found))).exists():
            found.append(file)
        return found

    def save_checkpoint(self, fit: int, checkpoint: Checkpoint) -> None:
        with writing_checkpoint(self.run.checkpoint(fit), checkpoint):
            if self._waiting:
                OutputFolder(self.run.path, "prune").clear()
                self._outputs.clear()
                self._record(*self._waiting)
                self._waiting = None

    def save_held_out(self, weights: Weights) -> None:
        write_weights(self.run.held_out_weights, weights)

    def save_model(self, description: ModelDescription, members: Sequence[Weights]) -> None:
        weights = members[0]
        if len(members) > 1:
            weights = {f"members.{n}.{name}": t for n, each in enumerate(members) for name, t in each.items()}
        write_weights(self.run.weights, weights)
        write_record(self.run.description, description.model_copy(update={"members": len(members)}))

    def save_unfinished_model(self, description: ModelDescription, members: Sequence[Weights]) -> None:
        """So that a stopped run can predict. The user's own network is too slow to export that often."""
        if description.network != OWN:
            self.save_model(description, members[:1])

    def delete_checkpoints(self) -> None:
        for file in reversed(self.checkpoints()):
            file.unlink()

    def _record(self, plan: Plan, data: DataRecord) -> None:
        self._stack.enter_context(self._outputs.writing(self._targets(plan, data)))
        write_record(self.run.data, data)
        write_record(self.run.plan, plan)  # last, so that --resume can take up whatever a kill leaves
        self._is_recorded = True

    def _targets(self, plan: Plan, data: DataRecord) -> list[Path]:
        run, (scores, *others) = self.run, self.run.files
        extra = [run.test_scores] * bool(data.test) + [run.graph] * (plan.network == OWN)
        extra += [run.held_out_weights] * plan.learn_validation
        return [scores, *map(run.checkpoint, range(plan.fits - 1, 0, -1)), *extra, *others]

    def _earlier_files(self) -> list[Path]:
        """Format version 1 kept no record of its files, and a copy may have left it behind."""
        with suppress(InputError):
            self.run.read_data()
            with suppress(InputError):
                read_plan(self.run.plan)
                return [self.run.path / "pruning.html", self.run.held_out_weights, *self.run.files]
            return [self.run.data]
        return []


@contextmanager
def claimed(run: RunFolder, resume: bool, overwrite: bool) -> Iterator[RunWriter]:
    """The lock goes with the process, however that ends."""
    check_writable(run.path)
    file, made = (
        run.path / ".lock",
        [folder for folder in (run.path, *run.path.parents) if not folder.exists()],
    )
    run.path.mkdir(parents=True, exist_ok=True)
    try:
        lock = _locked(file)
    except Timeout as error:
        raise InputError(
            run.path, "is being written by another nestseg process", "Wait for it, or choose another --out"
        ) from error
    try:
        for folder in (run.path, run.path / HIDDEN):
            for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):
                leftover.unlink(missing_ok=True)
        shutil.rmtree(run.path / ".decoded", ignore_errors=True)  # scans that a killed version 1 run left
        with ExitStack() as stack:
            yield RunWriter(run, stack, resume, overwrite)
    finally:
        with suppress(OSError):
            file.unlink()  # before the release, or it might be the next holder's
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()  # only if a refusal has left it empty


def _locked(file: Path) -> FileLock:
    file.touch()
    lock, identity = FileLock(file, blocking=False), file.stat().st_ino
    lock.acquire()
    # A holder deletes the file as it leaves, and a lock on a deleted file would keep nobody out.
    if not file.exists() or file.stat().st_ino != identity:
        lock.release()
        raise Timeout(str(file))
    return lock
