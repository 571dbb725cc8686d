"""Class names from the `dataset.json` of Decathlon and nnU-Net folders."""

import json
from pathlib import Path

from nestseg.errors import InputError


def read_label_names(folder: Path) -> dict[int, str]:
    """Decathlon maps values to names, and nnU-Net names to values. Regions of several values are skipped."""
    path = folder / "dataset.json"
    if not path.is_file():
        return {}
    try:
        description = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(path, f"is not valid JSON ({error})", "Mend it, or remove it") from error
    labels = description.get("labels") if isinstance(description, dict) else None
    names = {}
    for key, value in labels.items() if isinstance(labels, dict) else ():
        number, name = (key, value) if key.strip().isdecimal() else (value, key)
        if isinstance(number, list) and len(number) == 1:
            [number] = number
        if (digits := str(number).strip().removesuffix(".0")).isdecimal():
            names[int(digits)] = str(name).strip()
    return names
