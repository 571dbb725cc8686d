"""A model as one ONNX file, which predicts without torch, or as a BioImage.IO package."""

import json
import logging
import re
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path

from nestseg.deployment.cases import Data, RunCases
from nestseg.deployment.graphs import Graph
from nestseg.deployment.int8 import MOST_DICE_LOST, Scored, quantise
from nestseg.deployment.levels import levels_of, measure_levels
from nestseg.deployment.model_card import left_to_the_user
from nestseg.deployment.quantising import weighted_layers
from nestseg.errors import InputError
from nestseg.files import check_writable, refusing_unwritable, write_bytes
from nestseg.inference.exported import MODEL_KEY
from nestseg.inference.loading import find_model
from nestseg.inference.torch_engine import load_network
from nestseg.model.description import OWN
from nestseg.model.run_folder import RunFolder
from nestseg.networks.device import Device
from nestseg.outputs import refuse_existing
from nestseg.report.headlines import headlines

logger = logging.getLogger(__name__)

OURS = re.compile(re.escape(MODEL_KEY.encode()) + rb"|nestseg-[0-9a-f]{12}\.onnx")
"""Found in an exported file, and among the names in a package."""


@dataclass(frozen=True)
class Exported:
    """An exported file. It can be given wherever a path to one can."""

    path: Path
    level: int | None
    precision: str
    dice_lost: float | None = None
    measured_on: str | None = None
    """The cases on which `dice_lost` was measured, in words."""

    def __fspath__(self) -> str:
        return str(self.path)


def export(
    run: str | PathLike[str],
    out: str | PathLike[str],
    *,
    level: int | None = None,
    int8: bool = False,
    within: float | None = None,
    data: Data = None,
    overwrite: bool = False,
) -> Exported:
    """Write the model of a run or a painting project, or its head `level`, in float32 or INT8.

    An `out` that ends in .zip is a BioImage.IO package.
    `within` chooses the fastest level and precision that lose no more Dice than that against the whole
    network; `level` and `int8` then fix one of the two.
    """
    out, source = Path(out), find_model(Path(run))
    _check_options(out, source, within, overwrite)
    if not int8 and within is None:
        return _written(out, _graph(source, level), source, is_changed=level is not None)
    if not source.is_dir():
        remedy = "Give the run's folder, or leave out --int8 and --within"
        raise InputError(run, "is a model without cases to measure Dice on", remedy)
    cases, graph = RunCases.open(RunFolder(source), data), _graph(source, level)
    if not weighted_layers(graph.proto):
        raise InputError(run, "has no convolutions to quantise", "Leave out --int8 and --within")
    if within is None:
        graph, lost = _in_int8(source, graph, cases)
    else:
        graph, lost = _fastest(source, graph, cases, level, int8, within)
    return replace(_written(out, graph, source, is_changed=True), dice_lost=lost, measured_on=str(cases))


def _check_options(out: Path, source: Path, within: float | None, overwrite: bool) -> None:
    if out.suffix.lower() not in (".onnx", ".zip") or out.is_dir():
        remedy = "Give --out a file that ends in .onnx, or in .zip for a BioImage.IO package"
        raise InputError(out, "is no name for an exported model", remedy)
    if within is not None and not 0 <= within < 1:
        raise InputError(f"--within {within:g}", "is no loss of Dice", "Give a number below 1, such as 0.01")
    check_writable(out.parent)
    if not out.exists():
        return
    home = RunFolder(out.parent)
    if out.samefile(source) or (out == home.graph and home.description.exists()):
        raise InputError(out, "is a model's own file", "Choose another --out")
    if not overwrite:
        refuse_existing([out])
    with refusing_unwritable(out):
        if (content := out.read_bytes()) and not OURS.search(content):
            remedy = "Not even --overwrite replaces that: move it away, or choose another --out"
            raise InputError(out, "is in the way, and `nestseg export` did not write it", remedy)


def _graph(source: Path, level: int | None) -> Graph:
    run = RunFolder(source)
    if source.is_dir() and run.read_description().network != OWN:
        # Naming the deepest level drops the other heads, and records it in the file.
        return Graph.of(*load_network(run, max(levels_of(run), default=None) if level is None else level))
    graph = Graph.read(run.graph if source.is_dir() else source)
    if level not in (None, graph.model.level):
        raise InputError(source, "holds a finished graph, with no levels to choose", "Leave out --level")
    return graph


def _written(out: Path, graph: Graph, source: Path, is_changed: bool) -> Exported:
    if out.suffix.lower() == ".onnx":
        write_bytes(out, graph.file_content())
    else:
        from nestseg.deployment.package import package_content

        write_bytes(out, package_content(graph, out.stem, _scores(RunFolder(source), is_changed)))
        for step in left_to_the_user(graph.model):
            logger.info("Left to the user in other programs: %s", step)
        logger.info("Before you publish it, add its authors and a licence to its rdf.yaml.")
    return Exported(out, graph.model.level, graph.facts.precision)


def _scores(run: RunFolder, is_changed: bool) -> list[str]:
    """The report's headlines, which name no case."""
    lines = []
    for kind, file in (("test", run.test_scores), ("validation", run.scores)):
        if file.is_file() and (scores := json.loads(file.read_bytes())).get("classes"):
            lines += headlines(scores, kind)
    remarks = {
        "Validation cases also guided the training, so their scores flatter it.": True,
        "Their scores are from before the model learned them too.": run.held_out_weights.exists(),
        "The scores are of the whole network in float32, before it was pruned or quantised.": is_changed,
    }
    return lines + [remark for remark, applies in remarks.items() if applies and lines]


def _in_int8(run: Path, graph: Graph, cases: RunCases) -> tuple[Graph, float]:
    exact = cases.dice(graph.engine).mean
    logger.info("In float: Dice %.4f on %s", exact, cases)
    quantised, dice = quantise(graph, cases, exact - MOST_DICE_LOST)
    if dice < exact - MOST_DICE_LOST:
        raise InputError(
            run,
            f"loses {exact - dice:.4f} Dice in INT8, even with its most sensitive layers in float. "
            f"That is over {MOST_DICE_LOST}, so nothing was written",
            "Leave out --int8, or accept a larger loss with --within",
        )
    return quantised, exact - dice


def _fastest(
    run: Path, given: Graph, cases: RunCases, level: int | None, int8: bool, within: float
) -> tuple[Graph, float]:
    """`given` has the `level` that was asked for, or else is the whole network."""
    whole = given if level is None else _graph(run, None)
    lower = _lower_levels(RunFolder(run), cases, within) if level is None else []
    best = cases.dice(whole.engine)
    least, passed = best.mean - within, []
    for graph in chain((_graph(run, each) for each in lower), [given]):
        exact = best if graph is whole else cases.dice(graph.engine)
        title = f"Level {graph.model.level}" if graph.model.level else "The network"
        logger.info("%s in float: Dice %.4f on %s", title, exact.mean, cases)
        if exact.mean >= least:
            passed += [] if int8 else [Scored(graph, exact.mean)]
            if (quantised := quantise(graph, cases, least)).dice >= least:
                passed.append(quantised)
                break  # a higher level does all this one's work, and more
    if not passed:
        raise InputError(
            run,
            f"loses more than {within:g} Dice with these options, so nothing was written",
            "Leave out --level and --int8, or raise --within",
        )
    times = cases.milliseconds([each.graph.engine for each in passed])
    graph, dice = passed[times.index(min(times))]
    return graph, best.mean - dice


def _lower_levels(run: RunFolder, cases: RunCases, within: float) -> list[int]:
    """Those that pass `prune`'s bound. A lower head is another model, which a few cases can flatter."""
    if len(levels_of(run)) < 2:
        return []
    levels = measure_levels(run, cases, Device.select())[0][:-1] if cases.validation else []
    if not (bounds := {each.level: each.most_lost for each in levels if each.most_lost is not None}):
        logger.info("Too few patients were held out to judge a lower level, so the network stays whole.")
    return [level for level, lost in bounds.items() if lost <= within]
