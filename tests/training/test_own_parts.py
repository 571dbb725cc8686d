"""The user's own network, loss and callback."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from training.synthetic_cases import dice, discs
from training.tiny_runs import train

import nestseg
from nestseg import Cases, InputError


class Small(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(channels, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, classes, 1))

    def forward(self, images):
        # `view` fails on the channels-last layout, which nestseg prefers.
        return self.layers(images).view(len(images), -1).view(len(images), -1, *images.shape[2:])


def test_a_run_with_the_user_s_module_opens_without_their_code(tmp_path):
    (images, masks), shapes = discs(6), set()

    def loss(logits, target):
        shapes.add((logits.shape, target.shape))
        return nn.functional.cross_entropy(logits, target)

    options = {"steps": 60, "folds": 2, "batch": 2, "learning_rate": 0.05, "warmup": 1}
    run = nestseg.train(Cases(images, masks), tmp_path / "run", network=Small, loss=loss, **options)
    assert {(one[:2], one == other) for one, other in shapes} == {((2, 2), True)}
    assert run.validation["mean_dice"] > 0.8
    assert "a network of our own" in json.loads((run.path / "history.json").read_text())["methods"]
    (image,), (mask,) = discs(1, side=40, seed=1)
    Image.fromarray(image).save(tmp_path / "new.tif")
    script = (
        "import nestseg; nestseg.export('run', 'one.onnx'); nestseg.predict('one.onnx', 'new.tif', 'out')"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    predicted = nestseg.read(tmp_path / "out/new.png").array
    assert dice(predicted, mask) > 0.8
    assert np.array_equal(predicted, nestseg.load(run).predict(image))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (
            {"network": lambda channels, classes: nn.Conv2d(channels, classes, 3)},
            r"returned shape \(2, 2, 30, 30\)",
        ),
        ({"network": lambda channels, classes: nn.Conv2d(channels, 1, 1)}, "and for the background"),
        ({"network": lambda channels, classes: nn.Conv2d(3, classes, 1)}, "fails on images of shape"),
        ({"network": lambda: nn.Identity()}, "two numbers"),
        ({"network": lambda *_: "unet"}, "returned a str"),
        ({"network": Small, "width": 8}, "no setting of your own network"),
        ({"network": Small, "devices": 2}, "torchrun"),
        ({"network": Small, "loss": lambda logits, target: logits - target}, "return a scalar"),
        ({"network": Small, "loss": lambda logits, target: torch.tensor(1.0)}, "no gradient"),
    ],
)
def test_mistakes_are_refused_before_training(tmp_path, parts, message):
    with pytest.raises(InputError, match=message):
        nestseg.train(Cases(*discs(3)), tmp_path / "run", steps=1, batch=2, patch=(32, 32), **parts)
    assert not (tmp_path / "run").exists()


def test_a_callback_sees_each_step_and_validation_and_can_end_the_run(tmp_path):
    seen = []
    train(Cases(*discs(4)), tmp_path / "whole", checks=2, callback=seen.append)
    assert [step.step for step in seen] == [*range(1, 9)]
    assert [step.step for step in seen if step.validation_dice is not None] == [4, 8]
    assert all(step.loss > 0 for step in seen)
    run = train(Cases(*discs(4)), tmp_path / "short", callback=lambda step: step.step == 3)
    assert json.loads((run.path / "history.json").read_text())["steps"] == 3
    assert run.validation["cases"] == 1


def test_the_api_is_listed_and_export_stays_a_function():
    import nestseg.workflows.export

    assert {"train", "export", "Model", "Plan", "Cases", "Project", "measure"} <= set(dir(nestseg))
    assert all(callable(getattr(nestseg, name)) for name in dir(nestseg))
