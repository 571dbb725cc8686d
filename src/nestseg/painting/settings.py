"""Making a project, opening it again, and changing its classes."""

import logging
from collections.abc import Iterable, Sequence
from itertools import count, islice
from pathlib import Path

import numpy as np

from nestseg.errors import InputError
from nestseg.files import check_writable
from nestseg.formats import ScanSource
from nestseg.formats.names import entries
from nestseg.inference.frames import goes_frame_by_frame
from nestseg.inference.loading import find_model, open_predictor, ready_made
from nestseg.inference.predictor import Predictor
from nestseg.labels import UNLABELLED, MaskClass, class_colours, default_colour
from nestseg.labels.classes import Colour
from nestseg.model.inputs import check_kind, with_model_channels
from nestseg.model.run_folder import RunFolder
from nestseg.outputs import OutputFolder
from nestseg.painting.history import write_durably
from nestseg.project_folder import Link, ProjectFolder, ProjectSettings
from nestseg.project_folder.settings import LONGEST_NAME, name_of

logger = logging.getLogger(__name__)

MOST_CLASSES = 127
TRIED_SCANS = 3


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
    """The model to start from, which names the classes that have no name yet."""
    earlier = folder.start() if folder.exists() else None
    if model and model.resolve() in (earlier and earlier.resolve(), folder.path.resolve()):
        model = None
    if model and (RunFolder(folder.path).description.exists() or settings.removed_ids):
        cause = f"cannot be the start of {folder.path}, which has learned already or has lost a class"
        raise InputError(f"--model {model}", cause, "Leave it out, or give a new --out")
    if model is None and earlier and not (earlier.exists() or str(earlier) in ready_made()):
        logger.warning("%s is gone, so learning goes on without it.", earlier)
        return settings.model_copy(update={"start": None, "chosen_model": None}), None
    if (given := model or earlier) is None:
        return settings, None
    found = find_model(given)
    start = open_predictor(found, device=device if found.is_dir() else None)
    if model:
        settings = with_names(
            settings, extended(settings.class_names, start.model.classes[1:], f"--model {model}")
        )
    update: dict[str, object] = {
        "start": found.stem if found in ready_made().values() else Link.to(found, folder.path)
    }
    if not folder.exists():
        update["channels"] = settings.channels or start.model.preprocessing.channel_choice
    return settings.model_copy(update=update), start


def check_scans(sources: Iterable[ScanSource], settings: ProjectSettings, start: Predictor | None) -> None:
    """Refuse channels, a pixel size or a model that suit none of the first few scans."""
    errors = []
    for source in islice(sources, TRIED_SCANS):
        try:
            source = source.part(np.s_[0:1, 0:1], 1) if source.large_slide() else source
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


def reopened(folder: ProjectFolder, names: Sequence[str], **given: str | None) -> ProjectSettings:
    """Classes may be added. What would change the meaning of the strokes so far is refused."""
    settings = folder.settings()
    given = {option: value for option, value in given.items() if value is not None}
    removed = {name for each, name in settings.former_names if each in settings.removed_ids}
    names = [name for name in names if name in settings.class_names or name not in removed]
    if not folder.cases():
        settings = settings.model_copy(update=given)
        if not settings.former_names:
            renamed = with_names(settings, (*names, *settings.class_names[len(names) :]))
            settings = renamed.model_copy(update={"former_names": ()})
    for each, name, stored in zip(settings.class_ids[1:], names, settings.class_names, strict=False):
        if name != stored and (each, name) not in settings.former_names:
            cause = f"differs from the project's classes, {','.join(settings.class_names)}"
            raise InputError(
                f"--classes {','.join(names)}", cause, "Leave it out, and rename them on the page"
            )
    for option, value in given.items():
        if value != getattr(settings, option):
            flag = f"--{option.replace('_', '-')} {value}"
            raise InputError(flag, "is not what the project began with", "Leave it out, or give a new --out")
    return with_names(settings, [*settings.class_names, *names[len(settings.class_names) :]])


def with_names(settings: ProjectSettings, names: Sequence[str]) -> ProjectSettings:
    """Classes are renamed, and further names add classes."""
    classes, former = list(settings.classes), list(settings.former_names)
    if len(names) + len(settings.removed_ids) >= UNLABELLED:
        raise InputError(
            "The classes", f"with those removed are over {UNLABELLED - 1}", "Start a new project"
        )
    for number, name in enumerate(checked_names(names), 1):
        if number == len(classes):
            classes.append(MaskClass(value=free_value(classes), name=name, colour=_free_colour(classes)))
        elif name != (old := name_of(classes[number])):
            former.append((settings.class_ids[number], old))
            classes[number] = classes[number].model_copy(update={"name": name})
    return settings.model_copy(update={"classes": tuple(classes), "former_names": tuple(former)})


def free_value(classes: Sequence[MaskClass]) -> int | Colour:
    taken = {each.value for each in classes}
    values = map(default_colour, count(1)) if isinstance(classes[0].value, tuple) else count(1)
    return next(value for value in values if value not in taken)


def _free_colour(classes: Sequence[MaskClass]) -> Colour | None:
    """None where the next class's default will do."""
    taken = class_colours(classes)
    free = next(colour for colour in map(default_colour, count(1)) if colour not in taken)
    return free if default_colour(len(classes)) in taken else None


def recoloured(settings: ProjectSettings, number: int, colour: Sequence[int]) -> ProjectSettings:
    classes = list(settings.classes)
    if len(colour) != 3 or not all(part in range(256) for part in colour):
        raise InputError(f"The colour {colour}", "is none", "Give red, green and blue, each from 0 to 255")
    update = {"colour": tuple(map(int, colour))}
    if isinstance(classes[checked_number(settings, number)].value, tuple):  # the masks are drawn in colours
        if any(each.value == update["colour"] for each in classes):
            raise InputError(
                f"The colour {colour}", "stands for another class in the masks", "Choose another"
            )
        update["value"] = update["colour"]
    classes[number] = classes[number].model_copy(update=update)
    return settings.model_copy(update={"classes": tuple(classes)})


def without_class(settings: ProjectSettings, number: int) -> ProjectSettings:
    """The later classes move up by one, and keep their colours."""
    gone, classes = settings.class_ids[checked_number(settings, number)], list(settings.classes[:number])
    if len(settings.classes) == 2:
        raise InputError(f"Class {number}", "is the only one", "Rename it, or add another first")
    for each, colour in list(zip(settings.classes, class_colours(settings.classes), strict=True))[
        number + 1 :
    ]:
        value = each.value if settings.has_own_values else len(classes)
        classes.append(each.model_copy(update={"value": value, "colour": colour}))
    update = {
        "classes": tuple(classes),
        "removed_ids": (*settings.removed_ids, gone),
        "former_names": (*settings.former_names, (gone, name_of(settings.classes[number]))),
    }
    return settings.model_copy(update=update)


def checked_number(settings: ProjectSettings, number: int) -> int:
    if number not in range(1, len(settings.classes)):
        raise InputError(
            f"Class {number}", "does not exist", f"Give a number from 1 to {len(settings.class_names)}"
        )
    return number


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
