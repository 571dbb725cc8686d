"""Changing several files at one moment, so that no kill leaves new ones beside old ones.

Each file is first swapped for a link that shows the same content through one shared link. Turning that to
the new files changes them all, and each is then moved onto its link. Where the file system has no links,
all old files are put aside before any new one arrives. `settle` completes or undoes what a kill cut short.
"""

import json
import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from nestseg.files import is_within, refusing_unwritable, write_text

WORK = ".transaction"


def replace_together(
    folder: Path, staging: Path, names: Sequence[Path], later: Collection[Path] = ()
) -> None:
    """Give each file of `folder` its content in `staging`, or delete it if it has none there.

    The new files among `later` come a moment after the rest, so that they are never listed before they open.
    """
    work = staging / WORK
    write_text(work / "names.json", json.dumps(list(map(str, names))))
    try:
        has_links = _can_link(work)
        for name in reversed(names):
            target, old = folder / name, work / "old" / name
            with refusing_unwritable(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                if target.exists():
                    old.parent.mkdir(parents=True, exist_ok=True)
                    old.hardlink_to(target) if has_links else target.replace(old)
                if has_links and (target.exists() or name not in later):
                    _link(
                        target,
                        os.path.relpath(work.resolve() / "shown" / name, target.parent.resolve()),
                        work,
                    )
        _link(work / "shown", "..", work) if has_links else (work / "done").touch()
    finally:
        settle(folder, staging)


def settle(folder: Path, staging: Path) -> None:
    """Leave plain files: all new if the moment has passed, and else all old."""
    work = staging / WORK
    if (work / "names.json").exists():
        is_done = (work / "done").exists() or (work / "shown" / WORK).exists()
        for name in filter(is_within, json.loads((work / "names.json").read_bytes())):
            target, source = folder / name, (staging if is_done else work / "old") / name
            is_link = target.is_symlink() and staging.name in target.readlink().parts
            with refusing_unwritable(target):
                if source.exists() and (is_link or not target.exists()):
                    source.replace(target)
                elif is_link:
                    target.unlink()
        (work / "names.json").unlink()
    shutil.rmtree(work, ignore_errors=True)


def _can_link(work: Path) -> bool:
    """Windows cannot turn a link to a folder in one step, and many removable disks have no links."""
    try:
        (work / "shown").symlink_to("old")
        (work / "probe").hardlink_to(work / "names.json")
    except OSError:
        return False
    return os.name == "posix"


def _link(path: Path, destination: str, work: Path) -> None:
    (work / "link").symlink_to(destination)
    (work / "link").replace(path)
