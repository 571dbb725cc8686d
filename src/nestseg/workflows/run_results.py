"""The end of a run: saving its model, scoring its held-out cases on their own grids, and reporting."""

import copy
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

import numpy as np
from torch import nn

from nestseg.datasets import Case, Dataset, Split
from nestseg.files import write_bytes, write_text
from nestseg.inference.prediction import Prediction, finish_prediction
from nestseg.inference.predictor import on_scan_grid
from nestseg.inference.sliding_window import logit_planes
from nestseg.inference.torch_engine import Ensemble, TorchEngine
from nestseg.labels import Segmentation
from nestseg.metrics.case import STORED_SCORES, CaseScores
from nestseg.metrics.summary import Evaluation
from nestseg.model.description import OWN, ModelDescription
from nestseg.model.preprocessing import working_image
from nestseg.networks.complexity import count_parameters
from nestseg.networks.device import Device
from nestseg.planning.explaining import decisions
from nestseg.planning.methods import is_stated_split, methods_paragraph
from nestseg.report.run import RunSummary, write_run_report
from nestseg.scans import Scan
from nestseg.scoring import score_each, summarise_cases
from nestseg.store import ArrayStore
from nestseg.training.cases import CaseStore
from nestseg.training.checkpoint import Weights
from nestseg.training.outcome import HALVES, Outcome
from nestseg.training.own import OwnParts
from nestseg.training.run import Fit


def check_exports(own: OwnParts, description: ModelDescription) -> float:
    """A run keeps the user's own network as a graph, so it must export. Returns the seconds taken."""
    if description.network != OWN:
        return 0.0
    began = monotonic()
    _graph(own.build(description), description)
    return monotonic() - began


def write_results(
    outcome: Outcome, last: Fit, dataset: Dataset, splits: Sequence[Split], cases: CaseStore
) -> None:
    """`last` is the fit that ended the run, and `splits` are those that were trained."""
    plan, run, members = last.trainer.plan, last.writer.run, [fit.weights() for fit in outcome.members]
    description = cases.description.model_copy(update={"finish": outcome.finish(), "members": len(members)})
    network = _joined(last.trainer.network, members)
    if plan.network == OWN:
        write_bytes(run.graph, _graph(network, description))
    if plan.learn_validation:
        last.writer.save_held_out(outcome.members[0].weights(HALVES[0]))
    last.writer.save_model(description, members)

    logits = {name: planes for fit in outcome.fits for name, planes in fit.logits.items()}
    scorer, scores = _Scorer(dataset, cases, last.trainer.device, ArrayStore(run.path), logits), []
    for held_out, weights, finish in outcome.fair_models():
        fair = description.model_copy(update={"finish": finish})
        scores += scorer.score(held_out, _joined(last.trainer.network, [weights]), fair)
    validation = scorer.summarise(sorted(scores, key=lambda each: each.name))
    test = scorer.summarise(scorer.score(splits[0].test, network, description))

    progresses = [fit.checkpoint.progress for fit in outcome.fits]
    steps, weights_name = sum(each.step for each in progresses), outcome.members[0].weights_name
    is_late = outcome.members[0].has_learned_validation  # a callback may have ended the run before
    trained = plan.model_copy(update={"learn_validation": is_late})
    methods = methods_paragraph(trained, description, dataset, splits, steps, weights_name)
    history = {
        "steps": steps,
        "seconds": round(last.budget.spent, 1),
        "weights": weights_name,
        "methods": methods,
    }
    curves = [each.history.model_dump() for each in progresses]
    summary = RunSummary(
        dataset=dataset,
        splits=splits,
        steps=steps,
        details={
            "Network": plan.network + f", an ensemble of {len(members)}" * (len(members) > 1),
            "Parameters": len(members) * count_parameters(last.trainer.network),
            "Steps": steps,
            "Seconds": round(last.budget.spent),
            "Device": str(last.trainer.device),
        },
        decisions=decisions(plan),
        curves=curves,
        score_name=description.target.score_name,
        methods=methods,
        is_stated_split=is_stated_split(plan, splits),
        has_learned_validation=is_late,
    )
    write_run_report(run.report, summary, validation, test, scorer.shown)
    folds = {"folds": curves[: plan.folds]} if plan.fits > 1 else {}
    write_text(run.history, json.dumps(history | curves[-1] | folds) + "\n")
    each_case = [case for each in (validation, test) if each for case in each.cases]
    write_bytes(run.case_scores, STORED_SCORES.dump_json(each_case))
    if test:
        write_text(run.test_scores, json.dumps(test.to_json(), indent=2) + "\n")
    claimed = validation.to_json() if validation else {"cases": 0, "mean_dice": None, "classes": {}}
    write_text(run.scores, json.dumps(claimed, indent=2) + "\n")


@dataclass
class _Scorer:
    dataset: Dataset
    prepared: CaseStore
    device: Device
    arrays: ArrayStore
    logits: dict[str, list[np.ndarray]]
    predicted: dict[str, tuple[Case, Segmentation]] = field(default_factory=dict)
    """For the report's pictures. Their arrays are on the disk."""

    def score(self, cases: Sequence[Case], network: nn.Module, model: ModelDescription) -> list[CaseScores]:
        engine = TorchEngine(network, self.device)

        def predict(case: Case, scan: Scan) -> Prediction:
            known = self.prepared.by_name.get(case.name)
            image = known.image if known else working_image(scan, model.preprocessing)
            logits = self.logits.get(case.name) or logit_planes(image, engine, model)
            planes = on_scan_grid(logits, image.shape[1], scan, model)
            prediction = finish_prediction(planes, scan, model)
            grid = replace(scan, array=np.broadcast_to(np.uint8(0), scan.shape), as_stated=None)
            self.predicted[case.name] = case, prediction.segmentation.mapped(self.arrays.put, grid)
            return prediction

        return score_each(self.dataset, cases, predict)

    def summarise(self, scores: Sequence[CaseScores]) -> Evaluation | None:
        evaluation = summarise_cases(self.dataset, scores) if scores else None
        if evaluation and evaluation.objects and not self.prepared.description.target.finds_objects:
            # Outlines always tell objects apart, but this model was not asked to.
            return replace(evaluation, objects=replace(evaluation.objects, is_headline=False))
        return evaluation

    def shown(self, name: str) -> tuple[Scan, Segmentation, Segmentation]:
        case, predicted = self.predicted[name]
        scan, reference = self.dataset.read(case)
        return scan, predicted, reference


def _joined(like: nn.Module, members: Sequence[Weights]) -> nn.Module:
    networks = [copy.deepcopy(like) for _ in members]
    for network, weights in zip(networks, members, strict=True):
        network.load_state_dict(weights)
    return (Ensemble(networks) if len(networks) > 1 else networks[0]).eval()


def _graph(network: nn.Module, description: ModelDescription) -> bytes:
    from nestseg.deployment.graphs import Graph

    return Graph.of(network.eval(), description).file_content()
