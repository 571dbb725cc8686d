"""What a DICOM SEG or structure set says of a segment: its name, its note and its terminology."""

import re

from pydicom import Dataset

from nestseg.labels.legend import Label

NOTE = "nestseg "
CONTEXTS = "Segmentation category and type - DICOM master list", "Anatomic codes - DICOM master list"
TISSUE = "SCT^85756007^Tissue"
NO_CODE = f"{CONTEXTS[0]}~{TISSUE}~{TISSUE}~^^~{CONTEXTS[1]}~^^~^^"
"""A SEG must have a code for each segment."""
PARTS = ("CodingSchemeDesignator", "CodeValue", "CodeMeaning")


def name_and_note(label: Label, number: int | None) -> tuple[str, str]:
    """A name has at most 64 bytes, and a backslash would split it."""
    suffix = f" {number}" if number else ""
    title = re.sub(r"[\\\x00-\x1f]", "/", str(label.name))
    name = title.encode()[: 64 - len(suffix)].decode(errors="ignore").strip() + suffix
    return name, NOTE + label.note_for(name, number)


def note_in(description: str) -> str | None:
    return description.removeprefix(NOTE) if description.startswith(f"{NOTE}class=") else None


def code_in(item: Dataset, type_keyword: str) -> str | None:
    """The terminology of a segment or an observation, which differ in where they keep the type."""

    def first(within: Dataset, keyword: str) -> Dataset:
        return (within.get(keyword) or [Dataset()])[0]

    def spelled(concept: Dataset) -> str:
        scheme, value, meaning = (str(concept.get(part) or "") for part in PARTS)
        parts = scheme, value or str(concept.get("LongCodeValue") or ""), meaning
        return "^".join(re.sub(r"[~^|\n]", " ", part) for part in parts)

    kind, region = first(item, type_keyword), first(item, "AnatomicRegionSequence")
    what = (
        first(item, "SegmentedPropertyCategoryCodeSequence"),
        kind,
        first(kind, "SegmentedPropertyTypeModifierCodeSequence"),
    )
    where = region, first(region, "AnatomicRegionModifierSequence")
    code = "~".join([CONTEXTS[0], *map(spelled, what), CONTEXTS[1], *map(spelled, where)])
    return code if kind and code != NO_CODE else None


def add_code(item: Dataset, type_keyword: str, code: str) -> None:
    def add(within: Dataset, keyword: str, concept: str) -> Dataset:
        made, parts = Dataset(), concept.split("^")
        if len(parts) == 3 and all(parts):
            made.CodingSchemeDesignator, made.CodeMeaning = parts[0], parts[2][:64]
            setattr(made, "CodeValue" if len(parts[1]) <= 16 else "LongCodeValue", parts[1])
            setattr(within, keyword, [made])
        return made

    _, category, kind, modifier, _, region, side, *_ = (code + "~" * 6).split("~")
    add(item, "SegmentedPropertyCategoryCodeSequence", category)
    add(add(item, type_keyword, kind), "SegmentedPropertyTypeModifierCodeSequence", modifier)
    add(add(item, "AnatomicRegionSequence", region), "AnatomicRegionModifierSequence", side)
