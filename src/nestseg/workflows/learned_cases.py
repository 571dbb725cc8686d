"""Which masks of a folder are of their model's own training cases: `predict` knows, and `evaluate` says."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nestseg.errors import InputError
from nestseg.files import write_text
from nestseg.formats import ScanSource
from nestseg.model.run_folder import RunFolder
from nestseg.outputs import HIDDEN, OutputFolder

FILE = Path(HIDDEN, "learned.json")


def record_learned(out: Path, models: Sequence[Path], sources: Sequence[ScanSource]) -> None:
    """A training case is known by its name, and by lying in the folder that the run was trained on."""
    learned = set()
    for model in models:
        with suppress(InputError):  # only a run keeps a record of its data
            data = RunFolder(model).read_data()
            if data.path:
                folder, names = data.path if data.path.is_dir() else data.path.parent, set(data.train)
                learned |= {
                    s.name for s in sources if s.name in names and folder in s.paths[0].resolve().parents
                }
    if learned or (out / FILE).exists():
        with OutputFolder(out, "predict").locked():
            others = read_learned(out) - {source.name for source in sources}
            write_text(out / FILE, json.dumps(sorted(others | learned)))


def read_learned(folder: Path) -> set[str]:
    with suppress(OSError, TypeError, ValueError):
        return set(json.loads((folder / FILE).read_bytes()))
    return set()
