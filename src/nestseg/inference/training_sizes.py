"""How large a run's training pictures were, where format version 1 did not store it."""

import math
from contextlib import suppress
from itertools import islice

from PIL import Image

from nestseg.errors import InputError
from nestseg.model.description import ModelDescription
from nestseg.model.run_folder import RunFolder

MOST_FILES, MOST_PICTURES = 10_000, 300


def with_training_sizes(model: ModelDescription, run: RunFolder) -> ModelDescription:
    """From the pictures' headers, if they are still where the run found them."""
    recipe, familiar = model.preprocessing, model.familiar
    if not familiar or familiar.traits or recipe.volume or recipe.size:
        return model
    try:
        data = run.read_data()
    except InputError:
        return model
    if not data.path:
        return model
    folder, names = data.path.parent if data.path.is_file() else data.path, set(data.train)
    files = [file for file in islice(folder.rglob("*"), MOST_FILES) if file.stem in names]
    widths = []
    for file in files[:: len(files) // MOST_PICTURES + 1]:
        with suppress(OSError, Image.DecompressionBombError), Image.open(file) as picture:
            widths.append(math.sqrt(picture.width * picture.height) * recipe.scale)
    traits = {"width": (min(widths), max(widths))} if widths else {}
    return model.model_copy(update={"familiar": familiar.model_copy(update={"traits": traits})})
