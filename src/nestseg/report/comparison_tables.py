"""A comparison as tables, for the page, the files and the terminal alike."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean, median_low

from nestseg.metrics.case import METRICS, OBJECT_METRICS
from nestseg.metrics.comparison import Comparison, RunResult
from nestseg.metrics.summary import patient_names
from nestseg.report.score_tables import metric_names, readable
from nestseg.report.sections import Cell, Table

SHOWN = ("dice", "iou", "sensitivity", "hd95")
POOLED = ("dice", "iou", "sensitivity", "accuracy", "kappa")


class PValue(float):
    """Never shown as 0."""

    def __format__(self, specification: str) -> str:
        return "<0.001" if self < 0.001 else super().__format__(specification)


def summary_tables(comparison: Comparison) -> dict[str, Table]:
    """By the names of their files."""
    return {
        "scores": score_table(comparison),
        "pooled": pooled_table(comparison),
        "tests": difference_table(comparison),
        "costs": cost_table(comparison),
    }


def score_table(comparison: Comparison) -> Table:
    tolerances = comparison.tolerances
    names = metric_names(tolerances)
    shown = (*OBJECT_METRICS, "dice") if comparison.has_objects or comparison.metric != "dice" else SHOWN
    return _by_variant_and_class(
        comparison,
        f"Mean scores on the {comparison.scored_on} cases, with 95% intervals by patient",
        [*(names[metric] for metric in shown), f"SD of runs' {comparison.metric_name}", "Patients"],
        lambda variant, key: [
            *(readable(metric, comparison.score(variant, key, metric), tolerances) for metric in shown),
            comparison.deviation(variant, key),
            comparison.patient_count(variant, key),
        ],
    )


def pooled_table(comparison: Comparison) -> Table:
    return _by_variant_and_class(
        comparison,
        f"Scores from the pooled voxels of the {comparison.scored_on} cases",
        [METRICS[metric] for metric in POOLED],
        lambda variant, key: list(map(comparison.pooled(variant, key).get, POOLED)),
    )


def difference_table(comparison: Comparison) -> Table:
    header = ["Higher", "Lower", "Class", f"{METRICS[comparison.metric]} gain", "p (Holm)", "Significant"]
    header += ["Patients", "Patients won", "p", "Runs won", "p (runs)"]
    rows: list[list[Cell]] = [
        [
            *(d.test.first, d.test.second, comparison.classes[d.key], d.test.difference),
            *(PValue(d.test.p_holm), d.verdict, d.test.cases, d.test.won, PValue(d.test.p)),
            *(f"{d.won} of {d.repeats}", None if d.p_runs is None else PValue(d.p_runs)),
        ]
        for d in comparison.differences
    ]
    return _without_sole_class(
        comparison, Table(f"Paired tests of {comparison.metric_name}", header, rows, sortable=True)
    )


def cost_table(comparison: Comparison) -> Table:
    header = ["Variant", "Runs", "Width", "Parameters", "Patch", "GFLOPs", "Steps", "Seconds", "ms per case"]
    rows: list[list[Cell]] = [
        [
            variant,
            len(runs),
            median_low(run.width for run in runs),
            median_low(run.parameters for run in runs),
            "×".join(map(str, runs[0].plan["patch"])),
            median_low(run.flops for run in runs) / 1e9,
            round(mean(run.steps for run in runs)),
            mean(run.seconds for run in runs),
            1000 * mean(run.prediction_seconds for run in runs),
        ]
        for variant, runs in comparison.runs.items()
    ]
    return Table("Size and time", header, rows)


def run_table(comparison: Comparison) -> Table:
    rows: list[list[Cell]] = [
        [
            *_named(variant, run),
            title,
            run.mean(key, comparison.metric),
            run.steps,
            run.seconds,
            run.folder.name,
        ]
        for variant, runs in comparison.runs.items()
        for run in runs
        for key, title in comparison.classes.items()
    ]
    header = ["Variant", "Seed", "Fold", "Class", METRICS[comparison.metric], "Steps", "Seconds", "Folder"]
    return _without_sole_class(comparison, Table("Every run", header, rows, sortable=True))


def case_table(comparison: Comparison) -> Table:
    """Every score of every run. Scores are None where they are undefined."""
    patients = patient_names(comparison.cases) if comparison.knows_patients else {}
    rows: list[list[Cell]] = [
        [
            *_named(variant, run),
            case.name,
            key,
            *map(scores.metrics.get, METRICS),
            case.tolerances.unit,
            patients.get(case.name),
        ]
        for variant, runs in comparison.runs.items()
        for run in runs
        for key in run.keys
        for case, scores in run.scores(key)
    ]
    return Table("", ["variant", "seed", "fold", "case", "class", *METRICS, "unit", "patient"], rows)


def case_score_table(comparison: Comparison) -> Table:
    scores: dict[tuple[str, str], dict[str, list[float]]] = {}
    for key, title in comparison.classes.items():
        for variant in comparison.runs:
            for case, own in comparison.scores(variant, key):
                runs = scores.setdefault((case.name, title), {}).setdefault(variant, [])
                runs.extend([own.metrics[comparison.metric]] if comparison.metric in own.metrics else [])
    rows: list[list[Cell]] = [
        [*names, *(mean(runs) if runs else None for runs in by_variant.values())]
        for names, by_variant in sorted(scores.items())
    ]
    title = f"{METRICS[comparison.metric]} of every case"
    table = Table(title, ["Case", "Class", *comparison.runs], rows, sortable=True)
    return _without_sole_class(comparison, table)


def plan_table(comparison: Comparison) -> Table:
    """Every field in which the variants' plans differ, whether by the user's choice or the planner's."""
    plans = {variant: runs[0].plan for variant, runs in comparison.runs.items()}
    first = comparison.first_run.plan
    differing = [name for name in first if any(plan.get(name) != first[name] for plan in plans.values())]
    rows: list[list[Cell]] = [
        [variant, *(_plan_text(name, plan.get(name)) for name in differing)]
        for variant, plan in plans.items()
    ]
    return Table("Where the plans differ", ["Variant", *differing], rows)


def _plan_text(name: str, value: object) -> str:
    return "–" if value is None else Path(str(value)).name if name == "init" else str(value)


def _named(variant: str, run: RunResult) -> list[Cell]:
    return [variant, run.seed, run.fold]


def _by_variant_and_class(
    comparison: Comparison, title: str, header: Sequence[str], cells: Callable[[str, str], Sequence[Cell]]
) -> Table:
    rows = [
        [variant, class_title, *cells(variant, key)]
        for key, class_title in comparison.classes.items()
        for variant in comparison.runs
    ]
    return _without_sole_class(comparison, Table(title, ["Variant", "Class", *header], rows))


def class_by_class(table: Table) -> list[Table]:
    """For readers, to whom a column of classes only makes a table too wide."""
    if "Class" not in table.header:
        return [table]
    at = table.header.index("Class")
    titles = dict.fromkeys(row[at] for row in table.rows)
    return [
        _without_class(
            Table(f"{table.title}: class {title}", table.header, [r for r in table.rows if r[at] == title])
        )
        for title in titles
    ]


def _without_sole_class(comparison: Comparison, table: Table) -> Table:
    return table if len(comparison.classes) > 1 else _without_class(table)


def _without_class(table: Table) -> Table:
    at = table.header.index("Class")
    header, *rows = ([*row[:at], *row[at + 1 :]] for row in (table.header, *table.rows))
    return Table(table.title, list(map(str, header)), rows, table.sortable)
