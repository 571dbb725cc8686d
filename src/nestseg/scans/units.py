"""Units of length, as files and users spell them."""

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


def millimetres(unit: object) -> float | None:
    """The length of a unit, or None for pixels and whatever else is no length."""
    # ImageJ escapes what is not ASCII.
    word = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(unit))
    word = word.strip(' "').casefold().replace("metre", "meter")
    return MILLIMETRES.get(word.removesuffix("s") if len(word) > 4 else word)
