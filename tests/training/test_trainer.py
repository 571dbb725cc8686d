"""`Trainer` alone: no folder, no clock and no process group."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from training.synthetic_cases import ball, dice, discs

import nestseg
from nestseg.inference.predictor import Predictor, predict_scan
from nestseg.inference.torch_engine import TorchEngine, untrained_network
from nestseg.labels import UNLABELLED, MaskClass, Segmentation
from nestseg.model.description import ModelDescription, Preprocessing, Tiling
from nestseg.networks.device import Device
from nestseg.scans import Scan
from nestseg.training.cases import CaseStore
from nestseg.training.trainer import Trainer

DESCRIPTION = ModelDescription(
    network="lean-unet++",
    settings={"width": 8, "depth": 1, "stride": 2},
    classes=[MaskClass(value=value) for value in range(3)],
    preprocessing=Preprocessing(volume=False, channels=1, windows=[None]),
    tiling=Tiling(size=(32, 32), multiple=(4, 4)),
)
DEVICE = Device.select("cpu", "float32")


def trainer_for(**fields):
    torch.manual_seed(0)
    plan = nestseg.Plan(patch=(32, 32), batch=2, learning_rate=0.02, warmup=5, **fields)
    return Trainer(untrained_network(DESCRIPTION), plan, CaseStore(DESCRIPTION), DEVICE)


def put(store, name, image, labels, undrawn=()):
    labels = Segmentation.from_labels(Scan(image), DESCRIPTION.classes, np.uint8(labels))
    store.put(name, labels.grid, replace(labels, undrawn=undrawn))


def learn(trainer, steps):
    for step in range(steps):
        trainer.step(done=step / steps)


def predicted(trainer, image):
    predictor = Predictor(DESCRIPTION, TorchEngine(trainer.network.eval(), DEVICE))
    return predict_scan([predictor], Scan(image)).labels


def test_a_case_that_is_added_in_mid_run_is_learned():
    trainer, ((bright, dark), (first, second)) = trainer_for(), discs(2)
    put(trainer.cases, "bright", bright, first)
    learn(trainer, 40)
    assert dice(predicted(trainer, bright), first, 3) > 0.8
    assert dice(predicted(trainer, -dark), 2 * second, 3) < 0.1
    before = trainer.snapshot()
    put(trainer.cases, "dark", -dark, 2 * second)
    learn(trainer, 50)
    assert dice(predicted(trainer, bright), first, 3) > 0.8
    assert dice(predicted(trainer, -dark), 2 * second, 3) > 0.8
    trainer.network.load_state_dict(before)
    assert not (predicted(trainer, -dark) == 2).any()


@pytest.mark.parametrize("loss", ["ce+dice", "bce+dice"])
def test_unlabelled_objects_are_not_learned_as_background(loss):
    trainer, (images, masks) = trainer_for(partial_labels=True, loss=loss), discs(5)
    for at, (image, mask) in enumerate(zip(images, masks, strict=True)):
        put(trainer.cases, str(at), image, mask if at == 0 else np.where(mask, UNLABELLED, mask))
    learn(trainer, 50)
    assert dice(predicted(trainer, images[-1]), masks[-1]) > 0.8


def test_a_structure_that_was_not_drawn_is_not_learned_as_background():
    trainer, (images, masks) = trainer_for(partial_labels=True), discs(5)
    for at, (image, mask) in enumerate(zip(images, masks, strict=True)):
        put(trainer.cases, str(at), image, mask * (at == 0), undrawn=(1,) if at else ())
    learn(trainer, 60)
    assert dice(predicted(trainer, images[-1]), masks[-1]) > 0.8


def test_a_thin_stroke_survives_a_coarse_working_resolution():
    recipe = DESCRIPTION.preprocessing.model_copy(update={"scale": 0.1})
    store = CaseStore(DESCRIPTION.model_copy(update={"preprocessing": recipe}))
    labels = np.full((200, 200), UNLABELLED, np.uint8)
    labels[101, 50:150], labels[20:80, 12] = 1, 0
    put(store, "case", np.float32(ball((200, 200), 100, 60)), labels)
    working = store.by_name["case"].labels[0]
    assert (working[10, 5:15] == 1).all()
    assert np.count_nonzero(working != UNLABELLED) == 10 + 6


def test_training_does_not_wait_for_the_import_of_torchs_compiler(data, tmp_path):
    script = (
        f"import sys, nestseg; nestseg.train({str(data)!r}, {str(tmp_path)!r}, steps=2, encoder='none');"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
