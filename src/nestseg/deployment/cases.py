"""A run's own cases: some to measure on, and training cases to calibrate on."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nestseg.datasets import Case, Dataset, open_dataset
from nestseg.datasets.given import GivenData, data_list
from nestseg.errors import InputError
from nestseg.inference.engine import Engine
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.inference.sliding_window import logit_planes, with_neighbours
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import working_image, working_labels
from nestseg.model.run_folder import RunFolder
from nestseg.planning.plan import read_plan
from nestseg.project_folder import ProjectFolder
from nestseg.scoring import DiceScores, score_dice

logger = logging.getLogger(__name__)

CALIBRATION_CROPS = 48
CROP_SIDE = {2: 256, 3: 48}
MOST_LEARNED_CASES = {2: 64, 3: 8}
"""By the cases' dimensions: how many stand in for the validation cases of a run that has none."""
MOST_UNLABELLED = 0.9
LEAST_ROUNDS, MOST_ROUNDS, TIMING_SECONDS = 2, 30, 2.0

Data = GivenData | None


@dataclass(frozen=True)
class RunCases:
    model: ModelDescription
    dataset: Dataset
    train: Sequence[Case]
    validation: Sequence[Case] = ()
    folds: Sequence[Sequence[Case]] = ()
    """For each member of an ensemble, the cases that it has not learned."""

    @classmethod
    def open(cls, run: RunFolder, data: Data = None) -> "RunCases":
        """`data` is the run's data, where that was arrays or has moved."""
        model = run.read_description()
        if ProjectFolder(run.path).exists():
            dataset = open_dataset(run.path)
            return cls(model, dataset, [case for case in dataset.cases if case.is_labelled])
        record, remedy = run.read_data(), "Give --data the data that it was trained on"
        if data is None and record.path is None:
            remedy = "Pass the same nestseg.Cases as `data`, in Python"
            raise InputError(run.path, "was trained on arrays, and needs them to measure Dice", remedy)
        sources = data_list([Path(str(record.path)), *record.more_paths] if data is None else data)
        for source in sources:
            if isinstance(source, Path) and not source.exists():
                cause = f"does not exist, and {run.path} needs its cases to measure Dice"
                raise InputError(source, cause, remedy)
            logger.info("Reading %s", source if isinstance(source, Path) else "the cases")
        dataset = open_dataset(sources, read_plan(run.plan))
        cases = {case.name: case for case in dataset.cases}
        if missing := [name for name in (*record.train, *record.validation) if name not in cases]:
            cause = f"lacks {len(missing)} case(s) of {run.path}, such as {missing[0]}"
            raise InputError(dataset.subject, cause, remedy)
        if [each.value for each in dataset.classes] != [each.value for each in model.classes]:
            raise InputError(dataset.subject, f"has other classes than {run.path}", remedy)
        folds = [fold.validation for fold in record.folds] if model.members > 1 else []
        train, validation, *held_out = (
            [cases[name] for name in names] for names in (record.train, record.validation, *folds)
        )
        return cls(model, dataset, train, validation, held_out[: model.members])

    @cached_property
    def measured(self) -> Sequence[Case]:
        """Rounding a network shows on cases that it has learned too, though choosing a head does not."""
        most = MOST_LEARNED_CASES[len(self.train[0].shape)]
        outlined = [
            case
            for case in self.validation or self.train
            if case.unlabelled < MOST_UNLABELLED * np.prod(case.shape)
        ]
        if not outlined:
            raise InputError(
                self.dataset.subject,
                "has only strokes, which keep away from edges and so cannot show what a faster model loses",
                "Export it whole, without --int8 and --within, or accept or outline a few whole masks first",
            )
        return outlined if self.validation else outlined[:: -(-len(outlined) // most)]

    def __str__(self) -> str:
        return f"{len(self.measured)} {'validation' if self.validation else 'training'} case(s)"

    def dice(self, engine: Engine) -> DiceScores:
        """On the cases' own grids, as `evaluate` gives it."""
        return self._dice(self.measured, lambda _: engine)

    def dice_out_of_fold(self, members: Sequence[Engine]) -> DiceScores:
        engines = {case: engine for fold, engine in zip(self.folds, members, strict=True) for case in fold}
        return self._dice(list(engines), engines.__getitem__)

    def _dice(self, cases: Sequence[Case], engine_for: Callable[[Case], Engine]) -> DiceScores:
        return score_dice(
            self.dataset,
            cases,
            lambda case, scan: predict_scan([Predictor(self.model, engine_for(case))], scan),
        )

    def run_typical_case(self, engine: Engine) -> None:
        """Pass the case of median size through the network, without reading or finishing it."""
        for _ in logit_planes(self._typical_image, engine, self.model):
            pass

    def milliseconds(self, engines: Sequence[Engine]) -> list[float]:
        """Each one's best time for the typical case. They take turns, so that other load hits all alike."""
        rounds: list[list[float]] = []
        while len(rounds) < LEAST_ROUNDS or (len(rounds) < MOST_ROUNDS and np.sum(rounds) < TIMING_SECONDS):
            rounds.append([self._seconds(engine) for engine in engines])
        return (1000 * np.min(rounds, 0)).tolist()

    @cached_property
    def calibration(self) -> list[np.ndarray]:
        """Network inputs cut from training cases, every other one around a labelled voxel."""
        random, recipe = np.random.default_rng(0), self.model.preprocessing
        crops: list[np.ndarray] = []
        chosen = random.permutation(len(self.train))[:CALIBRATION_CROPS]
        for index in chosen:
            scan, reference = self.dataset.read(self.train[index])
            image, labels = working_image(scan, recipe), working_labels(reference.labels, scan, recipe)
            labelled = np.flatnonzero(labels)
            for _ in range(CALIBRATION_CROPS // len(chosen)):
                voxel = random.choice(labelled if len(crops) % 2 == 0 and len(labelled) else labels.size)
                crops.append(self._crop(image, np.array(np.unravel_index(voxel, labels.shape))))
        return crops

    def _crop(self, image: np.ndarray, centre: np.ndarray) -> np.ndarray:
        recipe = self.model.preprocessing
        batch = with_neighbours(image, centre[:1], recipe.neighbours) if recipe.dims == 2 else image[None]
        grid = np.array(batch.shape[2:])
        sides = np.minimum(grid, self.model.tiling.size).clip(max=CROP_SIDE[recipe.dims])
        starts = (centre[-recipe.dims :] - sides // 2).clip(0, grid - sides)
        crop = batch[:, :, *map(slice, starts, starts + sides)].astype(np.float32, order="C")
        padding = -sides % self.model.tiling.multiple  # a user's own network may take no other size
        return np.pad(crop, [(0, 0), (0, 0), *((0, each) for each in padding)], "symmetric")

    def _seconds(self, engine: Engine) -> float:
        began = time.perf_counter()
        self.run_typical_case(engine)
        return time.perf_counter() - began

    @cached_property
    def _typical_image(self) -> np.ndarray:
        by_size = sorted(self.measured, key=lambda case: np.prod(case.shape))
        return working_image(self.dataset.read(by_size[len(by_size) // 2])[0], self.model.preprocessing)
