"""A paragraph on how a model was made, for the methods section of a paper."""

from collections.abc import Sequence

from nestseg.datasets import Dataset, Split
from nestseg.datasets.split import split_basis
from nestseg.model.description import OWN, ModelDescription
from nestseg.planning.plan import Plan
from nestseg.planning.pretrained import SHAPES
from nestseg.version import __version__

NETWORKS = {
    "lean-unet++": "Lean UNet++, nestseg's descendant of Residual-Attention UNet++ (Li et al., 2022) with "
    "summing nodes and simpler gates",
    "ra-unet++": "Residual-Attention UNet++ (Li et al., 2022)",
    "seu2net": "SEU²-Net (Liu et al., 2024)",
    "seu2net-small": "the small form of SEU²-Net (Liu et al., 2024)",
    OWN: "a network of our own",
}
LOSSES = {
    "ce+dice": "the sum of cross-entropy and Dice loss",
    "bce+dice": "half the binary cross-entropy plus Dice loss",
    "0.7ce+0.3dice": "0.7 × cross-entropy plus 0.3 × Dice loss",
    "ce": "cross-entropy",
    "dice": "Dice loss",
    "bce": "binary cross-entropy",
    OWN: "a loss of our own",
}
OPTIMISERS = {"muon": "Muon and AdamW", "adamw": "AdamW", "adam": "Adam", "sgd": "SGD with Nesterov momentum"}


def methods_paragraph(
    plan: Plan, model: ModelDescription, dataset: Dataset, splits: Sequence[Split], steps: int, weights: str
) -> str:
    """`splits` are those that were trained, for `steps` in all. `weights` is "averaged", "best" or "last"."""
    network = NETWORKS.get("lean-unet++" if plan.lean else plan.network, plan.network)
    shown = ("width", "depth", "stride", "encoder", "attention", "dropout")
    settings = [f"{name} {value}" for name in shown if (value := model.settings.get(name))]
    shape, article = ", ".join([f"{plan.dims}-D", *settings]), "an" if plan.schedule[0] == "e" else "a"
    sentences = [
        f"With nestseg {__version__} we trained {network} ({shape}), {_start(plan)}.",
        _labels(plan),
        model.target.method,
        _split(plan, dataset, splits),
        f"Images were {_resolution(plan, model)} and {_intensity(model)}.",
        f"Training ran for {_counted(steps, 'step')}{' in all' * (len(splits) > 1)} (seed {plan.seed}) "
        f"on batches of {plan.batch} patches of {_by(plan.patch)}, {_augmentation(plan)}.",
        f"It minimised {LOSSES[plan.loss]}{' on the labelled pixels' * plan.partial_labels} over all "
        f"supervised outputs{_further_terms(plan, model)} with {OPTIMISERS[plan.optimiser]}, at a peak "
        f"learning rate of {plan.learning_rate:g} on {article} {plan.schedule} schedule.",
        _encoder_learning(plan),
        _choices(plan, model, splits, weights, dataset.knows_patients),
        "Predictions average the logits of mirror images."
        * bool(plan.average_flips and model.tiling.mirror_axes),
    ]
    return " ".join(filter(None, sentences))


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _by(sizes: Sequence[float]) -> str:
    return " × ".join(f"{size:g}" for size in sizes)


def _start(plan: Plan) -> str:
    if plan.init:
        return "starting from an earlier model"
    if plan.network == OWN:
        return "starting from the weights that it was given"
    if not plan.pretrained:
        return "from scratch"
    if plan.pretrained == SHAPES:
        return "starting from weights that were learned on synthetic shapes"
    is_file = plan.pretrained.endswith(".safetensors")  # its path is private
    return f"starting from {'a pretrained encoder' if is_file else f'the encoder weights {plan.pretrained}'}"


def _further_terms(plan: Plan, model: ModelDescription) -> str:
    terms = {
        "an error of the centre map": model.target.finds_objects and not model.has_rims,
        "a term for smoothness in unlabelled pixels": plan.partial_labels and plan.smoothness,
        "a prior for the background in unlabelled pixels": plan.partial_labels and plan.background_prior,
    }
    used = [term for term, is_used in terms.items() if is_used]
    return f", plus {' and '.join(used)}," * bool(used)


def _encoder_learning(plan: Plan) -> str:
    is_pretrained = plan.encoder and (plan.pretrained or plan.init)
    if not is_pretrained or (plan.encoder_rate == 1 and not plan.frozen_stages):
        return ""
    frozen = f", and its first {_counted(plan.frozen_stages, 'stage')} (with the stem) not at all"
    return f"The encoder learned at {plan.encoder_rate:g} times that rate{frozen * bool(plan.frozen_stages)}."


def _labels(plan: Plan) -> str:
    merging = ", where + merges labels" * ("+" in str(plan.labels))
    clauses = {
        f"the labels used were {plan.labels}{merging}": plan.labels,
        f"{plan.background} was the background": plan.background,
        f"{plan.unlabelled} counted as unlabelled": plan.unlabelled,
    }
    masks = "; ".join(clause for clause, holds in clauses.items() if holds)
    channels = f"Of the images' channels we used {plan.channels}." if plan.channels else ""
    return f"{f'In the masks, {masks}.' if masks else ''} {channels}".strip()


def is_stated_split(plan: Plan, splits: Sequence[Split]) -> bool:
    """Whether the data set itself says which the validation cases are."""
    held = [case.split for case in splits[0].validation]
    return not plan.folds and "validation" in held and all(c.split != "validation" for c in splits[0].train)


def _split(plan: Plan, dataset: Dataset, splits: Sequence[Split]) -> str:
    train, validation, test = splits[0]
    how = split_basis(dataset, splits, is_stated := is_stated_split(plan, splits))
    how += f"; split seed {plan.split_seed}" * (not is_stated)
    if plan.fits > 1:
        folds = [split for split in splits if split.validation]
        final = "was then trained on all of them" if len(folds) < len(splits) else "is that fold's network"
        final = "averages the folds' logits" if 1 < len(folds) == len(splits) else final
        stopped = f", but stopped after {len(folds)}" * (len(folds) != plan.folds)
        scored = sum(len(split.validation) for split in folds)
        text = f"We cross-validated on {_counted(len(train) + len(validation), 'case')} in {plan.folds} folds"
        text += (
            f" ({how}){stopped}{f', which scored {scored:,} of them' * (scored < len(train + validation))}."
        )
        text += f" The final model {final}."
    elif not validation:
        text = f"We trained on {_counted(len(train), 'case')} and validated on none."
    else:
        how = f"fold {(plan.fold or 0) + 1} of {plan.folds}, {how}" if plan.folds else how
        text = f"We trained on {_counted(len(train), 'case')} and validated on {len(validation):,} ({how})."
        if plan.learn_validation:
            text += (
                " Those joined the last fifth of training, and were scored with the weights from before it."
            )
    unused = sum(case.is_labelled for case in dataset.cases) - len(train + validation + test)
    text += f" We did not use {_counted(unused, 'further labelled case')}." * bool(unused)
    return text + f" The data set's {_counted(len(test), 'test case')} served only for scoring." * bool(test)


def _resolution(plan: Plan, model: ModelDescription) -> str:
    if plan.spacing:
        unit = "voxels" if model.preprocessing.counts_voxels else "mm"
        context = f", read as slices with {_counted(plan.neighbours, 'neighbour')} on each side,"
        return f"resampled to {_by(plan.spacing)} {unit}{context * bool(plan.neighbours)}"
    if plan.size:
        return f"resized to {_by(plan.size) if plan.size[1] else f'a long side of {plan.size[0]}'} pixels"
    if size := model.preprocessing.pixel_size:
        return f"resampled to pixels of {_by([step / plan.scale for step in size])} mm"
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
        "transposes": plan.transpose,
        f"rotations of up to {plan.rotation:g}°": plan.rotation and plan.warp_share,
        f"zooms of up to {plan.zoom:g}×": plan.zoom > 1 and plan.warp_share,
        "elastic warps": plan.elastic,
        "bias fields": plan.bias_field,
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


def _choices(
    plan: Plan, model: ModelDescription, splits: Sequence[Split], weights: str, knows_patients: bool
) -> str:
    score = model.target.score_name
    kept = {
        "averaged": "We kept an average of the weights over the end of training.",
        "best": f"We kept the last weights, unless earlier ones had a clearly higher validation {score}.",
        "last": "We kept the last weights.",
    }[weights]
    if not splits[0].validation:
        return kept
    if plan.tune_finish:
        kept += f" With the validation cases, by {score}, we settled on {_finish(model)}."
        if (temperature := model.finish.temperature) != 1:
            kept += f" Their likelihood chose a temperature of {temperature:g} to calibrate probabilities."
    unit = "patients" if knows_patients else "cases"
    chosen = "thresholds and postprocessing" if plan.tune_finish else "weights"
    if any(len({case.group for case in split.validation}) > 1 for split in splits):
        return (
            f"{kept} Each half of the validation {unit} was scored with {chosen} that the other half chose."
        )
    untuned = "before any such tuning" if plan.tune_finish else "with the last weights"
    return f"{kept} The validation {unit} were too few to choose for one another, and were scored {untuned}."


def _finish(model: ModelDescription) -> str:
    finish = model.finish
    offsets = ", ".join(f"{offset:zg}" for offset in finish.offsets[1:])
    has_centres = model.target.finds_objects and not model.has_rims
    choices = {
        f"offsets of {offsets} for the classes' logits": any(finish.offsets),
        "removing small, unsure components beside the largest": finish.single_object,
        f"removing unsure components under {finish.smallest_share:.0%} of the largest": finish.smallest_share,
        f"a threshold of {finish.core_threshold:g} for the objects' cores": has_centres,
        f"removing objects under {finish.speck_share:.0%} of the usual size": finish.speck_share,
    }
    return " and ".join(choice for choice, is_made in choices.items() if is_made) or "no postprocessing"
