"""Turning whatever goes wrong in a decoder into a refusal that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nestseg.errors import InputError


class DamageError(ValueError):
    """What is wrong with the file that is being read, in words for its user."""


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Decoders raise errors of every kind on damaged files."""
    try:
        yield
    except (InputError, ImportError):
        raise
    except MemoryError as error:
        raise InputError(path, "does not fit in memory", "Crop it, or close other programs") from error
    except PermissionError as error:
        raise InputError(path, "may not be read", "Check its permissions") from error
    except Exception as error:
        # A decoder's own words would mean nothing to a user.
        cause = error if isinstance(error, DamageError) else getattr(error, "strerror", None)
        detail = f" ({cause})" if cause else ""
        raise InputError(
            path, f"cannot be read, and may be damaged or cut short{detail}", "Copy or export it again"
        ) from error
