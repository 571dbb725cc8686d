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
FURTHER_MASK = re.compile(rf"(.*[-_. \d](?:{MASK_WORDS}))[-_ ]?\d{{1,2}}", re.IGNORECASE)
"""`a_mask_1` holds a second lesion of the image that `a_mask` is for."""
MASKS = re.compile(rf"({MASK_WORDS}|labelled|ground|instances)(_dicom|tr|ts|val)?", re.IGNORECASE)
IMAGE_FOLDER = re.compile(rf"(?<![a-z])({IMAGE_WORDS}|imgs|inputs?)$|[-_ ]data$", re.IGNORECASE)
SEPARATOR = re.compile(r"[-_. ]+")


def is_named_as_mask(name: str) -> bool:
    return bool(MASK_AFFIX.search(name) or FURTHER_MASK.fullmatch(name))


def companions(names: list[str]) -> set[str]:
    """The names of masks for another name in the list: `a_gt` or Cellpose's `a_cp_masks` beside `a`."""
    marked = set(filter(is_named_as_mask, names))
    images = (
        {spelling for name in set(names) - marked for spelling in (name.casefold(), _stem(name))}
        if marked
        else set()
    )
    return {
        name
        for name in marked
        if _stem(name) in images
        or any(name[: cut.start()].casefold() in images for cut in SEPARATOR.finditer(name, 1))
    }


def _stem(name: str) -> str:
    return ANY_AFFIX.sub("", name).casefold()
