"""What a package tells the people who use it."""

from collections.abc import Sequence

from nestseg.model.description import ModelDescription
from nestseg.version import __version__

TOWARDS = dict(zip("RLAPSI", ("right", "left", "front", "back", "head", "feet"), strict=True))


def class_names(model: ModelDescription) -> list[str]:
    return ["background", *(each.title for each in model.classes[1:])]


def left_to_the_user(model: ModelDescription) -> list[str]:
    """What `predict` does, and neither the standard nor the package's graph can."""
    recipe, finish, steps = model.preprocessing, model.finish, []
    if recipe.pixel_size and (recipe.volume or not recipe.size):
        sizes = " x ".join(f"{size:.4g}" for size in sorted(recipe.pixel_size))
        steps.append(f"Resample scans to {sizes} mm, as the input's axes state, if theirs differs.")
    if recipe.volume:
        x, y, z = map(TOWARDS.get, recipe.stored_as)
        steps.append(
            f"Store volumes as the training files were: x to the {x}, y to the {y} and z to the {z} "
            f"({recipe.stored_as}; a microscope's stack counts as LPS)."
        )
    if chosen := ", ".join(recipe.channel_names) or recipe.channel_choice:
        steps.append(f"Give only these channels, in this order: {chosen}.")
    elif not recipe.volume and recipe.channels in (1, 3):
        steps.append("Turn colour pictures grey." if recipe.channels == 1 else "Turn grey pictures to RGB.")
    if recipe.object_size:
        steps.append(
            "Rescale pictures until objects are {:g} to {:g} pixels across.".format(*recipe.object_size)
        )
    if finish.single_object or finish.smallest_share:
        steps.append("Remove small, unsure components.")
    if model.target.finds_objects:
        steps.append("Join objects across tiles, if you cut an image: their numbers hold within one tile.")
    return steps


def model_card(model: ModelDescription, name: str, scores: Sequence[str], has_objects: bool) -> str:
    recipe = model.preprocessing
    rule = (
        "Classes overlap: each lies where its probability is over 0.5."
        if model.overlapping
        else "The highest is a pixel's class."
    )
    units = {window.unit for window in recipe.windows if window and window.unit}
    inputs = [
        f"{'Volumes' if recipe.volume else 'Pictures'} of {recipe.channels} channel(s), with their own values"
        + "".join(f" ({unit})" for unit in sorted(units))
        + ". The graph resizes and pads them itself.",
        "Give each image whole, "
        + ("never in tiles." if recipe.size else "if memory allows: that comes nearest to nestseg."),
        f"`probabilities` has a channel for each of: {', '.join(class_names(model))}. {rule}",
        *["`objects` numbers the objects. Their borders may differ a little from nestseg's."] * has_objects,
    ]
    limits = [
        "This is research software, not a medical device.",
        "The scores are nestseg's own, on cases like the training cases. Check the model on your own scans.",
        "Other programs do not notice a scan that is unlike the training data. nestseg warns of it.",
        "The test image and the cover are synthetic.",
    ]
    sections = {
        "Input and output": inputs,
        "What nestseg does, and other programs leave to you": left_to_the_user(model) or ["Nothing."],
        "Validation": scores or ["The model came without scores."],
        "Limits": limits,
    }
    parts = [
        f"# {name}",
        f"A {model.network} network, exported by nestseg {__version__}. {model.target.method}".strip(),
    ]
    for title, lines in sections.items():
        parts += [f"## {title}", "\n".join(f"- {line.replace('<', '&lt;')}" for line in lines)]
    return "\n\n".join(parts) + "\n"
