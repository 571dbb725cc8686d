"""What a report opens with: how good the masks are, how sure that is, and which cases are worst."""

from collections.abc import Iterator, Sized
from statistics import median

from nestseg.metrics.case import CaseScores
from nestseg.metrics.intervals import Estimate
from nestseg.metrics.matching import Matches
from nestseg.metrics.summary import ClassSummary, Evaluation, ObjectSummary
from nestseg.report.sections import counted, listed

GRADES = {0.9: "very closely", 0.8: "closely", 0.6: "only roughly", -1: "poorly"}
MOST_NAMED = 3


def headline_objects(evaluation: Evaluation) -> ObjectSummary | None:
    """Where the masks are judged by their objects, and not by Dice."""
    return evaluation.objects if evaluation.objects and evaluation.objects.is_headline else None


def score_name(evaluation: Evaluation) -> str:
    return "object F1" if headline_objects(evaluation) else "Dice"


def ranked_cases(evaluation: Evaluation) -> list[tuple[float, CaseScores]]:
    """By the main score, the worst first. A case in which neither mask holds anything has none."""
    by_objects = headline_objects(evaluation)
    scored = [((c.objects or Matches()).f1 if by_objects else c.dice, c) for c in evaluation.cases]
    return sorted(((score, c) for score, c in scored if score is not None), key=lambda e: (e[0], e[1].name))


def median_rank(ranked: Sized) -> int:
    """Of two in the middle, the worse."""
    return (len(ranked) - 1) // 2


def called(summary: ClassSummary) -> str:
    return summary.mask_class.name or f"class {summary.mask_class.key}"


def ranked_classes(evaluation: Evaluation) -> list[tuple[Estimate, ClassSummary]]:
    """By the main score, the weakest first. Objects are pooled, as a case may hold few of a class."""
    by_objects, classes = headline_objects(evaluation), evaluation.classes.values()
    scored = [(Estimate(each.objects.f1) if by_objects else each.metrics["dice"], each) for each in classes]
    return sorted((each for each in scored if each[0].mean is not None), key=lambda each: each[0].mean or 0)


def in_plain_words(evaluation: Evaluation, kind: str = "", remark: str = "") -> dict[str, str]:
    """Answers by their questions. `kind` names the cases, and `remark` says more of how sure the score is."""
    if not (ranked := ranked_cases(evaluation)):
        return {"How good": "There is no score, as neither the predictions nor the references hold anything."}
    objects = headline_objects(evaluation)
    good = _of_objects(objects) if objects else _of_areas(evaluation)
    lowest = ranked[: min(MOST_NAMED, median_rank(ranked)) or 1]
    worst = [f"{case.name} ({score:.3f}{_fault(case, bool(objects))})" for score, case in lowest]
    middle = f"The median case has {score_name(evaluation)} {ranked[median_rank(ranked)][0]:.3f}. "
    return {
        "How good": " ".join([*good, *_of_classes(evaluation)]),
        "How sure": f"{_how_sure(evaluation, kind)} {remark}".strip(),
        "Worst cases": f"{middle * bool(median_rank(ranked))}The lowest: {listed(worst)}.",
    }


def _grade(score: float) -> str:
    return next(words for least, words in GRADES.items() if score >= least)


def _of_objects(objects: ObjectSummary) -> Iterator[str]:
    means, total = {key: score.mean or 0 for key, score in objects.metrics.items()}, objects.pooled
    yield (
        f"The predicted objects match the references {_grade(means['object_f1'])}: object F1 is "
        f"{means['object_f1']:.3f}, where 1 is perfect. The count is off by {means['count_error']:.0%} in "
        f"the average case. Of {counted(total.reference, 'true object')}, {total.found:,} were found, "
        f"{total.merged:,} merged with a neighbour, {total.split:,} split and {total.missed:,} missed, and "
        f"{total.false:,} false ones were added. Average precision is {means['average_precision']:.3f}, and "
        f"panoptic quality {means['panoptic_quality']:.3f}."
    )


def _of_areas(evaluation: Evaluation) -> Iterator[str]:
    dice, classes = evaluation.mean_dice or 0, ranked_classes(evaluation)
    yield (
        f"The predicted masks match the references {_grade(dice)}: their overlap (Dice) is {dice:.3f}"
        f"{' over the classes' * (len(classes) > 1)}, where 1 is perfect."
    )
    counts = [each.counts for case in evaluation.cases for each in case.classes if each.in_reference]
    if evaluation.unlabelled_share:
        yield "Only labelled pixels count, so expect less against full masks."
    elif counts:
        error = median(abs(each.extra - each.missed) / (each.hits + each.missed) for each in counts)
        yield f"A measured area or volume is typically off by {error:.0%}."
    for _, own in classes[:1]:
        name = f"The weakest class, {called(own)}," if len(classes) > 1 else "The structure"
        if missed := own.empty["prediction"]:
            holding = counted(missed + own.empty["neither"], "case")
            yield f"{name} was missed altogether in {missed:,} of the {holding} with it."
        if false := own.empty["reference"]:
            lacking = counted(false + own.empty["both"], "case")
            yield f"{name} was marked in {false:,} of the {lacking} without it."


def _of_classes(evaluation: Evaluation) -> Iterator[str]:
    scores = [f"{score.mean:.3f} for {called(own)}" for score, own in ranked_classes(evaluation)]
    name = "By class, pooled object F1" if headline_objects(evaluation) else "By class, Dice"
    if len(scores) > 2 * MOST_NAMED:
        yield f"{name} is lowest at {listed(scores[:MOST_NAMED])}, and highest at {scores[-1]}."
    elif len(scores) > 1:
        yield f"{name} is {listed(scores)}."


def _how_sure(evaluation: Evaluation, kind: str) -> str:
    basis = f"This rests on {scored_cases(evaluation, kind)}"
    objects, classes = headline_objects(evaluation), ranked_classes(evaluation)
    score = objects.metrics["object_f1"] if objects else classes[0][0]
    whose = f" of {called(classes[0][1])}, the weakest," * (not objects and len(classes) > 1)
    if score.low is None:
        return f"{basis}. That is too little to say whether the {score_name(evaluation)}{whose} will hold."
    return (
        f"{basis}. For new cases of the same source, the mean {score_name(evaluation)}{whose} probably lies "
        f"between {score.low:.3f} and {score.high:.3f} (95% interval)."
    )


def scored_cases(evaluation: Evaluation, kind: str = "") -> str:
    patients = f" of {counted(evaluation.patient_count, 'patient')}" * evaluation.knows_patients
    return counted(len(evaluation.cases), f"{kind} case".strip()) + patients


def _fault(case: CaseScores, by_objects: bool) -> str:
    """The commonest kind of error."""
    if by_objects and (own := case.objects):
        errors = {"merged": own.merged, "split": own.split, "missed": own.missed, "false": own.false}
        name = max(errors, key=errors.__getitem__)
        return f", with {errors[name]:,} {name}" * bool(errors[name])
    hits, missed, extra = (
        sum(getattr(c.counts, name) for c in case.classes) for name in ("hits", "missed", "extra")
    )
    faults = {
        ", nothing found": not hits + extra,
        ", a false alarm": not hits + missed,
        ", too little marked": missed > 2 * extra,
        ", too much marked": extra > 2 * missed,
    }
    return next((words for words, holds in faults.items() if holds), "")
