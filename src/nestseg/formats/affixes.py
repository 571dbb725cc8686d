"""The words that mark a file's name as that of an image or of a mask."""

import re

MASK_WORDS = "masks?|gt|seg|segm|segmentations?|labels?|lbl|annotations?|anno|ground[-_ ]?truth|manual1?"
IMAGE_WORDS = "images?|img|volumes?|vol|imaging|scans?|raw"


def _affix(words: str) -> re.Pattern[str]:
    return re.compile(rf"^({words})([-_. ]+|(?=\d)|$)|([-_. ]+|(?<=\d))({words})$", re.IGNORECASE)


MASK_AFFIX = _affix(MASK_WORDS)
MASK_SUFFIX = re.compile(rf"[-_. ]+({MASK_WORDS})$", re.IGNORECASE)
ANY_AFFIX = _affix(f"{MASK_WORDS}|{IMAGE_WORDS}|pred|prediction|train|training|validation|test")
SUPERPIXELS = "_superpixels"
"""ISIC ships such a picture beside each image."""


def companions(names: list[str]) -> set[str]:
    """The names that belong to the mask or the superpixels of another name in the list."""
    marked = {name for name in names if MASK_AFFIX.search(name) or name.endswith(SUPERPIXELS)}
    images = {_stem(name) for name in names if name not in marked}
    return {name for name in marked if _stem(name) in images}


def _stem(name: str) -> str:
    return ANY_AFFIX.sub("", name.removesuffix(SUPERPIXELS)).casefold()
