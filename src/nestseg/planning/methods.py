"""A paragraph on how a model was made, for the methods section of a paper."""

from importlib.metadata import version

from nestseg.datasets import Split
from nestseg.model.description import ModelDescription
from nestseg.planning.plan import Plan

NETWORKS = {
    "ra-unet++": "Residual-Attention UNet++ (Li et al., 2022)",
    "seu2net": "SEU²-Net (Liu et al., 2024)",
    "seu2net-small": "the small form of SEU²-Net (Liu et al., 2024)",
}
LOSSES = {
    "ce+dice": "the sum of cross-entropy and Dice loss",
    "bce+dice": "half the binary cross-entropy plus Dice loss",
    "0.7ce+0.3dice": "0.7 × cross-entropy plus 0.3 × Dice loss",
    "ce": "cross-entropy",
    "dice": "Dice loss",
    "bce": "binary cross-entropy",
}
OPTIMISERS = {"muon": "Muon and AdamW", "adamw": "AdamW", "adam": "Adam", "sgd": "SGD with Nesterov momentum"}


def methods_paragraph(plan: Plan, model: ModelDescription, split: Split, steps: int, weights: str) -> str:
    return " ".join(
        [
            f"We trained {NETWORKS.get(plan.network, plan.network)} with nestseg {version('nestseg')}, in "
            f"{plan.dims}-D, with {_architecture(model)}, {_start(plan)}.",
            f"Of the labelled cases, {len(split.train)} were used for training and {len(split.validation)} "
            f"for validation (split seed {plan.split_seed}, training seed {plan.seed}).",
            f"Images were {_resolution(plan)} and {_intensity(model)}.",
            f"Training ran for {steps:,} steps on batches of {plan.batch} patches of "
            f"{_by(plan.patch)}, {_augmentation(plan)}.",
            f"It minimised {LOSSES[plan.loss]} over all supervised outputs with "
            f"{OPTIMISERS[plan.optimiser]}, at a peak learning rate of {plan.learning_rate:g} on a "
            f"{plan.schedule} schedule.",
            f"On the validation cases we chose the {weights} weights{_finish(model)}.",
        ]
    )


def _by(sizes: tuple[float, ...]) -> str:
    return " × ".join(f"{size:g}" for size in sizes)


def _architecture(model: ModelDescription) -> str:
    shown = ("width", "depth", "stride", "encoder", "attention", "dropout")
    return ", ".join(f"{name} {value}" for name in shown if (value := model.settings.get(name)))


def _start(plan: Plan) -> str:
    if plan.init:
        return "starting from an earlier model"
    return f"starting from the encoder weights {plan.pretrained}" if plan.pretrained else "from scratch"


def _resolution(plan: Plan) -> str:
    if plan.spacing:
        context = (
            f", read as slices with {plan.neighbours} neighbour(s) on each side," if plan.neighbours else ""
        )
        return f"resampled to {_by(plan.spacing)} mm{context}"
    if plan.size:
        return f"resized to {_by(plan.size) if plan.size[1] else f'a long side of {plan.size[0]}'} pixels"
    return "kept at their own resolution" if plan.scale == 1 else f"scaled by {plan.scale:g}"


def _intensity(model: ModelDescription) -> str:
    treatments = [
        f"clipped to {window.low:g}…{window.high:g}" if window else "standardised case by case"
        for window in model.preprocessing.windows
    ]
    return " or ".join(dict.fromkeys(treatments))


def _augmentation(plan: Plan) -> str:
    changes = {
        "flips": plan.flips,
        f"rotations of up to {plan.rotation:g}°": plan.rotation and plan.warp_share,
        f"zooms of up to {plan.zoom:g}×": plan.zoom > 1 and plan.warp_share,
        "changes of brightness and contrast": plan.contrast,
        "tone curves": plan.tone,
        "shifts of the labelled regions' intensity": plan.object_contrast,
        "changes of colour": plan.colour,
        "inversions": plan.invert_share,
        "noise": plan.noise,
        "synthetic lesions": plan.lesion_share,
    }
    used = [name for name, is_used in changes.items() if is_used]
    return f"augmented with random {', '.join(used)}" if used else "without augmentation"


def _finish(model: ModelDescription) -> str:
    finish = model.finish
    offsets = ", ".join(f"{offset:g}" for offset in finish.offsets[1:])
    choices = {
        f"offsets of {offsets} for the classes' logits": any(finish.offsets),
        "keeping only the largest connected piece": finish.single_object,
        f"removing pieces under {finish.smallest_share:.0%} of the largest": finish.smallest_share,
    }
    return "".join(f", and {choice}" for choice, is_made in choices.items() if is_made)
