"""Train variants on the same splits and budget, and say whether their differences are real."""

import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from nestseg.distributed.gathering import gathered
from nestseg.distributed.ranks import Ranks
from nestseg.errors import InputError
from nestseg.metrics.comparison import RANKED_BY, Comparison
from nestseg.networks.device import Device
from nestseg.workflows.comparing.data import open_data
from nestseg.workflows.comparing.plans import check_plans
from nestseg.workflows.comparing.runs import Runs
from nestseg.workflows.comparing.tables import Tables
from nestseg.workflows.comparing.variants import list_axes, list_trials, list_variants

logger = logging.getLogger(__name__)


def compare(
    data: str | Path,
    out: str | Path,
    *,
    networks: str | Sequence[str] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 1,
    test: str | Path | None = None,
    rank_by: str | None = None,
    runs: str | Path | None = None,
    overwrite: bool = False,
    device: str | None = None,
    precision: str | None = None,
    watch: Callable[[float, str], None] | None = None,
    **fields: Any,
) -> Comparison:
    """Train each of `networks` with each combination of the values in `vary`, and write the tables to `out`.

    `fields` hold for every run: a `preset`, or plan fields such as `time="2m"` and `folds=5`. Runs are kept
    in `runs`, or else in `out/runs`, and those that are there already are not trained again. A run that fails
    does not stop the others: its error is raised once the tables are written. `rank_by` is the score that is
    tested: by default object F1 where the masks tell objects apart, and else Dice.
    """
    if rank_by not in (None, *RANKED_BY):
        raise InputError(f"--rank-by {rank_by}", "is no score to rank by", f"Use {', '.join(RANKED_BY)}")
    out, ranks = Path(out), Ranks.of_this_process()
    root, axes = Path(runs) if runs else out / "runs", list_axes(networks, vary or {})
    trials = list_trials(list_variants(axes, fields), seeds)
    _check_folders([out, root], [Path(each) for each in (data, test) if each])
    chosen = Device.select(device, precision, ranks.local_rank if ranks.size > 1 else None)

    # Find every fault before any training.
    logger.info("Checking %s", data)
    cases = open_data(Path(data), Path(test) if test else None, trials)
    check_plans(trials, cases, chosen)
    store = Runs(
        root, cases, chosen, is_device_stated=bool(device or precision), varies_batch="batch" in axes
    )
    tables = Tables(out, cases)
    tables.check([store.folder(trial) for trial in trials], overwrite)

    # Train and score this process's share of the runs that are not there yet, and wait for the others.
    pending = [trial for trial in ranks.share(trials) if not store.result(trial)]
    if pending and all("time" in trial.choices for trial in pending):
        seconds = round(sum(trial.choices["time"] for trial in pending))
        logger.info("Training will take up to %s, and scoring a little more.", timedelta(seconds=seconds))
    store.finish(pending, watch)
    gathered([], ranks)

    comparison = store.comparison(trials, rank_by)
    if ranks.leads:  # an error in another process would have torchrun end this one
        if comparison.runs:
            tables.write(comparison, store.load)
        store.raise_failures(trials)
    return comparison


def _check_folders(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    for folder in outputs:
        if folder.exists() and not folder.is_dir():
            raise InputError(folder, "is a file", "Choose another folder")
        if folder.resolve() in [source.resolve() for source in inputs]:
            raise InputError(folder, "is the data's own folder", "Choose another folder")
