"""Turning whatever goes wrong in a decoder into a refusal that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nestseg.errors import InputError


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
        # The system's own causes mean something to a user. A decoder's do not.
        detail = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
        raise InputError(
            path, f"cannot be read, and may be damaged or cut short{detail}", "Copy or export it again"
        ) from error
