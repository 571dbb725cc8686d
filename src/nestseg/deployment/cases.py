"""A run's own cases: validation cases to measure on, and training cases to calibrate on."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from nestseg.datasets import Case, DataOptions, Dataset, open_dataset
from nestseg.errors import InputError
from nestseg.inference.engine import Engine
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.inference.sliding_window import logit_planes, with_neighbours
from nestseg.metrics.overlap import dice_per_class
from nestseg.model.description import ModelDescription
from nestseg.model.preprocessing import working_image, working_labels
from nestseg.model.run_folder import RunFolder
from nestseg.planning.plan import read_plan

logger = logging.getLogger(__name__)

CALIBRATION_CROPS = 48
CROP_SIDE = {2: 256, 3: 48}
LEAST_ROUNDS, MOST_ROUNDS, TIMING_SECONDS = 2, 30, 2.0


@dataclass(frozen=True)
class RunCases:
    model: ModelDescription
    dataset: Dataset
    train: Sequence[Case]
    validation: Sequence[Case]

    @classmethod
    def open(cls, run: RunFolder, data: Path | None = None) -> "RunCases":
        """`data` is the run's data, where it no longer lies at the place that the run remembers."""
        model, record, plan = run.read_description(), run.read_data(), read_plan(run.plan)
        data, remedy = data or record.path, "Give --data the data that it was trained on"
        if not data.exists():
            raise InputError(data, f"does not exist, and {run.path} needs its cases to measure Dice", remedy)
        logger.info("Reading %s", data)
        dataset = open_dataset(
            data, DataOptions(labels=plan.labels, group=plan.group, instances=plan.instances)
        )
        cases = {case.name: case for case in dataset.cases}
        if missing := [name for name in (*record.train, *record.validation) if name not in cases]:
            raise InputError(
                data, f"lacks {len(missing)} case(s) of {run.path}, such as {missing[0]}", remedy
            )
        if [each.value for each in dataset.classes] != [each.value for each in model.classes]:
            raise InputError(data, f"has other classes than {run.path}", remedy)
        return cls(
            model, dataset, *([cases[n] for n in names] for names in (record.train, record.validation))
        )

    def dice(self, engine: Engine) -> float:
        """The mean of the classes' mean Dice on the validation cases' own grids, as `evaluate` gives it."""
        predictors, scores = [Predictor(self.model, engine)], []
        for case in self.validation:
            scan, labels = self.dataset.load(case)
            scores.append(
                dice_per_class(predict_scan(predictors, scan).labels, labels, len(self.model.classes))
            )
        means = [np.nanmean(each) for each in np.transpose(scores) if not np.isnan(each).all()]
        return float(np.mean(means)) if means else 1.0

    def run_typical_case(self, engine: Engine) -> None:
        """Pass the validation case of median size through the network, without reading or finishing it."""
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
            scan, labels = self.dataset.load(self.train[index])
            image, labels = working_image(scan, recipe), working_labels(labels, scan, recipe)
            for _ in range(CALIBRATION_CROPS // len(chosen)):
                on_object = len(crops) % 2 == 0 and labels.any()
                voxel = random.choice(np.flatnonzero(labels) if on_object else labels.size)
                crops.append(self._crop(image, np.array(np.unravel_index(voxel, labels.shape))))
        return crops

    def _crop(self, image: np.ndarray, centre: np.ndarray) -> np.ndarray:
        recipe = self.model.preprocessing
        batch = with_neighbours(image, centre[:1], recipe.neighbours) if recipe.dims == 2 else image[None]
        grid = np.array(batch.shape[2:])
        sides = np.minimum(grid, self.model.tiling.size).clip(max=CROP_SIDE[recipe.dims])
        starts = (centre[-recipe.dims :] - sides // 2).clip(0, grid - sides)
        return batch[:, :, *map(slice, starts, starts + sides)].astype(np.float32, order="C")

    def _seconds(self, engine: Engine) -> float:
        began = time.perf_counter()
        self.run_typical_case(engine)
        return time.perf_counter() - began

    @cached_property
    def _typical_image(self) -> np.ndarray:
        by_size = sorted(self.validation, key=lambda case: np.prod(case.shape))
        return working_image(self.dataset.load(by_size[len(by_size) // 2])[0], self.model.preprocessing)
