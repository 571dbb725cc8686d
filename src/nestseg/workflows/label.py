"""Masks and tables for all of a painting project's scans, written as `predict` writes them."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nestseg.errors import InputError, raise_together
from nestseg.formats import MASK_FORMATS, MaskFormat, ScanSource, mask_format
from nestseg.inference.predictor import Prediction
from nestseg.measuring.tables import Table
from nestseg.painting.guesses import is_by_frame
from nestseg.painting.project import Project
from nestseg.scans import Scan
from nestseg.workflows.batch import Batch, Watch
from nestseg.workflows.case_files import CaseWriter
from nestseg.workflows.mask_folder import MaskFolder

ORIGINS = Table("origins.csv", ("case", "state", "made_by"))


def offered_formats(project: Project) -> list[MaskFormat]:
    """Those that suit the first scan."""
    first, offered = next(iter(project.images.sources.values())), []
    for each in MASK_FORMATS.values():
        with suppress(InputError):
            each.path(project.folder.path, first)
            offered.append(each)
    return offered


def masks_folder(project: Project, format: str) -> Path:
    return project.folder.path / "masks" / mask_format(format).name


def predict_all(project: Project, format: str, watch: Watch | None = None) -> list[Path]:
    """Each case's mask as it stands, with its strokes. A table beside them says who made each."""
    out, records, model = masks_folder(project, format), project.history.records(), project.teacher.model()
    if model is None:
        raise InputError(
            project.folder.path, "has learned nothing yet", "Paint a class and the background first"
        )
    has_objects = model.model.separates_objects or any("objects" in each.layers for each in records.values())
    settings, origins = project.folder.settings(), {}
    kind = model.model.model_copy(update={"classes": settings.classes, "separates_objects": has_objects})

    def segment(source: ScanSource, scan: Scan) -> Prediction:
        mask, record = project.mask(source.name), project.history.record(source.name)
        makers = [record.origin if record else "", "the model" if mask.guess else ""]
        state, made_by = record.state if record else "untouched", "; ".join(filter(None, makers))
        origins[source.name] = {"case": source.name, "state": state, "made_by": made_by}
        guess = mask.guess or Prediction(
            mask.labels, None, None, 0.0, False, is_by_frame=is_by_frame(model, scan)
        )
        return replace(guess, labels=mask.labels, objects=mask.objects if has_objects else None)

    batch = Batch(MaskFolder(out, CaseWriter(kind, format), overwrite=True), segment, settings.pixel_size)
    batch.check(sources := list(project.images.sources.values()))
    try:
        batch.run(sources, watch)
    finally:
        if batch.masks:
            earlier = {row["case"]: row for row in ORIGINS.read(out / ORIGINS.name)}
            rows = earlier | {case: origins[case] for case in batch.masks}
            ORIGINS.write(out / ORIGINS.name, [rows[case] for case in sorted(rows)])
    raise_together(batch.errors)
    return list(batch.masks.values())
