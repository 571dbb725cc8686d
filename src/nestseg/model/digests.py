"""Noticing damaged weights. A file holds its own digest, so that it never disagrees with another file."""

import hashlib
import re
from pathlib import Path

from nestseg.errors import InputError

MARK = b"nestseg-sha256:"
BLANK = b"0" * 64
DIGEST_METADATA = {"nestseg.digest": (MARK + BLANK).decode()}
"""Goes into the metadata of a safetensors or ONNX file, for `with_digest` to fill in."""
LOST_BLOCK, LOST_INT8_BLOCK = bytes(1000), bytes(4000)
"""Trained weights hold no such run of zeros. In INT8, a dead filter rounds to a shorter one."""
ZERO_POINTS = re.compile(rb":zeroJ[\x80-\xff]*[\x01-\x7f]\0+")
"""The tensors of an INT8 graph that are all zeros by design."""
TWO_NANS = (b"\x00\x00\xc0\x7f" * 2, b"\x00\x00\xc0\xff" * 2)


def with_digest(content: bytes) -> bytes:
    """Fill in the digest of a file's content, as it is with the digest blank."""
    return content.replace(MARK + BLANK, MARK + hashlib.sha256(content).hexdigest().encode(), 1)


def refuse_damaged(content: bytes, source: Path) -> None:
    """A file without a digest, as format version 1 wrote them, can only be checked for gross damage."""
    before, mark, after = content.partition(MARK)
    if not mark:
        weights, is_int8 = ZERO_POINTS.subn(b":", content)
        if (LOST_INT8_BLOCK if is_int8 else LOST_BLOCK) in weights:
            raise damaged_weights(source, "a block of its weights is zeroed")
        if any(nans in content for nans in TWO_NANS):
            raise damaged_weights(source, "some of its weights are not numbers")
        return
    digest = hashlib.sha256()
    for part in (before, MARK, BLANK, memoryview(after)[len(BLANK) :]):
        digest.update(part)
    if not after.startswith(digest.hexdigest().encode()):
        raise damaged_weights(source, "it has changed since it was written")


def damaged_weights(source: Path, cause: str) -> InputError:
    return InputError(source, f"is damaged: {cause}", "Copy it again, or train or export again")
