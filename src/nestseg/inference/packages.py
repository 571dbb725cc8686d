"""The files of a BioImage.IO package, zipped or not. Nothing outside it is read or fetched."""

import hashlib
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from nestseg.errors import InputError
from nestseg.files import is_within

DESCRIPTIONS = ("bioimageio.yaml", "rdf.yaml")
WEIGHTS = "weights.onnx"
MOST_BYTES = 2**32
WHOLE = "Download or export it again"


def exported_name(weights: bytes) -> str:
    """Our packages also hold the exported model. It no longer counts once their weights are replaced."""
    return f"nestseg-{hashlib.sha256(weights).hexdigest()[:12]}.onnx"


def is_package(file: Path) -> bool:
    return file.suffix.lower() == ".zip" or file.name.endswith(DESCRIPTIONS)


def package_in(folder: Path) -> Path | None:
    """The description of an unpacked package, which stands for it."""
    return next((folder / name for name in DESCRIPTIONS if (folder / name).is_file()), None)


@dataclass(frozen=True)
class Package:
    path: Path
    """The archive, or the description in a folder."""
    names: tuple[str, ...]

    @classmethod
    def open(cls, path: Path) -> "Package":
        if path.name.endswith(DESCRIPTIONS):
            return cls(path, (path.name, *(each.name for each in path.parent.glob("*.onnx"))))
        try:
            with zipfile.ZipFile(path) as archive:
                package = cls(path, tuple(archive.namelist()))
                if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
                    raise InputError(path, "unpacks to over 4 GB", "Unpack it, and give its folder")
                if damaged := archive.testzip():
                    raise InputError(path, f"is damaged in {damaged}", WHOLE)
        except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(path, "is no zip file, or is damaged", WHOLE) from error
        for name in package.names:
            package.check_within(name)
        return package

    def check_within(self, name: str) -> None:
        if "://" in name:
            remedy = "nestseg downloads nothing for a package: give one that holds all its files"
            raise InputError(self.path, f"refers to {name}", remedy)
        folder = self.path.parent.resolve()
        is_linked_out = self.path.suffix == ".yaml" and not (folder / name).resolve().is_relative_to(folder)
        if not is_within(name) or is_linked_out:
            raise InputError(
                self.path, f"has a path that leaves its folder, {name}", "Ask its authors for another"
            )

    def read(self, name: str, sha256: str | None = None) -> bytes:
        self.check_within(name)
        try:
            if self.path.suffix == ".yaml":
                content = (self.path.parent / name).read_bytes()
            else:
                with zipfile.ZipFile(self.path) as archive:
                    content = archive.read(name)
        except (OSError, KeyError) as error:
            raise InputError(self.path, f"lacks its file {name}", WHOLE) from error
        if sha256 and hashlib.sha256(content).hexdigest() != sha256.lower():
            raise InputError(self.path, f"is damaged: {name} does not have its stated SHA-256", WHOLE)
        return content

    def description(self) -> bytes:
        if not (
            found := sorted(name for name in self.names if name.endswith(DESCRIPTIONS) and "/" not in name)
        ):
            remedy = "Give a BioImage.IO package or, if this holds a folder, unpack it and give that"
            raise InputError(self.path, "holds no rdf.yaml or bioimageio.yaml", remedy)
        return self.read(found[0])

    def exported(self) -> bytes | None:
        """The model as an exported file, if `nestseg export` wrote the package."""
        is_ours = WEIGHTS in self.names and (name := exported_name(self.read(WEIGHTS))) in self.names
        return self.read(name) if is_ours else None
