"""Making a project, opening it again, and changing its classes."""

import logging
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

from nestseg.errors import InputError
from nestseg.files import check_writable
from nestseg.formats import ScanSource
from nestseg.formats.names import entries
from nestseg.inference.frames import goes_frame_by_frame
from nestseg.inference.loading import find_model, open_predictor, ready_made
from nestseg.inference.predictor import Predictor
from nestseg.labels import UNLABELLED, MaskClass
from nestseg.model.inputs import check_kind, with_model_channels
from nestseg.model.run_folder import RunFolder
from nestseg.outputs import OutputFolder
from nestseg.painting.history import write_durably
from nestseg.project_folder import Link, ProjectFolder, ProjectSettings

logger = logging.getLogger(__name__)

MOST_CLASSES = UNLABELLED // 2
"""Each may need a second output for its objects' rims."""
TRIED_SCANS = 3
LONGEST_NAME = 64
"""As in DICOM."""


def find_cases(folder: ProjectFolder, images: Path | None) -> dict[str, ScanSource]:
    """Refuses, before anything is written, a place or images that do not suit the project."""
    if not folder.exists():
        if images is None:
            raise InputError(
                folder.path, "is no project", "Name the images to start one: nestseg label IMAGES"
            )
        check_writable(folder.path)
        if folder.path.is_dir() and entries(folder.path):
            raise InputError(folder.path, "holds other files, and no project", "Give --out a new folder")
    if images is not None and not images.exists():
        raise InputError(images, "does not exist", "Check the path")
    sources = folder.sources(images)
    painted = folder.cases()
    if painted and not sources.keys() & painted:
        cause = f"holds none of the scans that were painted in {folder.path}, such as {painted[0]}"
        raise InputError(images or folder.path, cause, "Name the folder that has them, or another --out")
    if missing := [case for case in painted if case not in sources]:
        logger.warning("The images of %s are gone. Their strokes are kept.", ", ".join(missing))
    return sources


def with_start(
    folder: ProjectFolder, settings: ProjectSettings, model: Path | None, device: str | None
) -> tuple[ProjectSettings, Predictor | None]:
    """The model to start from, which names the classes that have no name yet. It is not needed once the
    project has a model of its own."""
    earlier = folder.start() if folder.exists() else None
    if RunFolder(folder.path).description.exists():
        if model and model.resolve() not in (earlier and earlier.resolve(), folder.path.resolve()):
            cause = f"cannot be the start of {folder.path}, which has learned already"
            raise InputError(f"--model {model}", cause, "Leave it out, or give a new --out")
        return settings, None
    if model is None and earlier and not (earlier.exists() or str(earlier) in ready_made()):
        logger.warning("%s is gone, so learning starts without it. --model names another.", earlier)
        return settings.model_copy(update={"start": None}), None
    if (model := model or earlier) is None:
        return settings, None
    found = find_model(model)
    start = open_predictor(found, device=device if found.is_dir() else None)
    link = found.stem if found in ready_made().values() else Link.to(found, folder.path)
    names = extended(settings.class_names, start.model.classes[1:], f"--model {model}")
    update: dict[str, object] = {"start": link, "class_names": names}
    if not folder.exists():
        update["channels"] = settings.channels or start.model.preprocessing.channel_choice
    return settings.model_copy(update=update), start


def check_scans(sources: Iterable[ScanSource], settings: ProjectSettings, start: Predictor | None) -> None:
    """Refuse channels, a pixel size or a model that suit none of the first few scans."""
    errors = []
    for source in islice(sources, TRIED_SCANS):
        try:
            scan = source.read(settings.channels, settings.pixel_size)
            if start:
                scan = with_model_channels(scan, recipe := start.model.preprocessing)
                check_kind(scan.frame(0) if goes_frame_by_frame(scan, start.model) else scan, recipe)
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]


def extended(names: Sequence[str], classes: Sequence[MaskClass], source: str) -> tuple[str, ...]:
    """The project's class names, and after them those of a model's further classes."""
    theirs = [(each.name or "").casefold() for each in classes]
    for index, name in enumerate(names):
        if name.casefold() in theirs and theirs.index(name.casefold()) != index:
            order = ",".join(each.name or each.key for each in classes)
            raise InputError(source, f"has its classes in the order {order}", "Give --classes in that order")
    return checked_names([*names, *map(name_of, classes[len(names) :])])


def name_of(mask_class: MaskClass) -> str:
    return (mask_class.name or f"class {mask_class.key}")[:LONGEST_NAME]


def reopened(folder: ProjectFolder, names: Sequence[str], **given: str | None) -> ProjectSettings:
    """Classes may be added. What would change the meaning of the strokes so far is refused."""
    settings = folder.settings()
    given = {option: value for option, value in given.items() if value is not None}
    if not folder.cases():
        renamed = (*names, *settings.class_names[len(names) :])
        fresh = {} if settings.former_names else {"class_names": renamed}
        settings = settings.model_copy(update={**given, **fresh})
    for number, (name, stored) in enumerate(zip(names, settings.class_names, strict=False), start=1):
        if name != stored and (number, name) not in settings.former_names:
            cause = f"differs from the project's classes, {','.join(settings.class_names)}"
            raise InputError(
                f"--classes {','.join(names)}", cause, "Leave it out, and rename them on the page"
            )
    for option, value in given.items():
        if value != getattr(settings, option):
            flag = f"--{option.replace('_', '-')} {value}"
            raise InputError(flag, "is not what the project began with", "Leave it out, or give a new --out")
    return with_classes(settings, [*settings.class_names, *names[len(settings.class_names) :]])


def with_classes(settings: ProjectSettings, names: Sequence[str]) -> ProjectSettings:
    names = checked_names(names)
    pairs = enumerate(zip(settings.class_names, names, strict=False), start=1)
    former = [(number, old) for number, (old, new) in pairs if old != new]
    return settings.model_copy(
        update={"class_names": names, "former_names": (*settings.former_names, *former)}
    )


def checked_names(names: str | Sequence[str]) -> tuple[str, ...]:
    """One text is split at its commas."""
    names = [" ".join(str(name).split()) for name in (names.split(",") if isinstance(names, str) else names)]
    if len(names) > MOST_CLASSES:
        raise InputError("The classes", f"are more than {MOST_CLASSES}", "Split them among several projects")
    taken = {"background"}
    for name in names:
        if not 0 < len(name) <= LONGEST_NAME or not name.isprintable():
            raise InputError(f"The class {name!r}", "has no usable name", f"Use 1 to {LONGEST_NAME} letters")
        if name.casefold() in taken:
            raise InputError(f"The class {name!r}", "is there already", "Give each class a name of its own")
        taken.add(name.casefold())
    return tuple(names)


def save(folder: ProjectFolder, settings: ProjectSettings) -> None:
    if not folder.exists():
        # With this record, a project that lies among its images is not searched for scans.
        OutputFolder(folder.path, "label").save({})
    if not folder.exists() or folder.settings() != settings:
        write_durably(folder.settings_file, f"{settings.model_dump_json(indent=2)}\n".encode())
