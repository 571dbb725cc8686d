"""Everything that a comparison writes: tables, figures and one page."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from PIL import Image, ImageOps

from nestseg.files import write_text
from nestseg.metrics.comparison import Comparison
from nestseg.metrics.summary import limits_of
from nestseg.report.comparison_figures import (
    FIGURE_ENDINGS,
    Tiles,
    curve_figure,
    mask_figure,
    save_figure,
    spread_figure,
)
from nestseg.report.comparison_tables import (
    case_score_table,
    case_table,
    class_by_class,
    plan_table,
    run_table,
    summary_tables,
)
from nestseg.report.error_maps import error_key
from nestseg.report.evaluation import interval_methods
from nestseg.report.latex import as_latex
from nestseg.report.overlays import REFERENCE_COLOUR
from nestseg.report.page import write_report
from nestseg.report.sections import Cell, ColourKey, Details, Figure, Gallery, Paragraph, Section, counted
from nestseg.report.table_files import as_markdown, write_table_csv

REPORT, FIGURES = "report.html", "figures"
TABLE_FILES = (
    "tables.md", "tables.tex", "scores.csv", "pooled.csv", "tests.csv", "costs.csv", "runs.csv", "cases.csv"
)  # fmt: skip
ABOUT_TABLES = (
    "A difference is significant where it holds over both patients and runs. The interval of a gain also "
    "allows for one unseen patient on whom either variant fails, so it may hold 0 even then. GFLOPs are "
    "those of predicting one patch. Steps and seconds are the means of a training run, and milliseconds are "
    "those of predicting the median case."
)
UNSET = "A dash means that the field is not set, which leaves a network as published."


def write_comparison(
    out: Path, comparison: Comparison, details: Mapping[str, Cell], tiles_of: Callable[[str], Tiles]
) -> None:
    """`tiles_of` draws the case of a name."""
    tables, runs, plans = summary_tables(comparison), run_table(comparison), plan_table(comparison)
    for name, table in (tables | {"runs": runs, "cases": case_table(comparison)}).items():
        write_table_csv(out / f"{name}.csv", table)
    filled = [part for table in tables.values() if table.rows for part in class_by_class(table)]
    write_text(out / "tables.md", "\n".join(map(as_markdown, filled)))
    write_text(out / "tables.tex", as_latex(*filled))

    sections: list[Section] = [
        Details("", details),
        *(Paragraph("", caveat) for caveat in caveats(comparison)),
        *filled,
        Paragraph("", ABOUT_TABLES),
        *((plans, Paragraph("", UNSET)) if set(plans.header[1:]) - {"network"} else ()),
        *_plots(out / FIGURES, comparison),
        *_masks(out / FIGURES, comparison, tiles_of),
        runs,
        case_score_table(comparison),
        Paragraph("Methods", methods(comparison)),
    ]
    write_report(out / REPORT, "Comparison", sections)


def comparison_files(out: Path, keys: Iterable[str]) -> list[Path]:
    """All that `write_comparison` may write, for classes with these keys."""
    figures = ["loss", "validation", "masks", *map(_spread_name, keys)]
    pictures = [out / FIGURES / f"{name}.{ending}" for name in figures for ending in FIGURE_ENDINGS]
    return [out / REPORT, *(out / name for name in TABLE_FILES), *pictures]


def _spread_name(key: str) -> str:
    return f"spread-{key.lstrip('#')}"


def caveats(comparison: Comparison) -> Iterator[str]:
    """What a reader must know before believing the tables."""
    if comparison.failures:
        yield f"These runs failed, and are not in the tables: {'; '.join(comparison.failures)}."
    yield from comparison.notes
    yield from limits_of(comparison.cases, comparison.knows_patients)
    if any(run.is_tuned_on_cases for runs in comparison.runs.values() for run in runs):
        yield (
            "Some runs are of format version 1, and the validation cases chose their weights and thresholds. "
            "For scores that are not too high, train them again in another folder, or give --test."
        )
    if any(difference.p_runs is None and difference.repeats for difference in comparison.differences):
        yield (
            "With one seed, no difference counts as significant, since another seed may reverse it. Repeat "
            "the command with --seeds 3 to add two more."
        )
    patients = max((difference.test.cases for difference in comparison.differences), default=0)
    if comparison.differences and patients < comparison.patients_needed:
        tests = counted(len(comparison.differences), "test")
        remedy = "Score more cases" if comparison.scored_on == "test" else "Score every case with --folds 5"
        yield (
            f"No difference can be significant, however large: {tests} would need "
            f"{comparison.patients_needed} patients, and these have {patients}. {remedy}, or compare fewer "
            "variants."
        )


def methods(comparison: Comparison) -> str:
    variants, first, seeds = list(comparison.runs), comparison.first_run, _seeds(comparison)
    folds = {run.fold for run in comparison.runs[variants[0]]}
    splits = f"in each of the same {len(folds)} folds" if len(folds) > 1 else "on the same split"
    differing = plan_table(comparison).header[1:]
    has_one_time = first.plan["time"] and "time" not in differing
    budget = f", for {first.plan['time']:g} s a run" if has_one_time else ""
    patients = len({case.group for case in comparison.cases})
    cases = counted(len(comparison.cases), f"{comparison.scored_on} case")
    of_patients = f" of {counted(patients, 'patient')}" if comparison.knows_patients else ""
    sentences = [
        f"We compared {', '.join(variants)}.",
        f"Each was trained with {counted(len(seeds), 'seed')} {splits}{budget}, on {first.device}.",
        f"The first run of {variants[0]} was as follows. {first.methods}" if first.methods else "",
        f"The variants' plans differed in {', '.join(differing)}." if differing else "",
        f"We scored {cases}{of_patients} at full resolution. Means are over cases and runs, leaving out "
        "cases in which neither mask held the class.",
        interval_methods(len(comparison.cases), patients, comparison.knows_patients),
    ]
    if tests := len(comparison.differences):
        t_tests = f"two-sided{' paired' * (len(folds) > 1)} t-tests"
        over_runs = f", and the runs' means by {t_tests}, and took the larger p"
        sentences.append(
            f"We compared each patient's {comparison.metric_name}, averaged over runs, by two-sided Wilcoxon "
            f"signed-rank tests{over_runs * (len(seeds) * len(folds) > 1)}, with Holm's correction for "
            f"{counted(tests, 'comparison')}. Over patients, a rightly empty mask counted as 1, unless both "
            "variants left that patient empty in every run."
        )
    return " ".join(filter(None, sentences))


def _seeds(comparison: Comparison) -> set[int]:
    return {run.seed for runs in comparison.runs.values() for run in runs}


def _plots(folder: Path, comparison: Comparison) -> Iterator[Section]:
    spreads = [
        Figure(
            f"Class {title}. Dots are runs; the bar is the mean's 95% interval.",
            _landscape(save_figure(spread_figure(comparison, key), folder, _spread_name(key))),
        )
        for key, title in comparison.classes.items()
    ]
    yield Gallery("Spread over runs", spreads)
    loss = curve_figure(comparison, "Training loss", lambda run: run.losses)
    checked = f"Validation {comparison.first_run.score_name}"
    dice = curve_figure(comparison, checked, lambda run: run.validation_dice)
    curves = [
        Figure("Loss. Its scale depends on the network.", _landscape(save_figure(loss, folder, "loss"))),
        Figure(f"{checked}, before postprocessing.", _landscape(save_figure(dice, folder, "validation"))),
    ]
    yield Gallery("Curves", curves)


def _landscape(picture: Image.Image) -> Image.Image:
    """The page would put black bars beside a tall picture."""
    return ImageOps.pad(picture, (max(picture.width, picture.height * 4 // 3), picture.height), color="white")


def _masks(folder: Path, comparison: Comparison, tiles_of: Callable[[str], Tiles]) -> Iterator[Section]:
    if not (ranked := comparison.ranked_cases()):
        return
    ranks = {len(ranked) // 2: "median", 0: "best", len(ranked) - 1: "worst" if ranked[1:] else "only"}
    shown = {rank: tiles_of(ranked[rank]) for rank in sorted(ranks)}
    colours = error_key(comparison.has_objects, len(comparison.classes))
    save_figure(mask_figure(list(shown.values()), colours), folder, "masks")
    yield Paragraph(
        "Masks side by side",
        f"Cases are ranked by their mean {comparison.metric_name} over all runs, and each variant shows its "
        "first seed. A volume is shown by the axial slice that shows its classes best.",
    )
    yield ColourKey("", "Colours", {"Reference outline": REFERENCE_COLOUR, **colours})
    for rank, tiles in shown.items():
        yield Paragraph("", f"The {ranks[rank]} case: {ranked[rank]}")
        yield Gallery("", list(_in_pairs(tiles)))


def _in_pairs(tiles: Tiles) -> Iterator[Figure]:
    """Two to a figure, so that they stand side by side on a phone too."""
    captions, (width, height) = list(tiles), next(iter(tiles.values())).size
    pitch = width + width // 30
    for pair in (captions[start : start + 2] for start in range(0, len(captions), 2)):
        picture = Image.new("RGB", (pitch + width, height), "white")
        for place, caption in enumerate(pair):
            picture.paste(tiles[caption], (place * pitch, 0))
        yield Figure(" | ".join(pair), _landscape(picture))
