"""A tree of folders, with its scans told from its masks. Every command searches through it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nestseg.formats.affixes import IMAGE_FOLDER, MASK_AFFIX, MASKS, SUPERPIXELS, companions, is_named_as_mask
from nestseg.formats.names import (
    SLICER_ENDING,
    entries,
    format_of,
    is_dicom_slide,
    is_outline_file,
    is_scan_file,
    is_unread,
    scan_name,
)

OWN_FOLDER_MARKS = (".nestseg/outputs.json", ".nestseg/legend.json", "doubt.csv")
MAX_DEPTH = 5  # as in BIDS: derivatives/labels/sub-01/ses-01/anat


@dataclass(frozen=True, eq=False)
class Folder:
    """What a folder holds, without clutter. Each part is looked at once, when it is first asked for."""

    path: Path
    trail: tuple[str, ...] = ()
    """The folders that lead here from where the search began."""

    @cached_property
    def name(self) -> str:
        return scan_name(self.path)

    @cached_property
    def entries(self) -> list[Path]:
        return entries(self.path)

    @cached_property
    def files(self) -> list[Path]:
        """Those in a format of scans, be they images or masks."""
        found = [path for path in self.entries if is_scan_file(path)]
        return [path for path in found if f"{SUPERPIXELS}." not in path.name]

    @cached_property
    def others(self) -> list[Path]:
        return sorted(set(self.entries) - set(self.files))

    @cached_property
    def subfolders(self) -> list["Folder"]:
        found = [path for path in self.others if path.is_dir() and not is_unread(path)]
        return [
            Folder(path, (*self.trail, path.name))
            for path in found
            if len(self.trail) < MAX_DEPTH
            and not (path.is_symlink() and self.path.resolve().is_relative_to(path.resolve()))
        ]

    @cached_property
    def dicom_files(self) -> list[Path]:
        return [path for path in self.files if format_of(path) == "dicom"]

    @cached_property
    def is_series(self) -> bool:
        """Whether its own files are one DICOM volume or slide, rather than separate images."""
        if len(self.dicom_files) < 2:
            return False
        from nestseg.formats.dicom.series import holds_volume

        return is_dicom_slide(self.dicom_files[0]) or holds_volume(self.dicom_files)

    @property
    def is_ours(self) -> bool:
        return any((self.path / mark).exists() for mark in OWN_FOLDER_MARKS)

    @cached_property
    def scans(self) -> list[Path]:
        """Its files that are images, with the folder itself for a series. Some may be named like masks."""
        names = {path: scan_name(path) for path in self.files}
        masks = companions([*names.values(), *(each.name for each in self.subfolders)])
        plain = [path for path, name in names.items() if not is_named_as_mask(name)]
        if (self.trail and len(plain) == 1) or self.is_series:  # a case's own folder
            names = {path: names[path] for path in plain}
        no_scans = set(self.dicom_files if self.is_series else _without_images(self.dicom_files))
        return [self.path] * self.is_series + [
            path
            for path, name in names.items()
            if not (path in no_scans or name in masks or path.name.lower().endswith(SLICER_ENDING))
            and not (self.trail and MASKS.fullmatch(name))
        ]

    @cached_property
    def outlines(self) -> list[Path]:
        """Those that are not among its `files`, as a DICOM structure set is."""
        return list(filter(is_outline_file, self.others))

    @cached_property
    def mask_folders(self) -> list["Folder"]:
        """The subfolders whose names say that they hold masks."""
        names = [each.name for each in self.subfolders]
        masks = {*companions([*map(scan_name, self.files), *names]), *filter(MASKS.fullmatch, names)}
        if any(map(IMAGE_FOLDER.search, names)):
            masks.update(name for name in names if MASK_AFFIX.search(name) and not IMAGE_FOLDER.search(name))
        return [
            each
            for each in self.subfolders
            if each.name in masks or (masks and each.name.lower() == "classes")
        ]

    @cached_property
    def _dicom_scans(self) -> list[Path]:
        return list({*self.scans} & {*self.dicom_files})

    def below(self) -> Iterator["Folder"]:
        """Itself and every folder in it, but those that nestseg wrote."""
        yield self
        for each in self.subfolders:
            yield from () if each.is_ours else each.below()

    def name_of(self, scan: Path) -> str:
        """The way to one of its scans, which is that scan's name in every table."""
        is_lone = scan == self.path or (self.trail and self._dicom_scans == [scan])
        return "_".join(self.trail if is_lone else (*self.trail, scan_name(scan))) or self.name


def _without_images(files: list[Path]) -> list[Path]:
    """The DICOM files that hold a report, a plan or a segmentation."""
    if not files:
        return []
    from nestseg.formats.dicom.series import may_be_image

    return [path for path in files if not may_be_image(path)]
