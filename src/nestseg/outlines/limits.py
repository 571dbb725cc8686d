"""How much a file of outlines may ask for, so that a damaged one is refused before it fills the memory."""

from pathlib import Path

from nestseg.errors import InputError

LIMITS = {
    "bytes": 500_000_000,
    "ROIs": 500_000,
    "points": 10_000_000,
    "pixels of outline": 50_000_000,
    "pixels in its shapes' boxes": 4_000_000_000,
}


def check_limit(path: Path, count: float, what: str) -> None:
    if count > LIMITS[what]:
        raise InputError(
            path,
            f"has more than the limit of {LIMITS[what]:,} {what}",
            "Keep fewer or simpler shapes in one file; if it has not that many, it is damaged",
        )
