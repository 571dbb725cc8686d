"""A run as one ONNX file, which predicts without torch."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from nestseg.deployment.cases import RunCases
from nestseg.deployment.graphs import Graph
from nestseg.deployment.int8 import MOST_DICE_LOST, Scored, quantise
from nestseg.deployment.levels import levels_of
from nestseg.errors import InputError
from nestseg.files import refuse_to_overwrite, write_bytes
from nestseg.inference.torch_engine import load_network
from nestseg.model.run_folder import RunFolder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exported:
    """An exported file. It can be given wherever a path to one can."""

    path: Path
    level: int | None
    precision: str
    dice_lost: float | None
    """On the validation cases, where that was measured."""

    def __fspath__(self) -> str:
        return str(self.path)


def export(
    run: str | PathLike[str],
    out: str | PathLike[str],
    *,
    level: int | None = None,
    int8: bool = False,
    within: float | None = None,
    data: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write the run's network, or its head `level`, in float32 or INT8.

    `within` chooses the fastest level and precision that lose no more Dice than that against the whole
    network; `level` and `int8` then fix one of the two.
    """
    folder, out = RunFolder(Path(run)), Path(out)
    _check_options(out, within, overwrite)
    # Naming the deepest level drops the other heads, and records it in the file.
    levels: Sequence[int | None] = levels_of(folder) or [None]
    graph, lost = _graph(folder, levels[-1] if level is None else level), None
    if int8 or within is not None:
        cases = RunCases.open(folder, Path(data) if data else None)
        if within is None:
            graph, lost = _in_int8(folder, graph, cases)
        else:
            whole = graph if level is None else _graph(folder, levels[-1])
            graph, lost = _fastest(folder, whole, cases, levels if level is None else [level], int8, within)
    write_bytes(out, graph.file_content())
    return Exported(out, graph.model.level, graph.facts.precision, lost)


def _check_options(out: Path, within: float | None, overwrite: bool) -> None:
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise InputError(out, "is no name for an ONNX file", "Give --out a file that ends in .onnx")
    if within is not None and not 0 <= within < 1:
        raise InputError(f"--within {within:g}", "is no loss of Dice", "Give a number below 1, such as 0.01")
    if not overwrite:
        refuse_to_overwrite([out])


def _graph(run: RunFolder, level: int | None) -> Graph:
    return Graph.of(*load_network(run, level))


def _in_int8(run: RunFolder, graph: Graph, cases: RunCases) -> tuple[Graph, float]:
    exact = cases.dice(graph.engine)
    logger.info("In float: Dice %.4f on %d validation case(s)", exact, len(cases.validation))
    quantised, dice = quantise(graph, cases, exact - MOST_DICE_LOST)
    if dice < exact - MOST_DICE_LOST:
        raise InputError(
            run.path,
            f"loses {exact - dice:.4f} Dice in INT8, even with its most sensitive layers in float. "
            f"That is over {MOST_DICE_LOST}, so nothing was written",
            "Leave out --int8, or accept a larger loss with --within",
        )
    return quantised, exact - dice


def _fastest(
    run: RunFolder, whole: Graph, cases: RunCases, levels: Sequence[int | None], int8: bool, within: float
) -> tuple[Graph, float]:
    best = Scored(whole, cases.dice(whole.engine))
    least, passed = best.dice - within, []
    for level in levels:
        graph = whole if level == whole.model.level else _graph(run, level)
        exact = best if graph is whole else Scored(graph, cases.dice(graph.engine))
        logger.info("%s in float: Dice %.4f", f"Level {level}" if level else "The network", exact.dice)
        if exact.dice >= least:
            passed += [] if int8 else [exact]
            if (quantised := quantise(graph, cases, least)).dice >= least:
                passed.append(quantised)
                break  # a higher level does all this one's work, and more
    if not passed:
        raise InputError(
            run.path,
            f"loses more than {within:g} Dice with these options, so nothing was written",
            "Leave out --level and --int8, or raise --within",
        )
    times = cases.milliseconds([each.graph.engine for each in passed])
    graph, dice = passed[times.index(min(times))]
    return graph, best.dice - dice
