"""Units of length and time, as files and users spell them."""

import re

MILLIMETRES = {
    spelling: length
    for length, spellings in (
        (1e-9, "pm picometer"),
        (1e-7, "å angstrom ångström"),
        (1e-6, "nm nanometer"),
        (1e-3, "um μm micron micrometer"),
        (1.0, "mm millimeter"),
        (10.0, "cm centimeter"),
        (25.4, "in inch inche"),
        (1e3, "m meter"),
    )
    for spelling in spellings.split()
}
SECONDS = {
    spelling: length
    for length, spellings in (
        (1e-6, "us μs usec microsecond"),
        (1e-3, "ms msec millisecond"),
        (1.0, "s sec secs second"),
        (60.0, "min mins minute"),
        (3600.0, "h hr hrs hour"),
        (86400.0, "d day days"),
    )
    for spelling in spellings.split()
}


def millimetres(unit: object) -> float | None:
    """The length of a unit, or None for pixels and whatever else is no length."""
    return MILLIMETRES.get(_word(unit))


def seconds(unit: object) -> float | None:
    return SECONDS.get(_word(unit))


def _word(unit: object) -> str:
    # ImageJ escapes what is not ASCII.
    word = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit))
    word = word.strip(' "').casefold().replace("metre", "meter")
    return word.removesuffix("s") if len(word) > 4 else word
