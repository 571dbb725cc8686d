"""Masks and tables for all of a painting project's scans, written as `predict` writes them."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from nestseg.errors import InputError, raise_together
from nestseg.files import write_text
from nestseg.formats import MASK_FORMATS, MaskFormat, ScanSource, mask_format
from nestseg.inference.prediction import Prediction
from nestseg.labels import UNLABELLED, Segmentation
from nestseg.measuring.tables import Table
from nestseg.outputs import HIDDEN
from nestseg.painting.project import Project
from nestseg.project_folder import Layers
from nestseg.scans import Scan
from nestseg.workflows.batch import Batch, Watch, digest_of
from nestseg.workflows.case_files import CaseWriter
from nestseg.workflows.mask_folder import MaskFolder

logger = logging.getLogger(__name__)

ORIGINS = Table("origins.csv", ("case", "state", "made_by"))
SEGMENT_FORMATS = ("slicer", "dicom-seg", "rtstruct")
"""They give each object a segment of its own."""


def offered_formats(project: Project) -> list[MaskFormat]:
    """Those that suit any scan. Of a kind of file, the first stands for all."""
    kinds = {source.paths[0].suffix: source for source in reversed(project.images.sources.values())}
    return [each for each in MASK_FORMATS.values() if any(not _refusal(each, one) for one in kinds.values())]


def masks_folder(project: Project, format: str) -> Path:
    return project.folder.path / "masks" / mask_format(format).name


def written(project: Project, format: str) -> tuple[int, bool] | None:
    """How many masks there are, if any, and whether they are out of date."""
    if not (file := masks_folder(project, format) / HIDDEN / "project.json").exists():
        return None
    count, state = json.loads(file.read_bytes())
    return count, state != _state(project)


def predict_all(project: Project, format: str, watch: Watch | None = None) -> list[Path]:
    """Each case's mask as it stands, with its labels. A table beside them says who made each."""
    project.images.look_again()
    project.model.save()
    out, records, state = masks_folder(project, format), project.history.records(), _state(project)
    model, origins = project.model.shown(), {}
    sources = [
        each
        for each in project.images.sources.values()
        if project.model.has_model or (each.name in records and records[each.name].layers)
    ]
    if not sources:
        raise InputError(
            project.folder.path, "has learned nothing yet", "Paint a class and the background first"
        )
    refusals = {source.name: error for source in sources if (error := _refusal(mask_format(format), source))}
    if slides := [source for source in sources if _is_slide(source)]:
        cause = f"is one of {len(slides)} slides" if slides[1:] else "is a slide"
        remedy = f"For all of it, run: nestseg predict {project.folder.path} SLIDE --out FOLDER"
        left_out = InputError(slides[0].paths[0], f"{cause}, so only its regions are written here", remedy)
        refusals |= {source.name: left_out for source in slides}
    sources = [source for source in sources if source.name not in refusals]
    has_objects = any("objects" in each.layers for each in records.values())
    has_objects |= model is not None and model.predictor.model.target.finds_objects
    settings = project.folder.settings()
    has_segments = settings.has_own_values and not settings.has_own_objects and len(settings.classes) > 2

    def segment(source: ScanSource, scan: Scan) -> Prediction:
        case = source.name
        layers, mask = project.layers(case), replace(project.segmentation(case), grid=scan)
        prediction = None if layers.fills() else project.prediction(case)
        made_by = "; ".join(filter(None, [layers.origin, "the model" if prediction else ""]))
        origins[case] = {
            "case": case,
            "state": records[case].state if case in records else "untouched",
            "made_by": made_by,
        }
        if format in SEGMENT_FORMATS and has_segments and layers.keeps_numbers:
            mask = _as_segments(mask, layers)
        elif has_objects:
            mask = mask.numbered()
        return replace(
            prediction or Prediction(mask), segmentation=mask, is_by_frame=project.is_by_frame(case)
        )

    folder = MaskFolder(out, CaseWriter(model.predictor.model if model else None, format), overwrite=True)
    batch = Batch(folder, segment, settings.pixel_size)
    folder.keep_only([source.name for source in sources])
    batch.check(sources)
    try:
        batch.run(sources, watch)
    finally:
        if batch.masks:
            rows = {row["case"]: row for row in ORIGINS.read(out / ORIGINS.name)}
            rows |= {case: origins[case] for case in batch.masks}
            kept = [rows[name] for name in sorted(source.name for source in sources) if name in rows]
            ORIGINS.write(out / ORIGINS.name, kept)
            is_whole = len(batch.masks) + len(batch.errors) == len(sources)
            write_text(out / HIDDEN / "project.json", json.dumps([len(kept), state if is_whole else None]))
    for words in folder.lost.values():
        logger.warning("%s", words)
    raise_together([*batch.errors, *dict.fromkeys(refusals.values())])
    return list(batch.masks.values())


def _is_slide(source: ScanSource) -> bool:
    with suppress(InputError):  # it is reported when it is read
        return not source.region and source.large_slide() is not None
    return False


def _refusal(format: MaskFormat, source: ScanSource) -> InputError | None:
    try:
        format.path(Path(), source)
    except InputError as error:
        return error
    return None


def _state(project: Project) -> str:
    """Changes with anything that the masks are made from."""
    records = sorted((case, each.revision) for case, each in project.history.records().items())
    settings = project.folder.settings().model_dump_json(
        include={"classes", "start", "channels", "pixel_size"}
    )
    is_full = all(each.state == "accepted" for each in project.history.records().values())
    needs_model = not is_full or len(records) < len(project.images.sources)
    return digest_of(
        [records, settings, list(project.images.sources), needs_model and project.model.snapshots.identity]
    )


def _as_segments(mask: Segmentation, layers: Layers) -> Segmentation:
    """Each class stays one segment, but for the lesser pieces that have been cut from it."""
    if mask.object_classes is None:
        return mask
    cut = np.unique(np.asarray(mask.objects)[layers["outlined"] != UNLABELLED])
    sizes = np.bincount(np.asarray(mask.objects).ravel(), minlength=len(mask.object_classes))
    cut = cut[np.argsort(-sizes[cut], kind="stable")]
    apart = np.delete(cut, np.unique(mask.object_classes[cut], return_index=True)[1])
    numbers = mask.object_classes.astype(np.int32)
    numbers[apart] = len(mask.classes) + np.arange(len(apart))
    table = np.append(np.arange(len(mask.classes)), mask.object_classes[apart])
    as_classes = replace(mask, classes=tuple(mask.classes[index] for index in table), undrawn=())
    as_classes = replace(as_classes, object_classes=numbers).unnumbered()
    return replace(mask, layers=as_classes.layers, object_classes=table)
