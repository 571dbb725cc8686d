"""What `--background`, `--unlabelled` and `--labels` say."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

import numpy as np

from nestseg.datasets.masks.values import WHITE_16_BIT, code_of, colour_codes
from nestseg.datasets.options import DataOptions, structure_key
from nestseg.errors import InputError
from nestseg.labels import MaskClass

EMPTY_SLICES, MISSING, AS_DRAWN = "empty-slices", "missing", "as-drawn"
COLOUR = re.compile(r"#[\da-f]{6}", re.IGNORECASE)


class Terms(NamedTuple):
    """The value of `--background` or of `--unlabelled`."""

    codes: tuple[int, ...] = ()
    words: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str | None) -> Self:
        terms = [term for term in map(structure_key, (text or "").split(",")) if term]
        codes = {term: code for term in terms if (code := _code(term)) is not None}
        return cls(tuple(codes.values()), tuple(term for term in terms if term not in codes))

    @property
    def names(self) -> list[str]:
        return [
            word for word in self.words if word.partition(":")[0] not in (EMPTY_SLICES, MISSING, AS_DRAWN)
        ]

    def cover(self, item: MaskClass) -> bool:
        colours = [int(colour_codes(np.array(item.colour)))] if item.colour else []
        return (
            code_of(item) in self.codes
            or any(code < 0 and code in self.codes for code in colours)
            or any(is_called(item, name) for name in self.names)
        )

    def missing_rank(self, item: MaskClass) -> int:
        """2 where `missing:NAME` means this class, 1 where `missing` means all, and else 0."""
        named = (word.removeprefix(f"{MISSING}:") for word in self.words if word.startswith(f"{MISSING}:"))
        return 2 if any(is_called(item, name.strip()) for name in named) else int(MISSING in self.words)


def _code(term: str) -> int | None:
    """Negative codes are colours, so a negative value wraps round as in 16 bits."""
    if COLOUR.fullmatch(term):
        return int(colour_codes(np.array(list(bytes.fromhex(term[1:])))))
    if match := re.fullmatch(r"(-?\d{1,10})(\.0*)?", term):
        return int(match[1]) & WHITE_16_BIT if term[0] == "-" else int(match[1])
    return None


def is_called(item: MaskClass, term: str) -> bool:
    """By its value or its name, in which * stands for any letters."""
    name = structure_key(item.name or "")
    return term in (item.key, name) or bool(name and "*" in term and fnmatchcase(name, term))


class Choice(NamedTuple):
    """One class of `--labels`."""

    name: str | None
    terms: list[str]


def parse_labels(labels: str, names: Iterable[str] = ()) -> list[Choice]:
    """`1+2,organ=liver+spleen`. The signs within one of `names`, such as `CD8+`, split nothing."""
    signed = sorted((name for name in names if re.search("[,+=]", name)), key=len, reverse=True)
    token = "|".join([*(rf"\s*{re.escape(name)}\s*(?=[,+]|$)" for name in signed), "[^,+=]+", "[,+=]"])
    choices = [Choice(None, [""])]
    for text in re.findall(token, labels, re.IGNORECASE):
        if text == ",":
            choices.append(Choice(None, [""]))
        elif text == "+":
            choices[-1].terms.append("")
        elif text == "=":
            choices[-1] = Choice("+".join(choices[-1].terms), [""])
        else:
            choices[-1].terms[-1] = text.strip()
    if not all(all(choice.terms) for choice in choices):
        raise InputError(f"--labels {labels}", "has an empty label", "Write it as 2, as 1,2 or as 1+2")
    return [Choice(name, list(map(structure_key, terms))) for name, terms in choices]


def labelled_values(labels: str | None) -> set[int]:
    """The values that `--labels` asks for. They are classes, even where they look like blemishes."""
    return {int(term) for term in re.split("[,+=]", labels or "") if term.strip().isdecimal()}


def may_be_wanted(name: str | None, options: DataOptions) -> bool:
    """False for a structure that `--labels` leaves out, which need not be decoded."""
    if not name or not options.labels or "*" in options.labels or labelled_values(options.labels):
        return True
    said = structure_key(f"{options.labels},{options.unlabelled},ignore")
    return structure_key(name).rstrip("0123456789 -*") in said


def select_classes(
    labels: str, classes: Sequence[MaskClass], *, strict: bool = True
) -> list[tuple[MaskClass, list[MaskClass]]]:
    """Each class of `--labels`, with those of the foreground `classes` that it is made of.

    It has the value of the first. Unless `strict`, some of the labels that are merged may be absent.
    """
    selected = []
    for name, terms in parse_labels(labels, [item.name for item in classes if item.name]):
        found = {
            term: [item for item in classes if item.key == term] or [c for c in classes if is_called(c, term)]
            for term in terms
        }
        members = list(dict.fromkeys(item for items in found.values() for item in items))
        if (unknown := [term for term in terms if not found[term]]) and (strict or not members):
            offered = ", ".join(f"{item.key} ({item.name})" if item.name else item.key for item in classes)
            cause = f"the masks have no foreground label {unknown[0]}"
            raise InputError(f"--labels {labels}", cause, f"Choose from {offered or 'none'}")
        name = name or "+".join(item.name for item in members if item.name) or None
        selected.append((members[0].model_copy(update={"name": name}), members))
    chosen = [item for _, members in selected for item in members]
    if len(set(chosen)) < len(chosen):
        raise InputError(f"--labels {labels}", "names one label twice", "Name each label once")
    return selected
