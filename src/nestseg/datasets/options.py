"""What a user may say about a data set, where its files do not."""

from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict

from nestseg.errors import InputError
from nestseg.scans import MaskClass


class DataOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    labels: str | None = None
    """Values or names to keep: commas part classes, and + merges labels into one."""
    group: str | None = None
    """A regular expression that finds the patient in a case's name."""
    instances: bool | None = None
    """Whether mask values number objects of one class. None decides from the masks."""
    background: str | None = None
    """The masks' value for the background, where it is not 0."""
    unlabelled: str | None = None
    """What nobody has labelled."""
    channels: str | None = None
    """The images' channels to use, by number or name."""
    pixel_size: str | None = None
    """With its unit, for images that state none."""


def stated_codes(text: str | None) -> list[int]:
    """The mask values among the terms of `--background` or `--unlabelled`."""
    terms = [term.strip() for term in (text or "").split(",")]
    return [int(term) for term in terms if term.isdecimal()]


def label_terms(labels: str) -> list[list[str]]:
    """`1+2,liver` as [["1", "2"], ["liver"]]."""
    terms = [[term.strip().casefold() for term in merged.split("+")] for merged in labels.split(",")]
    if not all(all(merged) for merged in terms):
        raise InputError(f"--labels {labels}", "has an empty label", "Write it as 2, as 1,2 or as 1+2")
    return terms


def labelled_values(labels: str | None) -> set[int]:
    """The values that `--labels` asks for. They are classes, even where they look like blemishes."""
    terms = label_terms(labels) if labels else []
    return {int(term) for merged in terms for term in merged if term.isdecimal()}


def choose_labels(labels: str, classes: Sequence[MaskClass]) -> list[list[MaskClass]]:
    """The foreground `classes` that each class of `--labels` is made of."""
    known = {item.name.casefold(): item for item in classes if item.name} | {c.key: c for c in classes}
    terms = label_terms(labels)
    if unknown := [term for merged in terms for term in merged if term not in known]:
        offered = ", ".join(f"{item.key} ({item.name})" if item.name else item.key for item in classes)
        raise InputError(
            f"--labels {labels}", f"the masks have no foreground label {unknown[0]}", f"Choose from {offered}"
        )
    chosen = [[known[term] for term in merged] for merged in terms]
    if len({item for merged in chosen for item in merged}) < sum(map(len, chosen)):
        raise InputError(f"--labels {labels}", "names one label twice", "Name each label once")
    return chosen
